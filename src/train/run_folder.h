#pragma once

#include <functional>
#include <optional>
#include <string>

#include "config/config.h"
#include "io/drafts.h"
#include "train/best_model_saver.h"
#include "train/report.h"

namespace din {

struct FolderOptions {
  std::string output;  // empty: a new folder under runs/
  bool force = false;
  std::string resume;  // empty, "required" or "auto"
};

/// A run's --output. One run at a time holds it, by a lock that ends with the process.
class RunFolder {
 public:
  enum Start { kAfresh, kFromCheckpoint, kFinished };

  /// Locks the folder. Throws InputError if it is in use, or if the options do not allow what it holds.
  RunFolder(const FolderOptions& options, const Config& config);

  Start start() const { return start_; }
  /// Call it once the input has proved sound. A fresh start removes an earlier run's checkpoints and journal,
  /// and its model stays until the new one replaces it.
  void begin();
  const Path& path() const { return path_; }
  /// Puts the best model in place, together with the metrics and the report.
  void finish(BestModelSaver& best_model, const Report& report) const;
  /// Puts the model of a run that ends before its time where it harms no earlier run's, and returns that folder.
  Path leave_best_so_far(BestModelSaver& best_model) const;
  /// Of a finished run: throws InputError if it was trained on other rows than those that `describe` stands for.
  void require_same_rows(const std::function<std::string()>& describe) const;

 private:
  Start look() const;
  bool is_warm_start() const;

  FolderOptions options_;
  const Config& config_;
  Path path_;
  std::optional<FolderLock> lock_;
  Start start_ = kAfresh;
};

}  // namespace din
