#include "io/files.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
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

[[noreturn]] void fail_to_read(const Path& path, const char* reason = std::strerror(errno)) {
  throw InputError(fmt::format("{}: cannot read: {}.", path.string(), reason));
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

Path module_path(const std::string& name) {
  static const Path kFolder = [] {
    Dl_info symbol{};
    link_map* object = nullptr;
    dladdr1(reinterpret_cast<const void*>(&flush_parent), &symbol, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
    const bool is_program = *object->l_name == '\0';
    return is_program ? fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib"
                      : fs::absolute(object->l_name).parent_path();
  }();
  return kFolder / name;
}

std::string read_file(const Path& path) {
  const File file(std::fopen(path.c_str(), "rb"), std::fclose);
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
  if (!file || std::ferror(file.get()) != 0) fail_to_read(path);
  return bytes;
}

InputFile::InputFile(Path path) : path_(std::move(path)), file_(std::fopen(path_.c_str(), "rb"), std::fclose) {
  if (!file_) fail_to_read(path_);
  if (!fs::is_regular_file(path_)) fail_to_read(path_, "it is not a regular file");
  size_ = fs::file_size(path_);
}

void InputFile::read(std::size_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(fileno(file_.get()), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count <= 0) fail_to_read(path_, count == 0 ? "it has been cut short" : std::strerror(errno));
    bytes = bytes.subspan(count);
    offset += count;
  }
}

void make_folder(const Path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail_to_write(path, error.value());
  if (access(path.c_str(), W_OK) != 0) fail_to_write(path);
}

void remove_abandoned_drafts(const Path& path) {
  const std::string prefix = fmt::format(".{}.draft-", path.filename().string());
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(fs::absolute(path).parent_path(), ignored)) {
    const std::string name = entry.path().filename().string();
    const int owner = name.starts_with(prefix) ? std::atoi(name.c_str() + prefix.size()) : 0;
    if (owner > 0 && (owner == getpid() || (kill(owner, 0) != 0 && errno == ESRCH))) fs::remove_all(entry, ignored);
  }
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

void OutputFile::rewind() {
  if (std::fseek(file_, 0, SEEK_SET) != 0) fail_to_write(path_);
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

OutputFolder::OutputFolder(Path path) : path_(std::move(path)), draft_(sibling(path_, "draft")) {
  remove_abandoned_drafts(path_);
  make_folder(draft_);
}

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
