// The safetensors format, for float32. din's files carry a format version and a checksum in their metadata.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor.h"
#include "io/files.h"

namespace din {

struct HostTensor {
  std::string name;
  std::vector<Index> shape;
  std::vector<float> values;
};

using Metadata = std::map<std::string, std::string>;

/// Equal tensors and metadata give equal bytes.
void write_safetensors(const Path& path, const std::vector<HostTensor>& tensors, const Metadata& metadata);

class SafetensorsFile {
 public:
  struct Entry {
    std::vector<Index> shape;
    std::string_view bytes;  // lasts as long as the file object; not aligned
  };

  /// Throws InputError if the file is damaged, or from a later release. One without din's metadata has no checksum.
  explicit SafetensorsFile(const Path& path);
  SafetensorsFile(const SafetensorsFile&) = delete;
  SafetensorsFile& operator=(const SafetensorsFile&) = delete;

  const std::map<std::string, Entry>& tensors() const { return tensors_; }
  const Metadata& metadata() const { return metadata_; }

 private:
  void parse();
  void verify() const;
  [[noreturn]] void refuse(std::string_view cause) const;

  Path path_;
  std::string contents_;
  std::map<std::string, Entry> tensors_;
  Metadata metadata_;
};

/// Sixteen hexadecimal digits of XXH3.
std::string checksum(std::string_view bytes);

}  // namespace din
