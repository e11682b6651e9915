#include "data/dataset.h"

#include <span>

namespace din {
namespace {

template <class T>
void extend(std::vector<T>& values, const std::vector<T>& more) {
  values.insert(values.end(), more.begin(), more.end());
}

}  // namespace

std::size_t Dataset::bytes() const {
  std::size_t total = std::span(labels).size_bytes() + std::span(groups).size_bytes() + std::span(singles).size_bytes();
  for (const List& list : lists) total += std::span(list.offsets).size_bytes() + std::span(list.ids).size_bytes();
  return total;
}

void Dataset::append(const Dataset& other) {
  extend(labels, other.labels);
  extend(groups, other.groups);
  extend(singles, other.singles);
  for (std::size_t index = 0; index < lists.size(); ++index) {
    List& list = lists[index];
    const Index base = list.offsets.back();
    for (Index row = 1; row <= other.rows(); ++row) list.offsets.push_back(base + other.lists[index].offsets[row]);
    extend(list.ids, other.lists[index].ids);
  }
}

}  // namespace din
