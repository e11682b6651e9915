#pragma once

#include <span>

#include "io/files.h"

struct archive;

namespace din {

/// The bytes of a file, plain, gzip or zstd, or of standard input for `-`. Failures throw InputError.
class ByteStream {
 public:
  explicit ByteStream(const Path& path);

  /// What messages call it.
  const std::string& name() const { return name_; }
  bool is_compressed() const;
  /// How many bytes it has filled: 0 at the end.
  std::size_t read(std::span<char> bytes);

 private:
  [[noreturn]] void fail() const;

  std::string name_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
  bool is_empty_ = false;
};

/// The same bytes with random access: the file itself, or else a temporary copy.
File open_seekable(const Path& path);

[[noreturn]] void refuse_damaged_file(const std::string& name, std::string_view reason);

}  // namespace din
