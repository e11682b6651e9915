// Nothing is written under its final name. It is written as a hidden draft beside that name, and then renamed.
//
// A draft has a random name, and its writer holds a lock on it. A lock ends with its process, on whichever host that
// ran, so a draft that can be locked has been abandoned.
#pragma once

#include <cerrno>
#include <string>
#include <vector>

#include "io/files.h"

namespace din {

/// Throws RunError with the system's reason. Within a Publication's draft, it names the path that the file was to have.
[[noreturn]] void fail_to_write(const Path& path, int error = errno);

/// Makes a folder and its parents, and checks that it can be written. Throws RunError.
void make_folder(const Path& path);

/// Waits until the names in a folder are on the disk.
void flush_folder(const Path& path);

/// Clears up the drafts that killed processes have left in `folder`. A Publication that had begun its commit is
/// completed, and every other draft is removed.
void settle_abandoned_drafts(const Path& folder);

/// Returns whether that name in a folder is a draft's or a FolderLock's.
bool is_draft_or_lock(const Path& path);

/// Returns the descriptor of a new file in that folder, which ends when it is closed. On failure it returns -1, and
/// sets errno.
int open_unnamed_file(const Path& folder);

/// A file that appears whole, on commit(), or not at all. It takes the mode of a file that it replaces. Failures throw
/// RunError. The path `-` is standard output; that, a pipe or a device is written as the bytes come.
class OutputFile {
 public:
  explicit OutputFile(Path path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void write(std::string_view bytes);
  /// A draft is open for reading too, so it can be mapped.
  int descriptor() const { return fileno(file_); }
  /// Goes back to the first byte, to write a header again. Not for a stream.
  void rewind();
  void commit();
  /// Does not wait for the disk, so a power cut can damage the file. It is for a cache that has a checksum.
  void commit_without_waiting();

 private:
  Path path_;
  Path draft_;  // empty for a stream, and once committed
  std::FILE* file_ = nullptr;
};

void write_file(const Path& path, std::string_view bytes);

/// Files and folders that belong together, and take their places in one folder on commit(). Failures throw RunError.
///
/// No system call renames several paths at once. So commit() first records its plan, and if it is cut short, the next
/// settle_abandoned_drafts() carries the plan out. Meanwhile the last entry, if it is a file, is absent: make that the
/// one which readers open first, and none of them will take old and new files for one set.
class Publication {
 public:
  explicit Publication(Path folder);
  ~Publication();
  Publication(const Publication&) = delete;
  Publication& operator=(const Publication&) = delete;

  /// Returns where to write the file or folder that is to have that name. Entries appear in the order of these calls.
  Path add(const std::string& name);
  /// Has commit() end by removing a file, whose path starts in the folder.
  void remove_on_commit(const std::string& path) { removals_.push_back(path); }
  void commit();

 private:
  Path folder_;
  Path draft_;
  File lock_{nullptr, std::fclose};
  std::vector<std::string> names_;
  std::vector<std::string> removals_;
  bool is_half_done_ = false;
};

/// Keeps other runs of din out of an output folder. It makes the folder, and removes it again if it stays empty.
class FolderLock {
 public:
  /// Throws InputError at once if another run holds the folder, and RunError if it cannot be written.
  explicit FolderLock(Path folder);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  Path folder_;
  std::vector<Path> made_;  // the innermost folder first
  File lock_{nullptr, std::fclose};
};

/// Throws InputError, because din cannot prove that it wrote a path which it would have to replace.
[[noreturn]] void refuse_foreign_path(const Path& path);
/// For an output that exists, without --force.
[[noreturn]] void refuse_taken_path(const Path& path);

}  // namespace din
