// Tensors held whole, which only tests can afford.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "io/safetensors.h"

namespace din::test {

struct HostTensor {
  std::string name;
  std::vector<Index> shape;
  std::vector<float> values;
};

std::vector<HostTensor> copy_of(const std::vector<TensorSource>& sources);
/// In order of name.
std::vector<HostTensor> read_tensors(const Path& path);
void write_tensors(const Path& path, const std::vector<HostTensor>& tensors);

/// All the values' bytes, in order of name.
std::string bytes_of(std::vector<HostTensor> tensors);

}  // namespace din::test
