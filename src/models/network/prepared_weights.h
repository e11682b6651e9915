#pragma once

#include <vector>

#include "core/pass.h"

namespace din {

/// What scoring can compute from a model's weights once, when it is loaded: the results of the nodes that read only
/// variables, such as attention's folded first layer, and on the CPU each weight's transposed copy. The same kernels
/// would compute them for each batch, so no bit of a score depends on this.
class PreparedWeights {
 public:
  PreparedWeights() = default;
  /// The variables must not change afterwards.
  PreparedWeights(const Graph& graph, const VariableMemory& variables, Backend& backend);

  /// Returns an entry for each value of the graph, or none if nothing has been prepared.
  std::span<const PreparedValue> values() const { return values_; }

 private:
  std::vector<PreparedValue> values_;
  std::vector<Buffer> memory_;
};

}  // namespace din
