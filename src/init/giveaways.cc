#include "init/giveaways.h"

#include "data/leaks.h"
#include "data/order.h"

namespace din {

void require_no_giveaway(const Config& config, const EventStore& store, const ChosenRows& rows) {
  const LogSpec& spec = store.spec();
  if (spec.labels.empty()) return;
  const std::vector<std::uint32_t> sample = sample_rows(rows.starts[kValid], kCheckedRows);
  const auto sample_of = [&](const ValueSource& source) {
    const WordReader reader = store.reader(source, store.log(kMainLog));
    ColumnSample values;
    for (const Index row : sample) {
      const std::uint32_t word = reader(rows.lines.line(row));
      if (source.column.has_codes()) {
        values.ids.push_back(word);
      } else {
        values.numbers.push_back(number_in(word));
      }
    }
    if (source.column.kind == StoredColumn::kId) values.read_ids_as_numbers(*reader.dictionary);
    return values;
  };
  std::vector<ColumnSample> labels;
  for (const ValueSource& label : spec.labels) labels.push_back(sample_of(label));

  const InputColumns singles = config.schema.singles();
  for (std::size_t place = 0; place < singles.size(); ++place) {
    if (!singles[place].family.empty() || is_known_before(singles[place], config.data.known_before)) continue;
    const ColumnSample values = sample_of(spec.singles[place]);
    for (std::size_t index = 0; index < labels.size(); ++index) {
      const Task& task = config.schema.tasks[index];
      // Training warns where the evidence is too weak for a refusal.
      if (!task.predicts_number())
        check_for_giveaway(spec.logs[kMainLog].path.string(), singles[place], values, task.label,
                           labels[index].numbers);
    }
  }
}

}  // namespace din
