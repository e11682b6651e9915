#include "data/rows/requests.h"

#include <algorithm>
#include <numeric>

namespace din {

RequestOrder::RequestOrder(const Dataset& data) : rows(data.rows()) {
  std::iota(rows.begin(), rows.end(), 0U);
  std::stable_sort(rows.begin(), rows.end(), [&](Index a, Index b) { return data.requests[a] < data.requests[b]; });
  std::vector<std::uint32_t> first_rows(rows.size());  // by row, of its request
  for (std::size_t at = 0; at < rows.size(); ++at) {
    const bool continues = at > 0 && data.requests[rows[at]] == data.requests[rows[at - 1]];
    first_rows[rows[at]] = continues ? first_rows[rows[at - 1]] : rows[at];
  }
  std::stable_sort(rows.begin(), rows.end(), [&](Index a, Index b) { return first_rows[a] < first_rows[b]; });
  for (std::uint32_t at = 0; at < rows.size(); ++at) {
    if (first_rows[rows[at]] == rows[at]) starts.push_back(at);
  }
  starts.push_back(rows.size());
}

Index RequestOrder::longest() const {
  Index most = 0;
  for (std::size_t request = 1; request < starts.size(); ++request)
    most = std::max<Index>(most, starts[request] - starts[request - 1]);
  return most;
}

std::span<const std::uint32_t> whole_requests(const Dataset& data, std::span<const std::uint32_t> order, Index begin,
                                              Index end) {
  const auto start_of_request = [&](Index at) {
    while (at > 0 && at < std::ssize(order) && data.requests[order[at]] == data.requests[order[at - 1]]) --at;
    return at;
  };
  const Index first = start_of_request(begin);
  return order.subspan(first, start_of_request(end) - first);
}

}  // namespace din
