// The safetensors format, for float32 and for packed rows. din's files carry a format version and a checksum in their
// metadata. Tensors pass in pieces, so no table is ever held twice.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/packed_row.h"
#include "core/tensor.h"
#include "io/files.h"

namespace din {

/// A tensor, wherever it lies. A row is as long as the last extent.
struct TensorSource {
  std::string name;
  std::vector<Index> shape;
  std::function<void(Index first_row, std::span<float> rows)> read;
  // With fewer bits, a file holds this matrix as packed rows, which `read` unpacks.
  Index bits = kFloatBits;
  std::function<void(Index first_row, std::span<float> words)> read_packed;

  /// Returns the tensor's words as a file holds them.
  TensorSource stored() const;
  /// Returns a view of this matrix that is rounded to packed rows.
  TensorSource packed(Index packed_bits) const;

  Index size() const;
  /// All values, first to last, a few megabytes at a time.
  void for_pieces(const std::function<void(std::span<const float>)>& visit) const;
  bool is_finite() const;
};

using Metadata = std::map<std::string, std::string>;

/// Equal tensors and metadata give equal bytes. Returns the file's checksum.
std::string write_safetensors(const Path& path, std::vector<TensorSource> tensors, Metadata metadata);

class SafetensorsFile {
 public:
  /// Throws InputError if the file is damaged, or from a later release. One without din's metadata has no checksum.
  /// From `defers_from` bytes on, the checksum waits for verify().
  explicit SafetensorsFile(const Path& path, std::size_t defers_from = SIZE_MAX);
  SafetensorsFile(const SafetensorsFile&) = delete;
  SafetensorsFile& operator=(const SafetensorsFile&) = delete;

  const Path& path() const { return file_.path(); }
  /// They last as long as this object.
  const std::map<std::string, TensorSource>& tensors() const { return tensors_; }
  /// Empty if absent.
  std::string metadata(const std::string& key) const;
  std::string stored_checksum() const;
  /// Throws InputError unless that key of the metadata holds `version`. The message calls the file `what`.
  void require_version(const std::string& key, std::string_view version, std::string_view what) const;

  void verify() const;

  const InputFile& file() const { return file_; }
  /// In bytes.
  std::size_t place_of(const std::string& tensor) const { return places_.at(tensor); }

 private:
  void parse();
  /// Makes a tensor of packed rows read as the matrix that it stands for.
  void unpack(TensorSource& tensor) const;
  [[noreturn]] void refuse(std::string_view cause) const;

  InputFile file_;
  std::map<std::string, TensorSource> tensors_;
  std::map<std::string, std::size_t> places_;
  Metadata metadata_;
};

}  // namespace din
