#pragma once

#include <functional>
#include <future>
#include <optional>

#include "dist/team.h"
#include "train/training_state.h"

namespace din {

/// The copy of the weights and the optimizer's state from which a Saver writes.
struct CopyForSaving {
  std::size_t bytes = 0;
  bool fits = false;  // the host's memory
};

/// Writes a run's files while training goes on. Rank 0 copies the weights and the optimizer's state to the host's
/// memory, and another thread writes from that copy. There is one copy and one write at a time, so files appear in the
/// order in which they were asked for, and none after one that failed.
///
/// All ranks make each call. What a write throws, the next call throws on all of them.
class Saver {
 public:
  /// It runs on rank 0, perhaps on another thread, and must not use the team.
  using Write = std::function<void(const TrainingState& state)>;

  Saver(const TrainingState& state, const OptimizerSpec& optimizer, CopyForSaving copy)
      : state_(state),
        optimizer_(optimizer),
        team_(state.weights.backends().team),
        copy_bytes_(copy.bytes),
        copies_(copy.fits) {}

  /// Waits for the write before, and starts this one. Where no copy fits, it says so once and does as save_now().
  void save_beside_training(const Write& write);
  /// Waits for the write before, and then writes from the weights themselves.
  void save_now(const Write& write);
  /// Waits until everything is written.
  void finish();
  /// Does not wait, but throws if a write has failed by now.
  void check();
  /// Does as finish() while another error ends the run. The other ranks need not call it unless they share that error.
  void finish_after_error();

  /// How long the calls of save_beside_training() have held training up.
  double stalled_seconds() const { return stalled_seconds_; }

 private:
  void wait();
  /// Returns whether there is memory for a copy.
  bool make_room();

  const TrainingState& state_;
  const OptimizerSpec& optimizer_;
  Team& team_;
  std::size_t copy_bytes_;
  bool copies_;
  bool has_said_why_not_ = false;
  double stalled_seconds_ = 0;
  Team alone_;                         // the copy has all rows, also of a sharded table
  std::optional<TrainingState> copy_;  // from the first save on
  std::future<void> writing_;          // comes last, since its destructor waits for the thread
};

}  // namespace din
