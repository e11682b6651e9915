#pragma once

#include <chrono>

#include "api/service.h"
#include "server/live_feed.h"

namespace din {

/// One --model.
struct NamedModel {
  std::string name;  // It is empty without an experiment.
  std::string path;
  double traffic = 1;
};

/// Reads the values of --model, such as A=runs/a, and that of --traffic, such as A=90,B=10. Throws InputError.
std::vector<NamedModel> named_models(const Names& models, const std::string& traffic);

/// Returns them as their flags name them.
std::string describe(const std::vector<NamedModel>& models);

/// Where the models and their log are.
struct ServedFiles {
  std::vector<NamedModel> models;
  LogScoring log;
  ReadOptions read;
  TableFlags flags;
  ItemRuleFlags rules;
  std::string journal;
  DeviceOptions device;
};

/// The models with their log. A reload makes another, so nothing of this changes but the log.
class ServedModel {
 public:
  /// Loads all, and scores a few requests, so that a bad model fails here and the first real ones are not slow. Throws
  /// InputError or RunError. `journal_parts` are those that have ended.
  ServedModel(const ServedFiles& files, const std::vector<Path>& journal_parts);

  /// These two are of the first model, which scores whole rows.
  const Service& service() const { return services_.front(); }
  const Config& config() const { return service().current()->model->config; }
  /// Of the oldest model.
  std::chrono::system_clock::time_point trained_at() const { return trained_at_; }

  /// Throws a Refusal if the server was given no log.
  LiveFeed& feed();

  /// Applies what the journal has beyond the last call. Only the thread that posts may call it.
  void replay(const Journal& journal);

  /// Returns whether a file of the journal has gone since the loading began. Its events may then have been missed, or
  /// have been read under two names.
  bool has_lost_a_file() const;

  /// Warns if the counters would have decayed by `now` for longer than in any row that training could have had.
  void warn_of_a_stale_log(Time now) const;

 private:
  void leave_journal_to_replay(const Path& folder, const std::vector<Path>& parts, LogFile& log);

  std::list<Service> services_;
  std::chrono::system_clock::time_point trained_at_ = std::chrono::system_clock::time_point::max();
  LiveFeed feed_;
  Journal::Cursor replayed_;
};

}  // namespace din
