#pragma once

#include <optional>

#include "core/progress.h"
#include "io/files.h"
#include "train/losses.h"
#include "train/report.h"

namespace din {

/// How far training has come: on standard error and, once it is open, in a journal with a JSON object on each line.
class Progress {
 public:
  Progress(Index total_steps, LossList loss_list) : total_steps_(total_steps), loss_list_(std::move(loss_list)) {}

  /// Appends to that file, whose folder exists. `losses` are those of the epoch so far.
  void open_journal(const Path& path, Index step, const Losses& losses);

  /// `epoch` has the latest rate, and the seconds so far.
  void show(const Report::Epoch& epoch, Index step, const Losses& losses);
  /// Takes the bar away, so that a line can be logged.
  void clear() { status_.clear(); }

  void note_epoch(const Report::Epoch& epoch, Index step, const Losses& losses);
  /// `event` is the split's name.
  void note_metrics(const char* event, Index step, const Metrics& metrics);

 private:
  void note_training(const Report::Epoch& epoch, Index step, const Losses& losses);
  void append(const char* event, Index step, const nlohmann::ordered_json& figures);

  Index total_steps_;
  LossList loss_list_;
  Index first_step_ = -1;  // that was shown
  Stopwatch since_start_;
  StatusLine status_;
  Path path_;
  File journal_{nullptr, std::fclose};
  Index noted_step_ = 0;  // of the journal's latest loss, like the next two
  Losses noted_losses_;
  Stopwatch since_note_;
};

}  // namespace din
