#pragma once

#include <memory>
#include <span>

#include "server/posted_lines.h"

namespace din {

/// Takes posts into the journal, and then into a feed's log. One thread at a time uses it.
class Ingester {
 public:
  struct Result {
    HttpAnswer answer;
    Index added = 0;
    Index updated = 0;   // They belong to an impression that was known.
    Index repeated = 0;  // Their event_id had been posted before, and they change nothing.
  };

  /// Without a journal, what is posted lasts only as long as the feed.
  Ingester();
  /// Opens the journal, and notes the ids of its events, also in the parts that have been moved into `log`. Throws
  /// InputError or RunError.
  Ingester(const Path& folder, const Path& log);
  ~Ingester();
  Ingester(const Ingester&) = delete;
  Ingester& operator=(const Ingester&) = delete;

  Journal& journal() { return *journal_; }

  /// Answers some posts of one route, which share one wait for the disk. Each is taken whole or not at all. If the
  /// journal cannot be written, none is, and it throws a Refusal.
  std::vector<Result> take(std::span<const Post> posts, LiveFeed& feed);

 private:
  class EventIds;
  struct Admitted;
  struct Batch;

  Admitted admit_rows(const Post& post, LiveFeed& feed, Batch& batch);

  std::optional<Journal> journal_;
  std::unique_ptr<EventIds> ids_;
};

}  // namespace din
