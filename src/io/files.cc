#include "io/files.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "core/errors.h"

namespace din {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to_read(const Path& path, const char* reason = std::strerror(errno)) {
  throw InputError(fmt::format("{}: cannot read: {}.", path.string(), reason));
}

Path& module_folder() {
  static Path folder = [] {
    Dl_info symbol{};
    link_map* object = nullptr;
    dladdr1(reinterpret_cast<const void*>(&fail_to_read), &symbol, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
    const bool is_program = *object->l_name == '\0';
    return is_program ? fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib"
                      : fs::absolute(object->l_name).parent_path();
  }();
  return folder;
}

}  // namespace

Path module_path(const std::string& name) { return module_folder() / name; }

void look_for_modules_in(Path folder) { module_folder() = std::move(folder); }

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

std::string read_start(const Path& path, std::size_t most) {
  std::error_code not_regular;
  const std::uintmax_t size = fs::file_size(path, not_regular);
  const File file(not_regular ? nullptr : std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) return "";
  std::string bytes(std::min<std::uintmax_t>(most, size), '\0');
  bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file.get()));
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

}  // namespace din
