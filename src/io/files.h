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

/// A whole file. Throws InputError, with the system's reason, if it cannot be read.
std::string read_file(const Path& path);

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

/// Makes a folder and its parents, and checks that it can be written. Throws RunError.
void make_folder(const Path& path);

/// Removes the drafts of `path` that killed processes have left beside it.
void remove_abandoned_drafts(const Path& path);

/// A file that appears whole, on commit(), or not at all. Failures throw RunError.
/// The path `-` is standard output; that, a pipe or a device is written as the bytes come.
class OutputFile {
 public:
  explicit OutputFile(Path path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void write(std::string_view bytes);
  /// Goes back to the first byte, to write a header again. Not for a stream.
  void rewind();
  void commit();

 private:
  Path path_;
  Path draft_;  // empty for a stream, and once committed
  std::FILE* file_ = nullptr;
};

void write_file(const Path& path, std::string_view bytes);

/// A folder that is filled under another name, and takes the place of `path` on commit(). Failures throw RunError.
/// Drafts that a killed process has left beside it are removed.
class OutputFolder {
 public:
  explicit OutputFolder(Path path);
  ~OutputFolder();
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  const Path& draft() const { return draft_; }
  void commit();

 private:
  Path path_;
  Path draft_;
};

}  // namespace din
