#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace din {

using Path = std::filesystem::path;
using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

/// Where a module that is loaded on demand lies: beside the library that asks, or in lib/ beside the program's folder.
Path module_path(const std::string& name);
/// For a host that keeps the modules elsewhere. Call it before any other thread uses the engine.
void look_for_modules_in(Path folder);

/// A whole file. Throws InputError, with the system's reason, if it cannot be read.
std::string read_file(const Path& path);

/// Returns at most so many of a regular file's first bytes, and none if it cannot be read.
std::string read_start(const Path& path, std::size_t most);

/// A regular file that is read in pieces, by any number of threads. Failures throw InputError.
class InputFile {
 public:
  explicit InputFile(Path path);

  const Path& path() const { return path_; }
  std::size_t size() const { return size_; }
  int descriptor() const { return fileno(file_.get()); }
  void read(std::size_t offset, std::span<std::byte> bytes) const;

 private:
  Path path_;
  File file_;
  std::size_t size_ = 0;
};

}  // namespace din
