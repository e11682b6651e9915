#pragma once

#include <string>

#include "config/config.h"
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

  /// Writes nothing. Throws InputError if the options do not allow what the folder holds, or if it is in use.
  RunFolder(const FolderOptions& options, const Config& config);

  Start start() const { return start_; }
  /// Takes the folder, once the input has proved sound. A fresh start removes an earlier run's checkpoints and journal,
  /// and its model stays until the new one replaces it.
  void begin();
  const Path& path() const { return path_; }
  /// After the model is in place.
  void finish(const Report& report) const;

 private:
  Start look() const;
  void lock();

  FolderOptions options_;
  const Config& config_;
  Path path_;
  File lock_{nullptr, std::fclose};
  Start start_;
};

}  // namespace din
