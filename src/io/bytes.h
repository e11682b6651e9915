#pragma once

#include <span>

#include "io/files.h"

namespace din {

/// Bytes from first to last. Failures throw InputError.
class ByteStream {
 public:
  virtual ~ByteStream() = default;

  /// What messages call it.
  virtual const std::string& name() const = 0;
  virtual bool is_compressed() const = 0;
  /// Returns how many bytes it has filled: 0 at the end, and only once the whole input has proved sound.
  virtual std::size_t read(std::span<char> bytes) = 0;
};

/// Opens a file, plain, gzip or zstd, or standard input for `-`.
std::unique_ptr<ByteStream> open_bytes(const Path& path);

/// The same bytes with random access: the file itself, or else a temporary copy.
File open_seekable(const Path& path);

[[noreturn]] void refuse_damaged_file(const std::string& name, std::string_view reason);

}  // namespace din
