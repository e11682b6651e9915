#include "config/recipe/giveaways.h"

#include "data/rows/leaks.h"
#include "data/rows/order.h"

namespace din {

Names require_no_giveaway(const Schema& schema, const Names& known_before, const EventStore& store,
                          const ChosenRows& rows) {
  const LogSpec& spec = store.spec();
  if (spec.labels.empty()) return {};
  const std::vector<std::uint32_t> sample = sample_rows(rows.starts[kValid], kCheckedRows);
  const auto sample_of = [&](const ValueSource& source) {
    const WordReader reader = store.reader(source, store.log(kMainLog));
    const WordReader second = store.reader({source.from, source.column, source.column.width - 1}, store.log(kMainLog));
    ColumnSample values;
    for (const Index row : sample) {
      const std::uint32_t word = reader(rows.lines.line(row));
      if (source.column.has_codes()) {
        values.ids.push_back(word);
      } else if (source.column.kind == StoredColumn::kDouble) {
        values.numbers.push_back(static_cast<float>(double_in(std::array{word, second(rows.lines.line(row))}.data())));
      } else {
        values.numbers.push_back(number_in(word));
      }
    }
    if (source.column.kind == StoredColumn::kId) values.read_ids_as_numbers(*reader.dictionary);
    return values;
  };
  std::vector<ColumnSample> labels;
  for (const ValueSource& label : spec.labels) labels.push_back(sample_of(label));

  Names doubts;
  const InputColumns row_features = schema.row_features();
  for (std::size_t place = 0; place < row_features.size(); ++place) {
    const InputColumn& column = row_features[place];
    if (!column.family.empty() || spec.row_features[place].element > 0 || is_known_before(column, known_before))
      continue;
    const ColumnSample values = sample_of(spec.row_features[place]);
    for (std::size_t task = 0; task < labels.size(); ++task) {
      if (schema.tasks[task].predicts_number()) continue;
      doubts.push_back(check_for_giveaway(spec.logs[kMainLog].path.string(), column, values, schema.tasks[task].label,
                                          labels[task].numbers));
    }
  }
  std::erase(doubts, "");
  return doubts;
}

}  // namespace din
