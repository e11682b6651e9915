#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "core/tensor.h"
#include "metrics/comparison.h"
#include "metrics/figures.h"
#include "train/diagnosis.h"
#include "train/importance.h"
#include "train/losses.h"

namespace din {

/// What a run measured: the content of metrics.json.
struct Report {
  struct Epoch {
    Index epoch = 0;
    LossFigures losses;
    double lr = 0;       // at its last step
    double seconds = 0;  // of training alone
    std::optional<Metrics> valid;
  };
  struct Validation {
    Index epoch = 0;
    Index step = 0;
    Metrics valid;
  };

  struct Table {
    std::string name;
    std::string type;
    bool on_host = false;
    bool sharded = false;
    Index ids = 0;  // distinct, in the training rows
    Index rows = 0;
    std::size_t bytes = 0;
    std::size_t state_bytes = 0;
    Index colliding_ids = 0;
    Index admitted = 0;
    Index evicted = 0;
    std::array<std::optional<double>, 3> unknown_share;  // by Split
  };

  /// What a model with a shortlist is held against, on the split that the report looks into.
  struct Ranking {
    Split split;
    Index items;
    Index clicks;
    NamedFigures popularity;
    std::optional<Comparison> stages;  // The first is the shortlist alone, and the second both stages.
  };

  std::string device;
  Index ranks = 1;
  double bytes_sent_per_step = 0;
  Index steps = 0;
  std::optional<double> samples_per_second;
  Index best_epoch = 0;
  Index best_step = 0;
  bool stopped_early = false;
  std::optional<Metrics> valid;  // both of the model that was kept
  std::optional<Metrics> test;
  std::array<std::optional<double>, 3> popularity_auc;  // by Split, like the next two
  std::array<std::optional<double>, 3> item_rate_auc;
  std::map<std::string, Index> log_notes;
  std::array<Index, 3> skipped_rows{};
  std::vector<Table> tables;
  std::vector<Epoch> epochs;
  std::vector<Validation> validations;
  std::string config;  // as JSON, once the run has ended
  std::string input;   // likewise; see describe_input()
  std::optional<Diagnosis> diagnosis;
  std::optional<Importance> importance;
  std::optional<Ranking> ranking;
  std::string learned_until;  // For a log with times: all of the model's training rows are earlier.
  /// For such a log with labels: the figures of measure_at_one_time(), on the split that the report looks into.
  std::optional<Metrics> at_one_time;
};

std::string to_json(const Report& report);

/// Returns the total and the helpers' losses. Readers of the formats count on "auxiliary_loss", so it is always there.
nlohmann::ordered_json json_of(const LossFigures& losses);

/// The steps, epochs, validations and best step of what to_json() wrote.
Report history_from_json(const std::string& text);

/// One line, for people.
std::string describe(const Report::Table& table);

}  // namespace din
