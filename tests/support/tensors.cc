#include "support/tensors.h"

#include <algorithm>

namespace din::test {

std::vector<HostTensor> copy_of(const std::vector<TensorSource>& sources) {
  std::vector<HostTensor> tensors;
  for (const TensorSource& source : sources) {
    tensors.push_back({source.name, source.shape, std::vector<float>(source.size())});
    source.read(0, tensors.back().values);
  }
  return tensors;
}

std::vector<HostTensor> read_tensors(const Path& path) {
  const SafetensorsFile file(path);
  std::vector<TensorSource> sources;
  for (const auto& [name, source] : file.tensors()) sources.push_back(source);
  return copy_of(sources);
}

void write_tensors(const Path& path, const std::vector<HostTensor>& tensors) {
  std::vector<TensorSource> sources;
  for (const HostTensor& tensor : tensors) {
    sources.push_back({tensor.name, tensor.shape, [&tensor](Index first_row, std::span<float> rows) {
                         std::copy_n(&tensor.values[first_row * tensor.shape.back()], rows.size(), rows.begin());
                       }});
  }
  write_safetensors(path, sources, {});
}

std::string bytes_of(std::vector<HostTensor> tensors) {
  std::sort(tensors.begin(), tensors.end(), [](const auto& a, const auto& b) { return a.name < b.name; });
  std::string bytes;
  for (const HostTensor& tensor : tensors) {
    bytes.append(reinterpret_cast<const char*>(tensor.values.data()), tensor.values.size() * sizeof(float));
  }
  return bytes;
}

}  // namespace din::test
