#pragma once

#include <chrono>
#include <span>
#include <vector>

#include "server/post.h"

namespace din {

/// The stream cannot be reached, or does not answer in time. It may be back soon.
class StreamAway : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A connection to the log that gives all replicas' posts one order. One thread at a time uses it. All calls throw
/// StreamAway, and connect again when they must.
class PostStream {
 public:
  /// Each entry names the one before it, so that a reader can tell whether it has missed any.
  struct Entry {
    Post post;  // with its place
    StreamPlace before;
  };

  virtual ~PostStream() = default;

  /// Adds posts at the end, and returns their places. If the stream has lost its entries up to `known`, the first comes
  /// after that place. If it throws, some may have been added.
  virtual std::vector<StreamPlace> add(std::span<const Post> posts, StreamPlace known) = 0;
  /// Returns some of the entries after that place, in order. If there are none, it waits for one so long.
  virtual std::vector<Entry> read(StreamPlace after, std::chrono::milliseconds patience) = 0;
  /// Returns the place of the last entry that was added, even if that has been trimmed away. It throws InputError if
  /// the stream refuses this reader.
  virtual StreamPlace last() = 0;
};

}  // namespace din
