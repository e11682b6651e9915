#include "train/update_order.h"

#include <algorithm>

namespace din {

UpdateOrder order_of_update(RowIndices shuffled, std::span<const std::uint32_t> groups,
                            std::span<const std::int32_t> new_rows, const std::vector<Index>& ends, Index batch_size) {
  std::vector<std::int32_t> newest(shuffled.size(), -1);  // by group
  for (const std::uint32_t row : shuffled) newest[groups[row]] = std::max(newest[groups[row]], new_rows[row]);

  // A step of a few rows moves the weights as far as a whole one, so some older rows are left out to fill the last.
  Index spare = std::ssize(shuffled) > batch_size ? std::ssize(shuffled) % batch_size : 0;
  std::vector<std::vector<std::uint32_t>> parts(ends.size());
  for (auto row = shuffled.begin(); row != shuffled.end();) {
    const std::uint32_t group = groups[*row];
    const auto end = std::find_if(row, shuffled.end(), [&](std::uint32_t other) { return groups[other] != group; });
    if (newest[group] < 0 && spare > 0) {
      spare -= end - row;
    } else {
      const Index drawn = static_cast<Index>(stable_hash({}, group) % static_cast<std::uint64_t>(ends.back()));
      std::vector<std::uint32_t>& part =
          parts[std::ranges::upper_bound(ends, newest[group] >= 0 ? newest[group] : drawn) - ends.begin()];
      part.insert(part.end(), row, end);
    }
    row = end;
  }

  UpdateOrder order;
  for (std::size_t part = 0; part < parts.size(); ++part) {
    order.parts.push_back({ends[part], std::ssize(order.rows) / batch_size});
    order.rows.insert(order.rows.end(), parts[part].begin(), parts[part].end());
  }
  return order;
}

}  // namespace din
