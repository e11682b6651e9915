// A frozen sum of decision trees.
#pragma once

#include <array>
#include <cmath>
#include <vector>

#include "core/graph.h"

namespace din {

/// A column as some nodes see it. A missing value becomes an infinity, so that one comparison sends it their way.
struct ForestSlot {
  double missing;  // negative for the left
  std::int32_t column;
  bool zero_is_missing;

  /// LightGBM's, whose option that is.
  static constexpr double kZero = 1e-35F;

  DIN_HOST_DEVICE double read(const double* row) const {
    const double x = row[column];
    return x != x || (zero_is_missing && fabs(x) <= kZero) ? missing : x;
  }
};

/// The right child follows the left one. A leaf is its own left child, and its threshold is infinite.
struct ForestNode {
  union {
    double threshold;     // larger values go right
    std::int32_t set[2];  // the first word of a bit set, and its bits: its categories go right
  };
  std::int32_t slot;  // or, with a set, its complement
  std::int32_t left;

  DIN_HOST_DEVICE bool has_set() const { return slot < 0; }
  DIN_HOST_DEVICE std::int32_t slot_number() const { return has_set() ? ~slot : slot; }

  DIN_HOST_DEVICE std::int32_t next(double x, const std::uint32_t* sets) const {
    if (!has_set()) return left + (x > threshold ? 1 : 0);
    if (!(x >= 0 && x < set[1])) return left + (x == HUGE_VAL ? 1 : 0);
    const auto category = static_cast<std::int32_t>(x);
    return left + static_cast<std::int32_t>(sets[set[0] + category / 32] >> category % 32 & 1);
  }
};

struct ForestLeaf {
  float value;
  std::int32_t number;  // among all leaves, tree by tree
};

struct ForestTree {
  std::int32_t root;
  std::int32_t depth;
  std::int32_t first_leaf;
  std::int32_t leaves;
  bool has_sets;
};

struct PackedForest {
  double base = 0;
  std::vector<ForestSlot> slots;
  std::vector<ForestTree> trees;
  std::vector<ForestNode> nodes;
  std::vector<ForestLeaf> leaves;  // for each node
  std::vector<std::uint32_t> sets;
};

/// The base plus the value of each tree's leaf, summed in float64: [B, 1].
/// `x` [B, 2C] holds the bits of C doubles a row. Nothing gets a gradient.
Value forest_margin(Value x, const PackedForest& forest);

/// The sum or the mean of the embeddings of each tree's leaf: [B, dim]. Parameter: `leaves.weight` [leaves, dim].
Value forest_leaves(const Scope& scope, Value x, const PackedForest& forest, Index dim, bool takes_mean);

/// A forest within a graph. Its five arrays are also among the graph's constants, at these places.
struct StoredForest {
  PackedForest packed;
  std::array<std::size_t, 5> places;
};

struct ForestMarginOp : UnaryOp {
  static constexpr std::string_view kKind = "forest_margin";
  StoredForest forest;

  void forward(Pass& pass) const;
};

struct ForestLeavesOp {
  static constexpr std::string_view kKind = "forest_leaves";
  StoredForest forest;
  bool takes_mean;
  Value x;
  Value weight;
  Value reached;  // [B, trees] integers in the room of floats, saved for the backward pass
  Value y;

  Values inputs() const { return {x, weight}; }
  Values results() const { return {y}; }
  std::string attributes() const { return takes_mean ? "mean" : "sum"; }
  float scale() const { return takes_mean ? 1.0F / static_cast<float>(reached.width) : 1; }
  void forward(Pass& pass) const;
  void backward(Pass& pass) const;
};

struct WalkForest {
  Input x;
  double base;
  const ForestSlot* slots;
  Index slot_count;
  const ForestTree* trees;
  Index tree_count;
  const ForestNode* nodes;
  const ForestLeaf* leaves;
  const std::uint32_t* sets;
  float* margins;         // [B]; one of these two is null
  std::int32_t* reached;  // [B, trees]: the leaves' numbers

  DIN_HOST_DEVICE const double* numbers_of(Index row) const { return reinterpret_cast<const double*>(x.row(row)); }
};

struct PoolLeavesForward {
  Matrix<const std::int32_t> reached;
  float scale;
  Input weight;
  Output y;
};

/// A leaf belongs to one tree, so trees are shared out, and each adds its rows in order.
struct PoolLeavesBackward {
  Matrix<const std::int32_t> reached;
  float scale;
  const ForestTree* trees;
  Input dy;
  Gradient dweight;
};

}  // namespace din
