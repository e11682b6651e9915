#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace din {

using Path = std::filesystem::path;

/// A whole file. Throws InputError, with the system's reason, if it cannot be read.
std::string read_file(const Path& path);

/// Makes a folder and its parents, and checks that it can be written. Throws RunError.
void make_folder(const Path& path);

/// A file that appears whole, on commit(), or not at all. Failures throw RunError.
/// The path `-` is standard output; that, a pipe or a device is written as the bytes come.
class OutputFile {
 public:
  explicit OutputFile(Path path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void write(std::string_view bytes);
  void commit();

 private:
  Path path_;
  Path draft_;  // empty for a stream, and once committed
  std::FILE* file_ = nullptr;
};

void write_file(const Path& path, std::string_view bytes);

/// A folder that is filled under another name, and takes the place of `path` on commit(). Failures throw RunError.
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
