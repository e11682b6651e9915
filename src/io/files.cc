#include "io/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "core/errors.h"

namespace din {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to_write(const Path& path, int error = errno) {
  throw RunError(fmt::format("{}: cannot write: {}.\n  Check the folder's permissions and the free space on its disk.",
                             path.string(), std::strerror(error)));
}

Path sibling(const Path& path, std::string_view role) {
  return path.parent_path() / fmt::format(".{}.{}-{}", path.filename().string(), role, getpid());
}

/// A rename lasts through a power cut only once its folder has been flushed.
void flush_parent(const Path& path) {
  const int folder = open(fs::absolute(path).parent_path().c_str(), O_RDONLY | O_DIRECTORY);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

}  // namespace

std::string read_file(const Path& path) {
  const auto close_file = [](std::FILE* open_file) { std::fclose(open_file); };
  const std::unique_ptr<std::FILE, decltype(close_file)> file(std::fopen(path.c_str(), "rb"));
  std::string bytes;
  if (file) {
    std::error_code not_regular;
    const std::uintmax_t size = fs::file_size(path, not_regular);
    if (!not_regular) bytes.reserve(size);
    std::array<char, 1 << 16> piece{};
    while (const std::size_t count = std::fread(piece.data(), 1, piece.size(), file.get())) {
      bytes.append(piece.data(), count);
    }
  }
  if (!file || std::ferror(file.get()) != 0) {
    throw InputError(fmt::format("{}: cannot read: {}.", path.string(), std::strerror(errno)));
  }
  return bytes;
}

void make_folder(const Path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail_to_write(path, error.value());
  if (access(path.c_str(), W_OK) != 0) fail_to_write(path);
}

OutputFile::OutputFile(Path path) : path_(std::move(path)) {
  if (path_ == "-") {
    path_ = "standard output";
    file_ = stdout;
    return;
  }
  std::error_code absent;
  const fs::file_status status = fs::status(path_, absent);
  if (fs::is_regular_file(status)) path_ = fs::canonical(path_);  // write through a link, not over it
  if (fs::is_regular_file(status) || !fs::exists(status)) draft_ = sibling(path_, "draft");
  file_ = std::fopen((draft_.empty() ? path_ : draft_).c_str(), "wb");
  if (file_ == nullptr) fail_to_write(path_);
}

OutputFile::~OutputFile() {
  if (file_ != stdout) std::fclose(file_);
  if (!draft_.empty()) std::remove(draft_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) fail_to_write(path_);
}

void OutputFile::commit() {
  if (std::fflush(file_) != 0) fail_to_write(path_);
  if (draft_.empty()) return;
  if (fsync(fileno(file_)) != 0 || std::rename(draft_.c_str(), path_.c_str()) != 0) fail_to_write(path_);
  draft_.clear();
  flush_parent(path_);
}

void write_file(const Path& path, std::string_view bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

OutputFolder::OutputFolder(Path path) : path_(std::move(path)), draft_(sibling(path_, "draft")) { make_folder(draft_); }

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  fs::remove_all(draft_, ignored);
}

void OutputFolder::commit() {
  if (!fs::exists(path_)) {
    if (std::rename(draft_.c_str(), path_.c_str()) != 0) fail_to_write(path_);
  } else if (renameat2(AT_FDCWD, draft_.c_str(), AT_FDCWD, path_.c_str(), RENAME_EXCHANGE) != 0) {
    // NFS cannot swap two names. There the old folder steps aside, and stays until the new one is in place.
    const Path old = sibling(path_, "old");
    if (errno != EINVAL || std::rename(path_.c_str(), old.c_str()) != 0) fail_to_write(path_);
    if (std::rename(draft_.c_str(), path_.c_str()) != 0) fail_to_write(path_);
    draft_ = old;
  }
  flush_parent(path_);
}

}  // namespace din
