#pragma once

#include <list>
#include <shared_mutex>
#include <variant>

#include "api/log_service.h"
#include "data/events/posted_attributes.h"
#include "server/journal.h"
#include "server/posted_times.h"

namespace din {

/// One or more models with a log that posts keep changing. Models that read it alike share one copy of it.
class LiveFeed {
 public:
  /// One model of an experiment.
  struct Arm {
    std::string name;  // It is empty without an experiment.
    double traffic;    // its weight among the arms'
    std::unique_ptr<LogService> log;
  };

  /// Lines of a journal, parsed for each copy of the log.
  using Posted = std::vector<std::variant<Segment, AttributePosts>>;

  /// Reads the log for a model, unless an earlier arm reads it alike. Throws InputError.
  void add_arm(const std::string& name, double traffic, std::shared_ptr<ModelVersion> model, LogSpec spec,
               const ItemRuleFlags& rules);

  /// Hold reading() while using an arm's log, but for its spec.
  const std::vector<Arm>& arms() const { return arms_; }
  LogService& log() const { return *arms_[0].log; }
  /// A user always gets the same arm, on every server. If a share grows, only as many users move as must.
  const Arm& arm_of(std::string_view user) const;
  /// Returns the specs of all copies of the log.
  std::vector<const LogSpec*> specs() const;

  std::shared_lock<std::shared_mutex> reading() {
    const std::scoped_lock passing(gate_);
    return std::shared_lock(changing_);
  }

  /// One thread at a time calls all that follow. The first time, this one reads the log's first lines again.
  const PostedTimes& times();

  /// Checks lines that are posted at `now`, and completes them for the journal. It changes nothing that is served, and
  /// throws InputError.
  Posted admit(Journal::Kind kind, const std::string& name, std::string& lines, Time now);
  /// Does the same for a post that deletes an item or forgets a user, and writes its line.
  Posted admit_removal(const Post& post, std::string& line);
  /// Parses lines of the journal. Throws InputError.
  Posted parse_stored(Journal::Kind kind, const Path& file, const std::string& lines, Index first_line) const;
  /// Returns what it has done to the first arm's log.
  LogIndex::Changes apply(const Posted& posted);

 private:
  struct Copy {
    std::vector<LogService*> arms;
    std::optional<PostedTimes> times;

    const LogIndex& index() const { return arms[0]->index(); }
  };

  Posted parse_attributes(AttributeOwner owner, const std::string& name, const std::string& lines,
                          Index first_line) const;

  std::vector<Arm> arms_;
  std::list<Copy> copies_;
  std::mutex gate_;  // A writer holds it while it waits, so a stream of readers cannot keep it out.
  std::shared_mutex changing_;
};

}  // namespace din
