#include "api/flat_inputs.h"

#include <set>

#include "core/log.h"
#include "data/formats/encoders.h"
#include "score/scorer.h"

namespace din {
namespace {

FlatColumn::Form form_of(const InputColumn& column, const SavedModel& model) {
  if (column.forest)
    return column.forest->forest.columns[column.forest_word / 2].categories.empty() ? FlatColumn::kDoubles
                                                                                    : FlatColumn::kNames;
  if (column.kind == InputColumn::kNumber) return FlatColumn::kNumbers;
  return model.tables[column.table].spec.hashed() ? FlatColumn::kRows : FlatColumn::kIds;
}

void append_flat(const FlatColumn& flat, const std::uint32_t& word, const ModelInput& input,
                 std::map<std::string, FlatArray>& arrays) {
  FlatArray& values = arrays.at(flat.values);
  if (flat.form == FlatColumn::kNumbers) return values.numbers.push_back(number_in(word));
  if (flat.form == FlatColumn::kDoubles)
    return values.doubles.push_back(std::bit_cast<double>(std::array{word, (&word)[1]}));
  const std::size_t table = flat.column.table;
  const Dataset::List& bags = input.rows().bags[table];
  for (const std::uint32_t code : flat.column.is_bag() ? std::span(bags.words(word), bags.length(word))
                                                       : std::span<const std::uint32_t>(&word, 1)) {
    if (flat.form == FlatColumn::kIds) {
      values.ids.emplace_back(code > 0 ? input.dictionaries()[table].id(code) : "");
    } else {
      std::copy_n(&input.maps()[table][code * values.parts], values.parts, std::back_inserter(values.integers));
    }
  }
  if (!flat.column.is_bag()) return;
  std::vector<std::int64_t>& offsets = arrays.at(flat.offsets).integers;
  offsets.push_back(offsets.back() + bags.length(word));
}

}  // namespace

FlatLayout::FlatLayout(const SavedModel& model) {
  const std::vector<std::string> outputs = Scoring(model.config.schema.tasks).column_names();
  std::set<std::string> taken(outputs.begin(), outputs.end());
  const auto name = [&](const std::string& wanted) {
    std::string free = wanted;
    for (int twin = 2; !taken.insert(free).second; ++twin) free = fmt::format("{}.{}", wanted, twin);
    return free;
  };
  const auto flatten = [&](const InputColumn& column, const std::vector<FlatColumn>& earlier) {
    FlatColumn flat{column, form_of(column, model)};
    for (const FlatColumn& other : earlier) {
      if (other.column.name == column.name && other.form == flat.form && other.column.is_bag() == column.is_bag() &&
          (flat.form != FlatColumn::kRows || other.column.table == column.table))
        return FlatColumn{column, flat.form, other.values, other.offsets};
    }
    flat.values = name(column.name);
    if (column.is_bag()) flat.offsets = name(flat.values + "__offsets");
    return flat;
  };
  const Schema schema = model.config.schema.for_scoring();
  for (const InputColumn& column : schema.row_features()) row_features.push_back(flatten(column, row_features));
  for (const HistorySpec& spec : schema.histories) {
    History& history = histories.emplace_back(History{name(spec.name + "__offsets")});
    for (const InputColumn& column : spec.lists()) history.fields.push_back(flatten(column, {}));
  }
}

std::map<std::string, FlatArray> flatten_rows(const SavedModel& model, const OpenRecords& open, bool one_history) {
  ThreadPool pool(1);
  const FlatLayout layout(model);
  RowOptions options = kInputsAlone;
  std::vector<std::string> of_names;  // the arrays of the kept columns
  for (const FlatColumn& flat : layout.row_features) {
    if (flat.form != FlatColumn::kNames || std::find(of_names.begin(), of_names.end(), flat.values) != of_names.end())
      continue;
    options.kept.push_back(flat.column.name);
    of_names.push_back(flat.values);
  }
  ModelInput input(model, open, model.config.schema.for_scoring(), options, pool);
  input.read(ModelInput::kAllBlocks);
  const Dataset& rows = input.rows();
  std::map<std::string, FlatArray> arrays;
  const auto add = [&](const std::vector<FlatColumn>& columns, std::span<const std::uint32_t> words) {
    for (std::size_t column = 0; column < columns.size(); ++column) {
      const FlatColumn& flat = columns[column];
      const Index parts = flat.form == FlatColumn::kRows ? model.tables[flat.column.table].spec.parts : 0;
      if (!arrays.try_emplace(flat.values, FlatArray{flat.form, parts}).second || flat.form == FlatColumn::kNames)
        continue;
      if (flat.column.is_bag()) arrays[flat.offsets].integers = {0};
      for (std::size_t at = column; at < words.size(); at += columns.size())
        append_flat(flat, words[at], input, arrays);
    }
  };
  add(layout.row_features, rows.row_features);
  for (Index row = 0; !of_names.empty() && row < rows.rows(); ++row) {
    std::string_view cells = input.kept(row);
    for (const std::string& name : of_names) arrays[name].ids.emplace_back(PackedCell::take_from(cells).text);
  }
  for (std::size_t history = 0; history < rows.lists.size(); ++history) {
    const Dataset::List& list = rows.lists[history];
    const std::span offsets = list.offsets.first(one_history && rows.rows() > 0 ? 2 : list.offsets.size());
    arrays[layout.histories[history].offsets].integers.assign(offsets.begin(), offsets.end());
    add(layout.histories[history].fields, list.ids.first(offsets.back() * list.fields));
  }
  return arrays;
}

std::vector<std::uint32_t> hashed_rows(std::string_view id, Index table_rows, Index parts, IdRule rule) {
  if (parts < 1 || table_rows < parts || table_rows > TableLayout::kMostRows)
    throw InputError(fmt::format("no hashed table has {} rows in {} parts.\n  Give the numbers that din_export prints.",
                                 table_rows, parts));
  std::vector<std::uint32_t> rows(parts);
  TableIndex({.rows = table_rows, .parts = parts}, {}, "").find_rows(id_of_text(id, rule), rows.data());
  return rows;
}

}  // namespace din
