#include "io/bytes.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>

#include <cerrno>
#include <cstring>
#include <vector>

#include "core/errors.h"

namespace din {

ByteStream::ByteStream(const Path& path)
    : name_(path == "-" ? "standard input" : path.string()), archive_(archive_read_new(), archive_read_free) {
  if (std::filesystem::is_directory(path)) throw InputError(fmt::format("{}: is a folder. Name a file.", name_));
  archive_read_support_filter_gzip(archive_.get());
  archive_read_support_filter_zstd(archive_.get());
  archive_read_support_format_raw(archive_.get());
  archive_read_support_format_empty(archive_.get());
  if (archive_read_open_filename(archive_.get(), path == "-" ? nullptr : path.c_str(), 1 << 16) != ARCHIVE_OK) fail();
  archive_entry* entry = nullptr;
  const int status = archive_read_next_header(archive_.get(), &entry);
  if (status != ARCHIVE_OK && status != ARCHIVE_EOF) fail();
  is_empty_ = status == ARCHIVE_EOF;
}

bool ByteStream::is_compressed() const { return archive_filter_code(archive_.get(), 0) != ARCHIVE_FILTER_NONE; }

std::size_t ByteStream::read(std::span<char> bytes) {
  const la_ssize_t count = is_empty_ ? 0 : archive_read_data(archive_.get(), bytes.data(), bytes.size());
  if (count < 0) fail();
  return count;
}

void ByteStream::fail() const {
  const int error = archive_errno(archive_.get());
  if (error == ENOENT || error == EACCES) throw InputError(fmt::format("{}: cannot read: {}.", name_, strerror(error)));
  const char* reason = archive_error_string(archive_.get());
  refuse_damaged_file(name_, reason != nullptr ? reason : "unexpected end");
}

File open_seekable(const Path& path) {
  ByteStream stream(path);
  const bool as_it_is = !stream.is_compressed() && std::filesystem::is_regular_file(path);
  File file(as_it_is ? std::fopen(path.c_str(), "rb") : std::tmpfile(), std::fclose);
  bool sound = file != nullptr;
  std::vector<char> piece(1 << 16);
  for (std::size_t count = 0; sound && !as_it_is && (count = stream.read(piece)) > 0;)
    sound = std::fwrite(piece.data(), 1, count, file.get()) == count;
  if (sound && std::fflush(file.get()) == 0) return file;
  throw RunError(
      fmt::format("{}: cannot open it, or copy it to a temporary file: {}.", stream.name(), strerror(errno)));
}

void refuse_damaged_file(const std::string& name, std::string_view reason) {
  throw InputError(fmt::format("{}: cannot read: {}.\n  The file is damaged or cut short. Copy or write it again.",
                               name, reason.substr(0, reason.find_last_not_of(".\n ") + 1)));
}

}  // namespace din
