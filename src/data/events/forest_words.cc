#include "data/events/forest_words.h"

#include <cmath>

#include "data/formats/numbers.h"
#include "data/rows/dataset.h"
#include "data/rows/forest_input.h"

namespace din {

ForestWords::ForestWords(const EventStore& store, const Schema& schema)
    : id_rule_(store.spec().logs[kMainLog].read.ids) {
  const InputColumns& features = schema.features;
  for (Index at = 0; at < std::ssize(features); ++at) {
    const InputColumn& input = features[at];
    const ValueSource& source = store.spec().row_features[at];
    if (!input.forest || input.forest_word % 2 == 1 || source.column.kind == StoredColumn::kDouble) continue;
    const Index first_of_name = std::ranges::find(features, input.name, &InputColumn::name) - features.begin();
    inputs_.push_back({at, source.from == ValueSource::kCounterCopy ? first_of_name : at,
                       &input.forest->forest.columns[input.forest_word / 2],
                       source.column.has_codes() ? store.reader(source, store.log(kMainLog)).dictionary : nullptr});
  }
}

void ForestWords::finish(std::uint32_t* row_features, const UnknownIds& unknown_ids) const {
  for (const auto& [target, source, column, dictionary] : inputs_) {
    double value = number_in(row_features[source]);
    if (dictionary != nullptr) {
      const std::string_view text = unknown_ids.id_of(*dictionary, row_features[source]);
      if (column->categories.empty()) {
        const ParsedNumber number = parse_number(text, false);
        value = number.fault == ParsedNumber::kNone ? number.value : NAN;
      } else {
        value = category_number(*column, text, id_of_text(text, id_rule_));
      }
    }
    std::memcpy(row_features + target, &value, sizeof value);
  }
}

}  // namespace din
