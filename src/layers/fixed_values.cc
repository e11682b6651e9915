#include "layers/fixed_values.h"

#include <algorithm>

#include "layers/combine.h"

namespace din {

std::vector<bool> find_fixed_values(const Graph& graph) {
  std::vector<bool> is_fixed(graph.value_count());
  for (const Variable& variable : graph.variables())
    is_fixed[variable.value.id] = variable.role == Variable::kStatistic;
  for (const GraphInput& input : graph.inputs()) is_fixed[input.value.id] = input.source != GraphInput::kEmbeddings;
  for (const Node& node : graph.nodes()) {
    const bool all = std::ranges::all_of(node.inputs, [&](Value input) { return !input || is_fixed[input.id]; });
    for (const Value& result : node.results) is_fixed[result.id] = all;
  }
  return is_fixed;
}

ColumnRanges columns_with_gradient(Value x) {
  constexpr Index kNarrowestGap = 24;  // A narrower one would save less than a product's ragged edges cost.
  const std::vector<bool> is_fixed = find_fixed_values(*x.graph);
  Values parts{x};
  for (const Node& node : x.graph->nodes()) {
    if (node.as<ConcatOp>() != nullptr && node.results[0].id == x.id) parts = node.inputs;
  }
  ColumnRanges columns;
  Index end = 0;
  for (const Value& part : parts) {
    const Index begin = end;
    end += part.width;
    if (is_fixed[part.id]) continue;
    if (columns.count == 0 ||
        (columns.count < ColumnRanges::kMost && begin - columns.ranges[columns.count - 1].end >= kNarrowestGap))
      columns.ranges[columns.count++].begin = begin;
    columns.ranges[columns.count - 1].end = end;
  }
  return columns;
}

ColumnRanges widest_ranges(const std::vector<bool>& is_chosen) {
  constexpr Index kNarrowest = 16;
  std::vector<ColumnRanges::Range> ranges;
  for (auto begin = is_chosen.begin(); begin != is_chosen.end();) {
    const auto end = std::find(begin, is_chosen.end(), !*begin);
    if (*begin && end - begin >= kNarrowest) ranges.push_back({begin - is_chosen.begin(), end - is_chosen.begin()});
    begin = end;
  }
  while (std::ssize(ranges) > ColumnRanges::kMost)
    ranges.erase(std::ranges::min_element(ranges, {}, [](const auto& range) { return range.end - range.begin; }));
  ColumnRanges columns{static_cast<int>(ranges.size())};
  std::ranges::copy(ranges, columns.ranges);
  return columns;
}

}  // namespace din
