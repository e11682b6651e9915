#pragma once

#include <array>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "core/tensor.h"
#include "io/files.h"
#include "server/post.h"

namespace din {

/// A folder of JSON Lines that only grow: parts of the log, a file of the items that were posted, and one of the users.
/// Those two names start with an underscore, so they are no parts. formats/journal_parts.h describes the lines. A
/// hidden mark has the version, the last part's number and the place in the replicas' stream, and its lock keeps other
/// servers out.
///
/// Files may be moved away at any time. One thread appends, while any other may read.
class Journal {
 public:
  enum Kind { kEvents, kItems, kUsers };

  /// How far a reader has come, by file.
  struct Progress {
    std::size_t bytes = 0;
    Index lines = 0;
  };
  using Cursor = std::map<Path, Progress>;

  /// Gets some whole lines of a file.
  using Visit = std::function<void(Kind kind, const Path& file, std::string lines, Index first_line)>;

  /// Locks the folder, and cuts off any half request that a crash has left. No new part gets the name of one in `log`.
  /// Throws InputError or RunError.
  Journal(Path folder, Path log);

  /// Takes whole requests, and returns once they are on the disk, in a file that a restart would read. If it throws
  /// RunError or InputError, none of them is in the journal.
  void append(Kind kind, std::string_view requests);

  /// Lets the next events start a new part, and returns the parts so far, which thus never change again. Only the
  /// thread that appends may call it.
  std::vector<Path> end_part();

  /// Visits all that has been appended beyond `cursor`, the items and users first, and moves that on. The cursor also
  /// gets any part that has come and gone since the last end_part().
  void read(Cursor& cursor, const Visit& visit) const;

  /// Returns the place of the last entry of the replicas' stream that it has taken in.
  StreamPlace stream_place() const { return stream_place_; }
  /// Call it once that entry's lines have been appended, if it has any.
  void note_stream_place(StreamPlace place);

  /// Returns the lines with that place in each, so that a restart finds it with the very lines.
  static std::string with_stream_place(std::string_view lines, StreamPlace place);

 private:
  /// A file that is open for appending.
  struct Tail {
    /// Removes what a failed write has left, and returns whether that worked.
    bool cut_back();

    Path path;
    File file{nullptr, std::fclose};
    std::size_t size = 0;
    bool has_leftovers = false;  // A write has failed, and what it left could not be cut off yet.
    bool has_ended = false;
  };

  /// Returns the number in the folder's mark.
  Index lock_folder();
  void write_mark(bool waits_for_disk = true);
  /// Cuts off any half request, and notes the place of the last whole one.
  void recover(const Path& file);
  void open(Kind kind);

  /// Returns the files that a restart would read, each with its acknowledged bytes.
  std::map<Path, std::size_t> files() const;

  Path folder_;
  Path log_;
  File mark_{nullptr, std::fclose};
  Index last_part_ = 0;
  StreamPlace stream_place_;
  mutable std::mutex mutex_;     // It guards the next, and the tails' paths and sizes.
  std::vector<Path> new_parts_;  // They have been started since the last end_part().
  std::array<Tail, 3> tails_;
};

}  // namespace din
