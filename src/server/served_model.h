#pragma once

#include <chrono>
#include <shared_mutex>
#include <variant>

#include "api/log_service.h"
#include "api/service.h"
#include "data/events/posted_items.h"
#include "server/journal.h"
#include "server/posted_times.h"

namespace din {

/// Where the model and its log are.
struct ServedFiles {
  std::string model;
  LogScoring log;
  ReadOptions read;
  TableFlags flags;
  ItemRuleFlags rules;
  std::string journal;
  DeviceOptions device;
};

/// One model with the log as that model reads it. A reload makes another, so nothing of this changes but the log.
class ServedModel {
 public:
  /// Lines of a journal, parsed for this model.
  using Posted = std::variant<Segment, AttributeRows>;

  /// Loads all, and scores a few requests, so that a bad model fails here and the first real ones are not slow. Throws
  /// InputError or RunError. `journal_parts` are those that have ended.
  ServedModel(const ServedFiles& files, const std::vector<Path>& journal_parts);

  const Service& service() const { return service_; }
  const Config& config() const { return model_->config; }
  std::chrono::system_clock::time_point trained_at() const { return trained_at_; }

  /// Throws a Refusal if the server was given none. Hold reading() while using it, but for its spec.
  LogService& log();

  std::shared_lock<std::shared_mutex> reading() {
    const std::scoped_lock passing(gate_);
    return std::shared_lock(changing_);
  }

  /// Only a model with a journal has them.
  const PostedTimes& times() const { return *times_; }

  /// One thread at a time calls the three below. This one checks lines that are posted at `now`, and completes
  /// them for the journal. It changes nothing that is served, and throws InputError.
  Posted admit(Journal::Kind kind, const std::string& name, std::string& lines, Time now);
  /// Returns how many lines belong to impressions that were known.
  Index apply(const Posted& posted);
  /// Applies what the journal has beyond the last call.
  void replay(const Journal& journal);

  /// Returns whether a file of the journal has gone since the loading began. Its events may then have been missed, or
  /// have been read under two names.
  bool has_lost_a_file() const;

  /// Warns if the counters would have decayed by `now` for longer than in any row that training could have had.
  void warn_of_a_stale_log(Time now) const;

 private:
  void leave_journal_to_replay(const Path& folder, const std::vector<Path>& parts, LogFile& log);
  void warm_up();

  Service service_;
  std::shared_ptr<const LoadedModel> model_;
  std::chrono::system_clock::time_point trained_at_;
  std::optional<LogService> log_;
  std::optional<PostedTimes> times_;
  std::optional<PostedItems> items_;
  Journal::Cursor replayed_;
  std::mutex gate_;  // A writer holds it while it waits, so a stream of readers cannot keep it out.
  std::shared_mutex changing_;
};

}  // namespace din
