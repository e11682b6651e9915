#pragma once

#include <span>

#include "io/files.h"

namespace din {

/// A whole file, mapped for reading. It stays valid if the file is removed or replaced. Failures throw InputError.
/// A vector load may run past its end.
class MappedFile {
 public:
  explicit MappedFile(const Path& path) : MappedFile(InputFile(path)) {}
  explicit MappedFile(const InputFile& file);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::span<const std::byte> bytes() const { return {data_, size_}; }
  /// Hands those pages back to the system's file cache, so that they no longer count as this process's memory.
  /// Reading them again is safe, on any thread.
  void release(std::size_t offset = 0, std::size_t size = std::dynamic_extent) const;

 private:
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace din
