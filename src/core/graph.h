// A static graph of coarse operations. It holds shapes, names and wiring, and no memory; pass.h runs it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/node.h"

namespace din {

/// A tensor that is saved with the model.
struct Variable {
  enum Role { kParameter, kStatistic };  // a statistic has no gradient: its operation updates it
  struct Start {
    float constant = 0;
    float uniform_bound = 0;  // if positive, values are drawn from within plus or minus this
    bool is_normal = false;   // or from the standard normal distribution
    bool falls = false;       // or row r is the logit of 1 / (2 + 2 r)
  };

  Value value;
  std::string name;
  std::vector<Index> shape;
  Role role = kParameter;
  Start start;
  Index offset = 0;  // in floats, within the flat buffer of its role
};

/// A value that each batch supplies.
struct GraphInput {
  /// Embeddings are the table rows of some ids. Those from kLabels on are for a loss, and the last four of them are as
  /// in SampledItems.
  enum Source {
    kEmbeddings,
    kNumbers,
    kSeeds,
    kPlaces,
    kEventSeeds,
    kLastEvents,  // These two are as last_states() takes them.
    kKnownStates,
    kGaps,   // The time from the event before each one, in kDurationSteps.
    kWaits,  // The time from each row's newest event to the row, likewise.
    kLabels,
    kWeights,
    kRequests,
    kClickWeights,
    kCorrections,
    kOwnSlots,
    kPastSlots
  };

  std::string name;
  Value value;
  Source source;
  Index task = 0;  // whose loss reads it

  bool is_for_a_loss() const { return source >= kLabels; }
  bool is_for_a_sequence() const { return source >= kLastEvents && source <= kWaits; }
};

/// A value that scoring hands back.
struct GraphOutput {
  /// The last four are a shortlist's: its two vectors, the logit that a ranker adds to theirs, and its encoder's state.
  enum Role { kPrediction, kAttention, kUserVector, kItemVector, kRankerLogit, kSequenceState };

  std::string name;  // of the task, or of the history
  Value value;
  Role role;
};

/// A loss [1, 1]. Training lowers the weighted sum of all of them, and reports each by its name.
struct Objective {
  /// The tasks' losses add up to the run's loss. Any other is reported beside it.
  enum Role { kTask, kHelper };

  std::string name;  // Those of one name and role are reported as their sum.
  Value loss;
  double weight;
  Role role;
  /// The loss is a mean over this history's pairs of neighbouring events or, without one, over the batch's rows.
  std::optional<Index> history;
};

/// Says in which precisions a fused operation runs on a GPU's tensor cores. In the others its general kernels run.
struct KernelChoice {
  std::string operation;  // its scope and its widths, for the log
  bool has_bf16_kernel;
  bool has_tf32_kernel = false;
  std::size_t node = 0;  // the operation's first
};

class Graph {
 public:
  /// A flat buffer is a whole number of rows of this width, which is how the optimizer sees it.
  static constexpr Index kFlatWidth = 256;

  Graph() = default;
  Graph(const Graph&) = delete;  // values point to their graph
  Graph& operator=(const Graph&) = delete;

  /// Returns a new value for a result or a saved tensor of an operation, which lives in the arena.
  Value value(Axis axis, Index width);
  /// Returns a new value that the caller of a Pass binds.
  Value input(std::string name, Axis axis, Index width, GraphInput::Source source, Index task = 0);
  /// A shape of [W] gives a value of one row. Throws ShapeError if the name is taken.
  Value variable(std::string name, std::vector<Index> shape, Variable::Role role, Variable::Start start);
  /// Returns what `build` does. Meanwhile variable() gives the one that has the name, so layers can be applied twice.
  template <class Build>
  Value sharing_variables(const Build& build) {
    shares_variables_ = true;
    const Value result = build();
    shares_variables_ = false;
    return result;
  }

  /// Bytes that never change and are no saved tensor. Returns their place, for Pass::constant().
  std::size_t constant(std::span<const std::byte> bytes);
  const std::vector<std::byte>& constants() const { return constants_; }
  /// Appends an operation, as Node describes them, and returns its first result.
  template <class Op>
  Value add(Op op) {
    return nodes_.emplace_back(std::move(op)).results.front();
  }
  void add_output(GraphOutput output) { outputs_.push_back(std::move(output)); }
  void add_objective(Objective objective) { objectives_.push_back(std::move(objective)); }

  /// For an operation that steps through time on the host. It makes more buckets, so it is not the default.
  void ask_for_longest_lists() { asks_for_longest_lists_ = true; }
  bool asks_for_longest_lists() const { return asks_for_longest_lists_; }

  /// The choice is for the operation that is added next.
  void note(KernelChoice choice) { kernel_choices_.emplace_back(std::move(choice)).node = nodes_.size(); }
  const std::vector<KernelChoice>& kernel_choices() const { return kernel_choices_; }

  int value_count() const { return value_count_; }
  const std::vector<Variable>& variables() const { return variables_; }
  const Variable& variable_named(const std::string& name) const { return variables_[places_of_variables_.at(name)]; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<GraphInput>& inputs() const { return inputs_; }
  const std::vector<Objective>& objectives() const { return objectives_; }
  /// Returns the values of the outputs that have that role, in order.
  Values outputs(GraphOutput::Role role) const;
  /// Returns the nodes that `results` depend on, in order. It does not look behind the values that are `known`.
  std::vector<const Node*> nodes_for(const Values& results, const std::vector<bool>& known = {}) const;
  /// The floats in the flat buffer of that role.
  Index flat_size(Variable::Role role) const;

 private:
  Index flat_end(Variable::Role role) const;

  int value_count_ = 0;
  bool asks_for_longest_lists_ = false;
  bool shares_variables_ = false;
  std::vector<Variable> variables_;
  std::unordered_map<std::string, std::size_t> places_of_variables_;
  std::vector<Node> nodes_;
  std::vector<GraphInput> inputs_;
  std::vector<GraphOutput> outputs_;
  std::vector<Objective> objectives_;
  std::vector<std::byte> constants_;
  std::vector<KernelChoice> kernel_choices_;
};

/// A prefix for the names of saved tensors: `scope / "layers" / 0` holds `layers.0.weight`.
class Scope {
 public:
  explicit Scope(Graph& graph, std::string prefix = "") : graph_(&graph), prefix_(std::move(prefix)) {}

  Scope operator/(std::string_view part) const { return Scope(*graph_, prefix_ + std::string(part) + "."); }
  Scope operator/(std::size_t index) const { return *this / std::to_string(index); }

  Graph& graph() const { return *graph_; }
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

struct SpreadOp {
  static constexpr std::string_view kKind = "spread";
  Value shared;
  Value own;

  Values inputs() const { return {shared}; }
  Values results() const { return {own}; }
  void forward(Pass& pass) const;
  void backward(Pass& pass) const;
};

/// Returns a line for each node that `results` depend on, with its kind, its attributes, and the names and widths of
/// its values. Two graphs with the same lines compute the same from the same variables.
std::vector<std::string> describe_graph(const Graph& graph, const Values& results);

/// Throws ShapeError, naming the operation, the rule and the shapes of `found`, unless `holds`.
void require_shapes(bool holds, std::string_view operation, std::string_view rule, const std::vector<Value>& found);

}  // namespace din
