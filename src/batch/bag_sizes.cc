#include "batch/bag_sizes.h"

#include <algorithm>
#include <limits>

namespace din {

BagSizes::BagSizes(const std::vector<const Lookup*>& lookups, const Dataset& data, ThreadPool& pool)
    : count_(std::ssize(lookups)), sizes_(data.rows() * count_) {
  for (Index index = 0; index < count_; ++index) {
    const Origin& origin = lookups[index]->origin;
    const Dataset::List& bags = data.bags[lookups[index]->columns[0].table];
    const Dataset::List* events = origin.axis == Axis::rows() ? nullptr : &data.lists[origin.axis.number];
    const auto size_of_event = [&](Index event) {
      return bags.length(events->ids[event * events->fields + origin.first_column]);
    };
    // The histories of a log overlap, so each is the difference of two running sums.
    const bool overlap = events != nullptr && !events->firsts.empty();
    std::vector<Index> ids_before(overlap ? events->ids.size() / events->fields + 1 : 0);
    for (Index event = 1; event < std::ssize(ids_before); ++event)
      ids_before[event] = ids_before[event - 1] + size_of_event(event - 1);
    const auto size_of_row = [&](Index row) {
      if (events == nullptr) return bags.length(data.row_features_of(row)[origin.first_column]);
      if (overlap) return ids_before[events->end(row)] - ids_before[events->firsts[row]];
      Index size = 0;
      for (Index event = events->offsets[row]; event < events->offsets[row + 1]; ++event) size += size_of_event(event);
      return size;
    };
    for (Index first = 0; first < data.rows(); first += Dataset::kResidentRows) {
      const Index rows = std::min(Dataset::kResidentRows, data.rows() - first);
      pool.run_ranges(rows, 4096, [&](Index begin, Index end, int) {
        // A row that reaches this limit is refused when its batch is planned.
        constexpr Index kMost = std::numeric_limits<std::int32_t>::max();
        for (Index row = first + begin; row < first + end; ++row)
          sizes_[row * count_ + index] = static_cast<std::uint32_t>(std::min(size_of_row(row), kMost));
      });
      data.note_read(rows);
    }
  }
}

}  // namespace din
