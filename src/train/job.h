#pragma once

#include <string>
#include <vector>

#include "batch/layout.h"
#include "batch/shared_histories.h"
#include "batch/windows.h"
#include "config/config.h"
#include "data/events/training_rows.h"
#include "device/device.h"
#include "train/job_tables.h"
#include "train/saver.h"
#include "train/update_order.h"

namespace din {

struct JobRows {
  HeldOutLog held_out;
  Splits splits;
};

/// Gives `config` one column for each item vector, as the rows have it. Throws InputError.
JobRows read_job_rows(Config& config, ThreadPool& pool);

/// Returns the config that goes on from the run in `earlier` with one pass over the rows that `config` holds out of its
/// log, mixed with older ones.
Config config_of_update(Config config, const Path& earlier, UpdateSpec update);

/// A config with its rows read and its network built: all that is known before any weight exists.
struct Job {
  /// Throws InputError for bad rows, and if training cannot fit the memory.
  /// It reads the rows, unless they are given.
  Job(Config config, Device& device, std::optional<JobRows> rows = {});

  /// The order of the training rows in an epoch, counted from 1: a function of the seed, the epoch and their number.
  std::vector<std::uint32_t> epoch_order(Index epoch) const;
  /// The rows of a step, counted from 0 over the whole run, given its epoch's order.
  BatchRows batch(RowIndices order, Index step) const;
  /// What one rank runs at a time.
  Extents largest_part(RowIndices order) const {
    const Index parts = device.team->size() * config.train.accumulate;
    return largest_extents(network, splits.train(), order, ceil_div(config.train.batch_size, parts), &draws);
  }
  /// Of the run's first steps.
  Index rows_in(Index steps) const {
    return steps / steps_per_epoch() * splits.train().rows() + steps % steps_per_epoch() * config.train.batch_size;
  }
  Index steps_per_epoch() const {
    return ceil_div(splits.update ? std::ssize(update_order.rows) : splits.train().rows(), config.train.batch_size);
  }
  Index total_steps() const;
  /// Returns whether a checkpoint or a validation comes before the last step.
  bool saves_midway() const;

  /// Returns the split that the report looks into. The job may have no such rows.
  Split held_out_split() const { return splits.parts[kTest] ? kTest : kValid; }
  /// Returns what a GPU has room for of the training rows, or null.
  const Dataset* resident_rows() const { return resident ? &*resident : nullptr; }

  Config config;  // with its half-lives turned into steps, and one column for an item vector
  Device& device;
  std::unique_ptr<EarlierRun> earlier;  // for a warm start
  HeldOutLog held_out;                  // for a shortlist or an update
  Splits splits;                        // without its dictionaries
  Experience experience;
  JobTables tables;
  Network network;
  TrainingDraws draws;
  std::vector<bool> on_host;  // by table
  CopyForSaving copy_for_saving;
  std::optional<Dataset> resident;
  std::vector<std::uint32_t> group_starts;  // with train.grouped
  PrefixGroups prefix_groups;               // with train.shared_prefixes
  RequestOrder requests;                    // of the training rows, if a task has the loss softmax
  WindowOrder windows;                      // if the model trains on those
  UpdateOrder update_order;

 private:
  std::vector<std::uint32_t> shuffled_order(Index epoch) const;
  std::vector<std::uint32_t> window_starts(Index epoch) const;
  UpdateOrder order_new_rows() const;
};

/// Has every rank call `read`. Rank 0 goes first where there is a cache to build, so that the others find it.
void read_on_all_ranks(const Config& config, Device& device, const std::function<void()>& read);

/// Makes the job in that way.
void load_job(const Config& config, Device& device, std::optional<Job>& job);

}  // namespace din
