// A value is fixed if it depends on no parameter and no embedding, as encoded numbers do. Nothing reads its gradient.
#pragma once

#include "core/graph.h"

namespace din {

/// Returns for each value of the graph, by its id, whether it is fixed.
std::vector<bool> find_fixed_values(const Graph& graph);

/// Ranges of a matrix's columns, in order.
struct ColumnRanges {
  static constexpr int kMost = 4;

  struct Range {
    Index begin;
    Index end;
  };

  int count = 0;
  Range ranges[kMost] = {};
};

/// Returns ranges that hold all columns of `x` whose gradient is read: none if it is fixed, and otherwise all but the
/// fixed parts of a concatenation. They may hold fixed columns too.
ColumnRanges columns_with_gradient(Value x);

/// Returns the widest ranges of chosen columns, without any that is too narrow to be worth a product of its own.
ColumnRanges widest_ranges(const std::vector<bool>& is_chosen);

}  // namespace din
