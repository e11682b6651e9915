#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/backend.h"
#include "io/safetensors.h"
#include "models/network.h"

namespace din {

/// Every saved number of a network, on one back end.
class Weights {
 public:
  struct Tensor {
    std::string name;
    std::vector<Index> shape;
    float* data;  // on the back end

    Index size() const { return shape.size() == 2 ? shape[0] * shape[1] : shape[0]; }
  };

  /// Allocates. The values come from initialise(), restore() or a file.
  Weights(const Network& network, Backend& backend);

  /// The same values on every back end.
  void initialise(std::uint64_t seed, ThreadPool& pool);
  /// Reuses the memory of `copy`.
  void snapshot(std::vector<HostTensor>& copy) const;
  void restore(const std::vector<HostTensor>& copy);

  const Network& network() const { return network_; }
  Backend& backend() const { return backend_; }
  /// The tables, then the graph's variables.
  const std::vector<Tensor>& tensors() const { return tensors_; }
  /// Every dense parameter, as one matrix.
  Output parameters() const;
  float* statistics() const { return statistics_.as<float>(); }
  Output bank(std::size_t index) const;

 private:
  const Network& network_;
  Backend& backend_;
  Buffer parameters_;
  Buffer statistics_;
  std::vector<Buffer> banks_;
  std::vector<Tensor> tensors_;
};

}  // namespace din
