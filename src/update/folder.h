#pragma once

#include "io/drafts.h"
#include "update/history.h"
#include "update/lineage.h"

namespace din {

/// The --output of din_update, which one call at a time holds. A model is put in place whole, and moving the link
/// `current` promotes it. All that follows that step can be made up for from the model's Lineage.
class UpdateFolder {
 public:
  /// Locks the folder, and finishes what a killed call has left undone. It then keeps the model in service and the
  /// newest others, `kept_models` in all. Throws InputError if the folder is in use, or holds files that are not din's.
  UpdateFolder(Path path, Index kept_models);
  ~UpdateFolder();
  UpdateFolder(const UpdateFolder&) = delete;
  UpdateFolder& operator=(const UpdateFolder&) = delete;

  /// Returns the model in service, such as "models/000007", or nothing.
  const std::string& current() const { return current_; }
  std::string lineage_text(const std::string& model) const { return read_file(path_ / model / kLineageFile); }
  const std::vector<Json>& history() const { return history_.lines(); }
  /// Returns where candidates are trained. It is emptied when the call ends.
  static Path workshop(const Path& folder) { return folder / ".din-candidates"; }

  /// Moves a run from the workshop into service. Returns its line of the history, which now names it.
  Json promote(const Path& run, Lineage lineage);
  /// Returns the line of the history. Throws InputError if the model before has been pruned, or never was.
  Json roll_back();
  /// Adds a line to the history, and brings all else up to date.
  void record(const Json& line);

 private:
  Lineage lineage_of(const std::string& model) const;
  Json line_of_rollback(const std::string& undone) const;
  void move_link(const std::string& model);
  void prune() const;

  Path path_;
  Index kept_models_;
  FolderLock lock_;
  UpdateHistory history_;
  std::string current_;
  bool has_finished_rollback_ = false;  // of a call that was killed
};

}  // namespace din
