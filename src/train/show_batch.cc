#include "train/show_batch.h"

#include <fmt/format.h>

#include <cmath>

#include "batch/packing.h"
#include "data/formats/encoders.h"

namespace din {
namespace {

class BatchText {
 public:
  BatchText(const Job& job, const BatchRows& source)
      : job_(job), plan_(job.network), layout_(make_plan(source)), bytes_(layout_.bytes) {
    pack_batch(job.network, layout_, plan_, bytes_.data(), *job.device.pool);
  }

  std::string text() const {
    const Network& network = job_.network;
    std::vector<std::string> inputs;
    for (std::size_t index = 0; index < network.lookups().size(); ++index) add_ids(index, inputs);
    for (std::size_t index = 0; index < network.numbers().size(); ++index) add_numbers(index, inputs);
    const std::string groups =
        plan_.groups().empty() ? "" : fmt::format("\n  \"groups\": [{}],", fmt::join(plan_.groups(), ", "));
    return fmt::format(
        "{{\n  \"rows\": {},\n  \"labels\": {},\n  \"weights\": {},{}\n  \"inputs\": [\n    {}\n  ]\n}}\n",
        layout_.extents.rows, column(GraphInput::kLabels, 0), column(GraphInput::kWeights, 0), tasks() + groups,
        fmt::join(inputs, ",\n    "));
  }

 private:
  BatchLayout make_plan(const BatchRows& source) {
    plan_.make(source, *job_.device.pool);
    return {job_.network, Mode::kTraining, plan_.extents()};
  }

  template <class T>
  std::span<const T> read(std::size_t place, Index count) const {
    return {reinterpret_cast<const T*>(bytes_.data() + place), static_cast<std::size_t>(count)};
  }

  std::span<const std::int32_t> offsets(Axis list) const {
    return read<std::int32_t>(layout_.offsets[list.number], live(list.owners()) + 1);
  }
  Index live(Axis axis) const {
    if (axis.kind == Axis::kFixed) return axis.number;
    if (axis.kind != Axis::kRows) return offsets(axis).back();
    return axis.shared && !plan_.groups().empty() ? plan_.groups().back() + 1 : layout_.extents.rows;
  }

  std::string column(GraphInput::Source source, Index task) const {
    for (const auto& [input, place] : layout_.columns) {
      if (input.source == source && input.task == task) return numbers<float>(place, live(Axis::rows()));
    }
    return "null";
  }

  std::string tasks() const {
    std::vector<std::string> entries;
    for (const std::string& name : names_of(job_.network.tasks())) {
      const Index task = std::ssize(entries);
      entries.push_back(fmt::format(R"({}: {{"labels": {}, "weights": {}, "request_starts": {}}})",
                                    lenient_json_string(name), column(GraphInput::kLabels, task),
                                    column(GraphInput::kWeights, task), column(GraphInput::kRequests, task)));
    }
    return entries.empty() ? "" : fmt::format("\n  \"tasks\": {{\n    {}\n  }},", fmt::join(entries, ",\n    "));
  }

  template <class Number>
  std::string numbers(std::size_t place, Index count, Index stride = 1) const {
    std::vector<std::string> values;
    for (Index at = 0; at < count; ++at) {
      const Number value = read<Number>(place + at * stride * sizeof(Number), 1)[0];
      values.push_back(std::isnan(value) ? "null" : fmt::to_string(value));
    }
    return fmt::format("[{}]", fmt::join(values, ", "));
  }

  std::string head(const std::string& column, const Origin& origin) const {
    std::string text = fmt::format(R"("column": {})", lenient_json_string(column));
    if (origin.axis == Axis::rows()) return text;
    if (origin.source == Origin::kItemSample) return text + R"(, "item_sample": true)";
    if (origin.is_sampled()) text += R"(, "sampled_negatives": true)";
    return fmt::format(R"({}, "history": {}, "offsets": [{}])", text,
                       lenient_json_string(job_.config.schema.histories[origin.axis.number].name),
                       fmt::join(offsets(origin.axis), ", "));
  }

  void add_numbers(std::size_t index, std::vector<std::string>& inputs) const {
    const NumberInput& input = job_.network.numbers()[index];
    const Index count = live(input.value.axis);
    const Index width = input.value.width;
    for (Index column = 0; column < std::ssize(input.names); ++column) {
      const std::size_t place = layout_.numbers[index] + float_bytes(column);
      const std::string values =
          input.forest != nullptr ? numbers<double>(place, count * width / 2) : numbers<float>(place, count, width);
      inputs.push_back(fmt::format(R"({{{}, "values": {}}})", head(input.names[column], input.origin), values));
    }
  }

  void add_ids(std::size_t index, std::vector<std::string>& inputs) const {
    const Lookup& lookup = job_.network.lookups()[index];
    const Index count = live(lookup.value.axis);
    const auto keys = read<std::uint32_t>(layout_.banks[lookup.bank].place + float_bytes(layout_.first_keys[index]),
                                          count * lookup.keys);
    Index first_key = 0;
    for (const Lookup::Column& column : lookup.columns) {
      const TableIndex& table = job_.tables.indexes[column.table];
      std::vector<std::string> values;
      std::vector<std::string> ids;
      for (Index item = 0; item < count; ++item) {
        std::vector<std::uint32_t> rows;
        for (const std::uint32_t key : keys.subspan(item * lookup.keys + first_key, column.parts))
          rows.push_back(key - column.first_key);
        values.push_back(column.parts == 1 ? fmt::to_string(rows[0]) : fmt::format("[{}]", fmt::join(rows, ", ")));
        if (table.spec.type == TableType::kVocab)
          ids.push_back(rows[0] > 0 ? lenient_json_string(table.vocabulary.id(rows[0])) : "null");
      }
      first_key += column.parts;
      std::string text =
          fmt::format(R"({{{}, "table": {})", head(column.name, lookup.origin), lenient_json_string(table.spec.name));
      if (lookup.is_bag())
        text +=
            fmt::format(R"(, "{}": [{}])", lookup.origin.axis.kind != Axis::kPositions ? "offsets" : "event_offsets",
                        fmt::join(offsets(lookup.value.axis), ", "));
      text += fmt::format(R"(, "values": [{}])", fmt::join(values, ", "));
      if (table.spec.type == TableType::kVocab) text += fmt::format(R"(, "ids": [{}])", fmt::join(ids, ", "));
      inputs.push_back(text + "}");
    }
  }

  const Job& job_;
  BatchPlan plan_;
  BatchLayout layout_;
  std::vector<std::byte> bytes_;
};

}  // namespace

std::string show_batch(const Job& job) {
  const std::vector<std::uint32_t> order = job.epoch_order(1);
  const BatchRows source = job.batch(order, 0);
  return BatchText(job, source).text();
}

}  // namespace din
