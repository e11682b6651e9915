#include "export/onnx/inputs.h"

#include <fmt/format.h>

#include "export/onnx/forest.h"

namespace din {

OnnxInputs::OnnxInputs(OnnxGraph& graph, const SavedModel& model, bool has_one_history)
    : graph_(graph), model_(model), layout_(model), has_one_history_(has_one_history) {
  const Schema& schema = model.config.schema;
  auto row_feature = layout_.row_features.begin();
  for (std::size_t feature = 0; feature < schema.features.size(); ++feature) declare_column(*row_feature++, "rows");
  for (std::size_t index = 0; index < schema.histories.size(); ++index) {
    const HistorySpec& history = schema.histories[index];
    for (std::size_t target = 0; target < history.targets.size(); ++target) declare_column(*row_feature++, "rows");
    declare(layout_.histories[index].offsets, onnx::TensorProto::INT64, has_one_history ? "two" : "rows + 1", 0,
            "offsets");
    for (const FlatColumn& field : layout_.histories[index].fields) declare_column(field, history.name + " events");
  }
  if (has_one_history) add_stand_in_row();
}

void OnnxInputs::add_stand_in_row() {
  given_rows_ = row_count();
  const Name count = graph_.to_integers(graph_.op("Equal", {given_rows_, graph_.integer(0)}));
  const auto zeros = [&](const Name& shape, int type) {
    return graph_.op("Cast", {graph_.op("ConstantOfShape", {shape})}, {{"to", type}});
  };
  for (FlatColumn& flat : layout_.row_features) {
    Name filler;
    if (flat.column.is_bag()) {
      filler = zeros(count, onnx::TensorProto::INT64);
    } else if (flat.column.forest) {
      filler = zeros(count, flat.form == FlatColumn::kNames ? onnx::TensorProto::STRING : onnx::TensorProto::DOUBLE);
    } else if (flat.form == FlatColumn::kNumbers) {
      filler = zeros(count, onnx::TensorProto::FLOAT);
    } else if (const TableSpec& table = model_.tables[flat.column.table].spec; table.hashed()) {
      filler = zeros(graph_.join({count, graph_.integers({table.parts})}), onnx::TensorProto::INT64);
    } else {
      filler = zeros(count, onnx::TensorProto::STRING);
    }
    Name& name = flat.column.is_bag() ? flat.offsets : flat.values;
    name = graph_.op("Concat", {name, filler}, {{"axis", 0}});
  }
}

OnnxInputs::Name OnnxInputs::of_given_rows(const Name& values) {
  return has_one_history_ ? graph_.op("Slice", {values, graph_.integers({0}), given_rows_}) : values;
}

void OnnxInputs::declare(const Name& name, int type, const std::string& count, Index width,
                         const std::string& meaning) {
  const std::map<int, const char*> type_names{{onnx::TensorProto::STRING, "string"},
                                              {onnx::TensorProto::FLOAT, "float32"},
                                              {onnx::TensorProto::DOUBLE, "float64"},
                                              {onnx::TensorProto::INT64, "int64"}};
  if (!declared_.insert(name).second) return;
  description_ += fmt::format("{}  {} [{}{}]  {}\n", name, type_names.at(type), count,
                              width > 0 ? fmt::format(", {}", width) : "", meaning);
  graph_.input(name, type, count, width);
}

void OnnxInputs::declare_column(const FlatColumn& flat, const std::string& count) {
  const std::string& name = flat.column.name;
  if (flat.column.forest) {
    return declare(flat.values, flat.form == FlatColumn::kNames ? onnx::TensorProto::STRING : onnx::TensorProto::DOUBLE,
                   count, 0, name + ", for a forest");
  }
  if (flat.form == FlatColumn::kNumbers)
    return declare(flat.values, onnx::TensorProto::FLOAT, count, 0, "the numbers of " + name);
  const TableSpec& table = model_.tables[flat.column.table].spec;
  const std::string ids = flat.column.is_bag() ? flat.values + " ids" : count;
  if (table.hashed()) {
    declare(flat.values, onnx::TensorProto::INT64, ids, table.parts,
            fmt::format("the hashed rows of {}: {} rows, {} parts", name, table.rows, table.parts));
  } else {
    declare(flat.values, onnx::TensorProto::STRING, ids, 0, "the ids of " + name);
  }
  if (flat.column.is_bag()) declare(flat.offsets, onnx::TensorProto::INT64, count + " + 1", 0, "offsets");
}

OnnxInputs::Name OnnxInputs::rows_of_ids(const Name& ids, const TableIndex& table) {
  std::vector<std::string> keys{""};
  OnnxGraph::Integers numbers{0};
  for (Index number = 1; number <= table.vocabulary.size(); ++number) {
    if (table.vocabulary.id(number).empty()) continue;
    keys.emplace_back(table.vocabulary.id(number));
    numbers.push_back(number);
  }
  OnnxGraph::Integers divisors{1};
  OnnxGraph::Integers firsts{0};
  for (std::size_t part = 1; part < table.sizes.size(); ++part) {
    divisors.push_back(divisors.back() * table.sizes[part - 1]);
    firsts.push_back(firsts.back() + table.sizes[part - 1]);
  }
  const Name found =
      graph_.op("LabelEncoder", {ids},
                {{"keys_strings", std::move(keys)}, {"values_int64s", std::move(numbers)}, {"default_int64", 0}});
  return graph_.op("Add", {graph_.op("Mod", {graph_.op("Div", {graph_.unsqueeze(found, 1), graph_.integers(divisors)}),
                                             graph_.integers(table.sizes)}),
                           graph_.integers(firsts)});
}

OnnxInputs::Name OnnxInputs::row_count() {
  const FlatColumn& first = layout_.row_features[0];
  const Name length = graph_.op("Shape", {first.column.is_bag() ? first.offsets : first.values}, {{"end", 1}});
  return first.column.is_bag() ? graph_.op("Sub", {length, graph_.integer(1)}) : length;
}

OnnxInputs::Name OnnxInputs::table_rows(Axis axis, Index column) {
  const FlatColumn& flat = column_at(axis, column);
  const TableIndex& table = model_.tables[flat.column.table];
  return table.spec.hashed() ? flat.values : rows_of_ids(flat.values, table);
}

OnnxInputs::Name OnnxInputs::embeddings(const Lookup& lookup) {
  OnnxGraph::Names parts;
  Index place = lookup.origin.first_column;
  for (const Lookup::Column& column : lookup.columns) {
    const Name table = graph_.weight(model_.file.tensors().at(Weights::tensor_name(model_.tables[column.table].spec)));
    const Name rows = table_rows(lookup.origin.axis, place++);
    for (Index part = 0; part < column.parts; ++part)
      parts.push_back(graph_.op("Gather", {table, graph_.op("Gather", {rows, graph_.integer(part)}, {{"axis", 1}})}));
  }
  return graph_.join(parts);
}

OnnxInputs::Name OnnxInputs::numbers(const NumberInput& input) {
  OnnxGraph::Names columns;
  for (const NumberInput::Run& run : input.runs) {
    for (Index word = 0; word < run.width; word += input.forest != nullptr ? 2 : 1)
      columns.push_back(column_at(input.origin.axis, run.first_column + word).values);
  }
  if (input.forest != nullptr) return forest_columns_in_onnx(graph_, input.forest->forest, columns);
  for (Name& column : columns) column = graph_.unsqueeze(column, 1);
  return graph_.join(columns);
}

}  // namespace din
