// A static graph of coarse operations. It holds shapes, names and wiring, and no memory; pass.h runs it.
#pragma once

#include <compare>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor.h"

namespace din {

class Graph;
class Pass;

/// What a value has one row for.
struct Axis {
  enum Kind { kFixed, kRows, kPositions };
  Kind kind = kRows;
  Index number = 0;  // kFixed: how many rows; kPositions: which of the batch's lists

  Index within = -1;    // kPositions: the list that has one of these lists for each position, or -1 for the rows
  bool shared = false;  // once for each group of rows with the same histories, and not once for each row

  static Axis fixed(Index rows) { return {kFixed, rows}; }
  static Axis rows() { return {kRows, 0}; }
  static Axis groups() { return {kRows, 0, -1, true}; }
  static Axis positions(Index list, Axis owners = rows()) {
    return {kPositions, list, owners.kind == kPositions ? owners.number : -1, owners.shared};
  }
  /// kPositions: what has one list each.
  Axis owners() const { return within < 0 ? Axis{kRows, 0, -1, shared} : Axis{kPositions, within, -1, shared}; }
  bool operator==(const Axis&) const = default;
};

/// The sizes that a step is recorded for: exactly `rows` rows, and at most so many positions in each list.
struct Extents {
  /// Every capacity is a multiple of this, so a kernel may store whole tiles of positions.
  static constexpr Index kPositionUnit = 64;

  Index rows = 0;
  std::vector<Index> positions;
  std::vector<Index> longest;  // for each list, a bound on one row's positions; only if the graph asks for it

  Index team_rows = 0;     // of all ranks together, if they share statistics
  bool stands_in = false;  // this rank has no row, and its one row is another's, which must count for nothing

  // If neighbouring rows share their histories, `positions` counts each group's once:
  Index groups = 0;                     // at most; 0 if each row is its own
  std::vector<Index> spread_positions;  // for each history, counted for every row

  bool is_spread(Axis axis) const { return !axis.shared && axis.number < std::ssize(spread_positions); }
  Index along(Axis axis) const;
  auto operator<=>(const Extents&) const = default;
};

/// A float32 matrix of the graph: a handle, cheap to copy.
struct Value {
  Graph* graph = nullptr;
  int id = -1;
  Axis axis;
  Index width = 0;

  explicit operator bool() const { return graph != nullptr; }
};

/// A tensor that is saved with the model.
struct Variable {
  enum Role { kParameter, kStatistic };  // a statistic has no gradient: its operation updates it
  struct Start {
    float constant = 0;
    float uniform_bound = 0;  // if positive, values are drawn from within plus or minus this
    bool is_normal = false;   // or from the standard normal distribution
  };

  Value value;
  std::string name;
  std::vector<Index> shape;
  Role role = kParameter;
  Start start;
  Index offset = 0;  // in floats, within the flat buffer of its role
};

struct Operation {
  std::vector<Value> inputs;
  std::vector<Value> results;
  std::function<void(Pass&)> forward;
  std::function<void(Pass&)> backward;  // called if a result reaches the loss
};

/// Which of CUDA's kernels train an operation in bf16: those compiled for its shape, or the general ones.
struct KernelChoice {
  std::string operation;  // its scope and its widths, for the log
  bool has_compiled_shape;
};

class Graph {
 public:
  /// A flat buffer is a whole number of rows of this width, which is how the optimizer sees it.
  static constexpr Index kFlatWidth = 256;

  Graph() = default;
  Graph(const Graph&) = delete;  // values point to their graph
  Graph& operator=(const Graph&) = delete;

  /// An input, which the caller binds, or a result or saved tensor of an operation, which lives in the arena.
  Value value(Axis axis, Index width);
  /// A shape of [W] gives a value of one row.
  Value variable(std::string name, std::vector<Index> shape, Variable::Role role, Variable::Start start);
  /// Bytes that never change and are no saved tensor. Returns their place, for Pass::constant().
  std::size_t constant(std::span<const std::byte> bytes);
  const std::vector<std::byte>& constants() const { return constants_; }
  void add(Operation operation) { operations_.push_back(std::move(operation)); }

  /// For an operation that steps through time on the host. It makes more buckets, so it is not the default.
  void ask_for_longest_lists() { asks_for_longest_lists_ = true; }
  bool asks_for_longest_lists() const { return asks_for_longest_lists_; }

  void note(KernelChoice choice) { kernel_choices_.push_back(std::move(choice)); }
  const std::vector<KernelChoice>& kernel_choices() const { return kernel_choices_; }

  int value_count() const { return value_count_; }
  const std::vector<Variable>& variables() const { return variables_; }
  const std::vector<Operation>& operations() const { return operations_; }
  /// The floats in the flat buffer of that role.
  Index flat_size(Variable::Role role) const;

 private:
  Index flat_end(Variable::Role role) const;

  int value_count_ = 0;
  bool asks_for_longest_lists_ = false;
  std::vector<Variable> variables_;
  std::vector<Operation> operations_;
  std::vector<std::byte> constants_;
  std::vector<KernelChoice> kernel_choices_;
};

/// A prefix for the names of saved tensors: `scope / "layers" / 0` holds `layers.0.weight`.
class Scope {
 public:
  explicit Scope(Graph& graph, std::string prefix = "") : graph_(&graph), prefix_(std::move(prefix)) {}

  Scope operator/(std::string_view part) const { return Scope(*graph_, prefix_ + std::string(part) + "."); }
  Scope operator/(std::size_t index) const { return *this / std::to_string(index); }

  /// Returns the prefix without its last dot, as in `histories.clicks.attention`.
  std::string name() const { return prefix_.substr(0, prefix_.size() - 1); }

  Value parameter(const std::string& name, std::vector<Index> shape, Variable::Start start) const {
    return graph_->variable(prefix_ + name, std::move(shape), Variable::kParameter, start);
  }
  Value statistic(const std::string& name, Index width, float start) const {
    return graph_->variable(prefix_ + name, {width}, Variable::kStatistic, {.constant = start});
  }

 private:
  Graph* graph_;
  std::string prefix_;
};

/// For a value of the groups, or of their histories' positions: the same for each row. It costs nothing in a batch
/// without groups, and no copy for an operation that reads it as Repeated.
Value spread(Value shared);

/// Throws ShapeError, naming the operation, the rule and the shapes of `found`, unless `holds`.
void require_shapes(bool holds, std::string_view operation, std::string_view rule, const std::vector<Value>& found);

}  // namespace din
