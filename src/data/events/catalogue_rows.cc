#include "data/events/catalogue_rows.h"

#include <algorithm>

namespace din {

PagedArray<std::uint32_t> catalogue_features(const EventStore& store, const Schema& schema, const ChosenRows& rows) {
  const EventTable& log = store.log(kMainLog);
  std::vector<const std::uint32_t*> last_events(store.items().size() + 1);
  // Training never reads an item without a training event, so it does not matter that those get their last of all.
  for (Index event = 0; event < log.size(); ++event) {
    if (event <= rows.last_training_events[log.item(event)] || rows.training_clicks[log.item(event)] == 0)
      last_events[log.item(event)] = log.line(event);
  }
  const InputColumns columns = schema.row_features();
  const PagedArray<std::uint32_t> row_features(store.catalogue_size() * columns.size(),
                                               store.pages_for(store.catalogue_size()));
  std::vector<std::uint32_t> blank = blank_line(log.columns);
  std::copy_n(rows.lines.line(rows.starts[kValid] - 1), 2, blank.begin());  // The items are as when training ends.
  for (std::size_t at = 0; at < columns.size(); ++at) {
    if (!columns[at].of_item) continue;
    const WordReader word = store.reader(store.spec().row_features[at], log);
    for (std::uint32_t code = 1; code <= store.catalogue_size(); ++code) {
      blank[EventTable::kItemWord] = code;
      const bool is_logged = word.from == ValueSource::kLine && last_events[code] != nullptr;
      row_features[(code - 1) * columns.size() + at] = word(is_logged ? last_events[code] : blank.data());
    }
  }
  return row_features;
}

HeldOutClicks held_out_clicks(const EventStore& store, const Schema& schema, const ChosenRows& rows, Split split) {
  constexpr Index kAffordablePairs = 2'000'000'000;
  const Index size = store.catalogue_size();
  const ClickReader is_click = store.click_reader(schema);
  std::vector<std::uint32_t> all;
  for (Index row = rows.starts[split]; row < rows.starts[split + 1]; ++row) {
    if (rows.is_drawn[row] == 0 && is_click(rows.lines.line(row))) all.push_back(static_cast<std::uint32_t>(row));
  }
  const Index affordable = std::clamp<Index>(kAffordablePairs / size, 2000, store.spec().update ? 4000 : 100'000);
  const Index count = std::min(std::ssize(all), store.spec().ranking_rows.value_or(affordable));
  if (store.spec()
          .update) {  // A hash chooses, so that updates over different periods rank the same clicks where they meet.
    std::vector<std::pair<std::uint64_t, std::uint32_t>> hashed;
    for (const std::uint32_t row : all)
      hashed.emplace_back(stable_hash(store.users().id(rows.lines.user(row)), rows.lines.time(row)), row);
    std::ranges::nth_element(hashed, hashed.begin() + count);
    all.resize(count);
    std::ranges::transform(std::span(hashed).first(count), all.begin(), [](const auto& one) { return one.second; });
    std::ranges::sort(all);
  }
  HeldOutClicks clicks{{}, EventTable(rows.lines.columns)};
  clicks.lines.words = {static_cast<std::size_t>(count * rows.lines.width), {}};
  for (Index click = 0; click < count; ++click) {
    const Index row = all[click * std::ssize(all) / count];
    clicks.rows.push_back(static_cast<std::uint32_t>(row - rows.starts[split]));
    std::copy_n(rows.lines.line(row), rows.lines.width, clicks.lines.line(click));
  }
  return clicks;
}

}  // namespace din
