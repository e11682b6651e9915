#pragma once

#include "io/section.h"
#include "metrics/task_metrics.h"
#include "score/saved_model.h"
#include "train/forecast.h"
#include "train/job.h"

namespace din {

/// An update's new rows, with what one model said of each before it had learned it.
struct ScoredNewRows {
  ScoredNewRows(const Config& config, const Dataset& new_rows, const HeldOutLog& held_out, Forecast said);

  Index size() const { return std::ssize(rows.times); }
  float label(Index row, Index task) const { return labels[row * tasks.size() + task]; }
  float prediction(Index row, Index task) const { return forecast.predictions[row * tasks.size() + task]; }
  /// Returns a hash of a row's user, item and time, by which it is found in another reading of the log.
  std::uint64_t key(Index row) const;
  /// Returns a task's name, or the label of one that has none.
  const std::string& name_of(Index task) const {
    return tasks[task].name.empty() ? tasks[task].label : tasks[task].name;
  }
  /// Returns each ranked click's NDCG.
  std::vector<float> ndcg_terms() const;
  /// Returns the figures of each task under its name, and those of a shortlist under "ranking".
  Json figures() const;

  Tasks tasks;  // It is empty for a shortlist of clicks alone.
  Index top;
  NewRows rows;
  std::vector<float> labels;          // [rows, tasks], with NaN where there is none
  std::vector<std::uint32_t> clicks;  // the rows that have ranks
  Forecast forecast;
};

/// What the model in service makes of the new rows.
struct ServedScores {
  ScoredNewRows scored;
  Json baseline;     // the figures of each item's rate so far, or of popularity
  Json unknown_ids;  // By table: the share of the rows' own ids that the model lacks.
};

/// `model` has one column for each item vector. All ranks call it together.
ServedScores score_with_served(const LoadedModel& model, const JobRows& rows, Device& device);

}  // namespace din
