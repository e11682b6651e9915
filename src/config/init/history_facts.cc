#include "config/init/history_facts.h"

#include <absl/container/flat_hash_map.h>

#include <numeric>

#include "core/random.h"

namespace din {

void measure_histories(const EventStore& store, const Schema& schema, const ChosenRows& rows, LogFacts& facts) {
  constexpr Index kMostRows = 5'000'000;
  constexpr Index kFurthestBack = 50;
  constexpr double kPairsOfNoGain = 100;  // Both counts start here, so that a few chance pairs show nothing.
  const ClickReader is_click = store.click_reader(schema);
  const EventTable& lines = rows.lines;
  absl::flat_hash_map<std::uint32_t, std::vector<std::uint32_t>> clicks_by_user;
  std::array<absl::flat_hash_map<std::pair<std::uint32_t, std::uint32_t>, Index>, 2> counts;
  std::array pairs{kPairsOfNoGain, kPairsOfNoGain};
  double clicks_read = 0;
  double events_known = 0;
  Random random(0, "order gain");
  for (Index row = std::max<Index>(rows.starts[kValid] - kMostRows, 0); row < rows.starts[kValid]; ++row) {
    if (rows.is_drawn[row] != 0 || !is_click(lines.line(row))) continue;
    std::vector<std::uint32_t>& clicks = clicks_by_user[lines.user(row)];
    const Index known =
        std::ranges::lower_bound(clicks, lines.time(row), {}, [&](Index own) { return lines.time(own); }) -
        clicks.begin();
    clicks.push_back(static_cast<std::uint32_t>(row));
    ++clicks_read;
    events_known += static_cast<double>(known + 1);  // A user's first click has no row.
    if (known < 2) continue;
    const std::array before{known - 1, known - 2 - random.below(std::min(known, kFurthestBack) - 1)};
    for (std::size_t kind = 0; kind < before.size(); ++kind)
      pairs[kind] += static_cast<double>(counts[kind][{lines.item(clicks[before[kind]]), lines.item(row)}]++);
  }
  facts.training_clicks = std::reduce(rows.training_clicks.begin(), rows.training_clicks.end());
  facts.mean_history = events_known / std::max(clicks_read, 1.0);
  facts.order_gain = pairs[0] / pairs[1];
}

}  // namespace din
