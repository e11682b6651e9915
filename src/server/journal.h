#pragma once

#include <array>
#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "core/tensor.h"
#include "io/drafts.h"

namespace din {

/// A folder of JSON Lines that only grow: parts of the log, and one file of the items that were posted. That one's name
/// starts with an underscore, so it is no part. One thread appends, while any other may read.
class Journal {
 public:
  enum Kind { kEvents, kItems };

  /// How far a reader has come, by file.
  struct Progress {
    std::size_t bytes = 0;
    Index lines = 0;
  };
  using Cursor = std::map<Path, Progress>;

  /// Gets some whole lines of a file.
  using Visit = std::function<void(Kind kind, const Path& file, std::string lines, Index first_line)>;

  /// Locks the folder, and cuts off any half line that a crash has left. Throws InputError or RunError.
  explicit Journal(Path folder);

  const Path& folder() const { return folder_; }

  /// Returns once the lines are on the disk. If it throws RunError, none of them is in the journal.
  void append(Kind kind, std::string_view lines);

  /// Visits all that has been appended beyond `cursor`, the items first, and moves that on.
  void read(Cursor& cursor, const Visit& visit) const;

 private:
  /// A file that is open for appending.
  struct Tail {
    Path path;
    File file{nullptr, std::fclose};
    std::size_t size = 0;
    bool has_leftovers = false;  // A write has failed, and what it left could not be cut off yet.
  };

  void open(Tail& tail, Path path);

  Path folder_;
  FolderLock lock_;
  Index parts_ = 0;  // the number of the last
  std::array<Tail, 2> tails_;
  mutable std::mutex mutex_;
  std::map<Path, std::size_t> sizes_;  // that are on the disk
};

}  // namespace din
