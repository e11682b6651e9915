#pragma once

#include "export/onnx/inputs.h"
#include "export/onnx/padding.h"

namespace din {

/// Writes the graph that din runs as ONNX, node by node, as far as the values that are asked for need it. It knows each
/// kind of operation, and no model.
class Lowering {
 public:
  using Name = OnnxGraph::Name;

  /// A value with a row for each position is either packed, [n, W], or padded, [B, T, W]. The padding may hold any
  /// finite numbers, so whatever sums over a list masks it first.
  struct Lowered {
    Name name;
    bool is_padded = false;
  };

  Lowering(OnnxGraph& onnx, OnnxInputs& inputs, const LoadedModel& model);

  OnnxGraph& onnx() const { return onnx_; }
  /// Returns a value in whichever form it has.
  Lowered get(Value value);
  /// Returns a value with a row for each position as [B, T, W].
  Name padded(Value value);
  /// Returns some values with the same rows in one form, which is padded if any of them is.
  std::pair<OnnxGraph::Names, bool> alike(const Values& values);
  /// With one history, its padded values are [1, T, W] as long as they do not depend on the row.
  bool has_one_history() const { return inputs_.has_one_history(); }

  /// Returns `x`, [1, W] or [B, W], with a row for each of the batch's.
  Name for_each_row(const Name& x) {
    return has_one_history() ? onnx_.op("Expand", {x, onnx_.join({inputs_.row_count(), onnx_.integers({1})})}) : x;
  }

  const Padding& lists_of(Value value) { return padding(value.axis.number); }
  void set(Value value, Lowered lowered) { lowered_[value.id] = std::move(lowered); }

 private:
  const Padding& padding(Index list);
  Padding retrieve(Index history, const Network::Search& search, const Padding& lists);
  Lowered lower_input(const GraphInput& input);
  /// Returns a sequence's gaps or its waits.
  Lowered lower_durations(const GraphInput& input);

  OnnxGraph& onnx_;
  OnnxInputs& inputs_;
  const LoadedModel& model_;
  std::map<int, const Node*> producers_;  // These four are by value.
  std::map<int, const Variable*> variables_;
  std::map<int, const GraphInput*> graph_inputs_;
  std::map<int, Lowered> lowered_;
  std::map<Index, Padding> paddings_;  // by list
};

/// Sets the results of one node. It is defined in operations.cc, which has a function for each kind of operation.
void lower_node(const Node& node, Lowering& lowering);

}  // namespace din
