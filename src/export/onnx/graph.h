#pragma once

#include <onnx/onnx_pb.h>

#include <functional>
#include <optional>
#include <variant>

#include "io/drafts.h"
#include "io/safetensors.h"

namespace din {

/// Builds an ONNX file node by node. A value is its name.
class OnnxGraph {
 public:
  using Name = std::string;
  using Names = std::vector<Name>;
  using Integers = std::vector<Index>;
  using Attributes = std::map<std::string, std::variant<Index, Integers, std::vector<std::string>>>;
  using Body = std::function<Name(const Name& state, const Names& step)>;

  /// With `external_data`, the weights go to a file of their own, `path` with ".data" added.
  OnnxGraph(Path path, bool external_data);

  /// Declares it once. `rows` names its first extent; a `width` gives it a second.
  Name input(const Name& name, int type, const std::string& rows, Index width = 0);
  Name weight(const TensorSource& tensor);
  Name integers(const Integers& values);
  Name doubles(const std::vector<double>& values);
  Name integer(Index value);
  Name number(float value);

  Name op(const std::string& type, const Names& inputs, const Attributes& attributes = {});
  Name to_integers(const Name& x) { return op("Cast", {x}, {{"to", onnx::TensorProto::INT64}}); }
  Name to_floats(const Name& x) { return op("Cast", {x}, {{"to", onnx::TensorProto::FLOAT}}); }
  /// Concatenates along the last axis.
  Name join(const Names& parts) { return op("Concat", parts, {{"axis", -1}}); }
  Name unsqueeze(const Name& x, Index axis) { return op("Unsqueeze", {x, integers({axis})}); }
  Name slice(const Name& x, Index begin, Index end, Index axis = -1) {
    return op("Slice", {x, integers({begin}), integers({end}), integers({axis})});
  }
  /// Sums along an axis, which the result no longer has.
  Name sum(const Name& x, Index axis) { return op("ReduceSum", {x, integers({axis})}, {{"keepdims", 0}}); }
  /// The `count` [1] smallest values along the last axis, ascending.
  Name smallest(const Name& x, const Name& count);
  /// Steps through axis 1 of `sequences`. Returns the last state, and all of them along that axis.
  std::pair<Name, Name> scan(const Name& start, const Names& sequences, const Body& body);

  /// Makes `scores` [rows] an output of that name.
  void output(const Name& name, const Name& scores, Index width = 0);
  /// The file appears whole or not at all.
  void save(const Metadata& metadata);

 private:
  Name new_name() { return "din/" + std::to_string(names_++); }
  onnx::TensorProto& constant(int type);

  Path path_;
  std::optional<Publication> pair_;  // of the graph and its external data
  std::optional<OutputFile> data_;
  std::size_t data_size_ = 0;
  onnx::ModelProto model_;
  onnx::GraphProto* graph_;  // that new nodes go to
  std::map<std::string, Name> weights_;
  Index names_ = 0;
};

}  // namespace din
