#pragma once

#include <memory>
#include <span>

#include "server/json_body.h"
#include "server/message.h"
#include "server/served_model.h"

namespace din {

/// Takes posted events and items into the journal, and then into the model's log. One thread at a time uses it.
class Ingester {
 public:
  struct Result {
    HttpAnswer answer;
    Index added = 0;
    Index updated = 0;   // They belong to an impression that was known.
    Index repeated = 0;  // Their event_id had been posted before, and they change nothing.
  };

  /// Opens the journal, and notes the ids of its events, also in the parts that have been moved into `log`. Throws
  /// InputError or RunError.
  Ingester(const Path& folder, const Path& log);
  ~Ingester();
  Ingester(const Ingester&) = delete;
  Ingester& operator=(const Ingester&) = delete;

  Journal& journal() { return journal_; }

  /// Answers the bodies of some requests, which share one wait for the disk. Each is taken whole or not at all.
  std::vector<Result> take(Journal::Kind kind, std::span<const std::string_view> bodies, ServedModel& model, Time now);

 private:
  class EventIds;

  Journal journal_;
  std::unique_ptr<EventIds> ids_;
};

}  // namespace din
