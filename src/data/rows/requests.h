#pragma once

#include <vector>

#include "data/rows/dataset.h"

namespace din {

/// The rows of a Dataset, with those of each request brought together. Requests come in the order of their first rows.
struct RequestOrder {
  RequestOrder() = default;
  explicit RequestOrder(const Dataset& data);

  bool empty() const { return rows.empty(); }
  /// Returns the number of rows in the largest request.
  Index longest() const;

  std::vector<std::uint32_t> rows;
  std::vector<std::uint32_t> starts;  // Where each request begins in `rows`, and then their number.
};

/// Returns the part of `order` from `begin` up to `end`, with both moved back to the first row of their request.
std::span<const std::uint32_t> whole_requests(const Dataset& data, std::span<const std::uint32_t> order, Index begin,
                                              Index end);

}  // namespace din
