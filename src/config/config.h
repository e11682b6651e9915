#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/precision.h"
#include "core/schedule.h"
#include "data/events/spec.h"
#include "data/rows/splits.h"
#include "models/model.h"
#include "tables/index.h"

namespace din {

/// The validation figure that chooses the best model.
struct Monitor {
  std::string figure = "auc";
  Index task = -1;  // Without one, it is the whole model's: the first task's, or for "loss" the total.
};

/// What the report says besides the usual figures.
struct ReportSpec {
  std::optional<std::vector<std::string>> by;  // the columns by whose values it gives figures
  std::optional<Index> importance_rows;
  std::vector<Index> tops{10};  // A shortlist is measured by the top K for each of these.
  std::optional<Index> ranking_rows;
};

struct TrainSpec {
  Index epochs = 3;
  Index batch_size = 128;
  Index accumulate = 1;           // micro-batches a step
  bool shares_statistics = true;  // among the ranks
  std::optional<Index> checkpoint_steps;
  Index keep_checkpoints = 3;
  bool shuffle = true;
  std::uint64_t seed = 1;
  std::optional<Index> steps;
  std::optional<Index> eval_steps;
  std::optional<Index> patience;
  Monitor monitor;
  bool recompute = false;
  bool fresh_negatives = false;
  bool grouped = false;
  Index shared_prefixes = 0;  // If positive, so many rows of one user share the common start of their histories.
  Precision precision = Precision::kFp32;  // on a GPU
  bool chooses_precision = false;          // The config asks for whatever is fastest on the device.
  bool learns_held_out = false;            // The chosen model then goes on to the validation and test rows.
  Path warm_start;                         // a run's folder, or empty
};

struct Config {
  std::string file;  // as messages name it
  DataSpec data;
  std::optional<LogSpec> log;     // if the rows are made from one
  std::vector<TableSpec> tables;  // those in use, by name
  Schema schema;
  ModelSpec model;
  OptimizerSpec optimizer;
  TrainSpec train;
  ReportSpec report;
  bool has_drawn_negatives = false;        // din has drawn the unclicked training rows, or will.
  bool names_sampling_correction = false;  // If not, a run that resumes takes its checkpoint's.
  std::string recipe;                      // the settings of din_prepare that made the rows, as JSON, or empty
  std::string resolved;                    // as JSON: every default filled in, every unused key left out
};

/// What a command line says about the config.
struct ConfigOptions {
  std::string file;               // a path, or else the name of a shipped config
  std::string data_dir;           // overrides data.dir
  std::vector<std::string> sets;  // KEY.PATH=VALUE
  std::string text;               // if given, the config itself, and `file` is only its name
  Path forests;                   // if given, a saved model's, which stand for the files that its features name
  bool is_stored = false;  // with a model or a checkpoint, so a key that it lacks has the meaning of the first release
};

/// Throws InputError, naming the file and the line or key. Logs a warning for each key that has no effect.
Config load_config(const ConfigOptions& options);

/// The rules for inputs that weights depend on, and whose defaults differ between releases.
struct InputRules {
  IdRule ids = IdRule::kByValue;
  Outliers outliers = Outliers::kCompress;
};

inline InputRules input_rules_of(const Config& config) { return {config.data.read.ids, config.schema.outliers}; }

/// Gives `config` each rule of the stored weights that it goes on from, unless it names that rule itself.
void inherit_input_rules(Config& config, InputRules stored);

/// Has `config` split its log as the checkpoint that it resumes did, unless it names a rule itself.
void inherit_split(Config& config, Splitter::Rule stored);

/// Sets the shares a step that its half-lives call for, and returns it. The tables' epoch has `steps_of_tables`.
Config& count_in_steps(Config& config, Index steps_per_epoch, Index steps_of_tables);

/// Has `config` resume a checkpoint without a sampling correction, unless it names one itself.
void forgo_sampling_correction(Config& config);

/// The JSON for a saved model: `config.resolved`, with the sizes that the multihash tables' parts came to have, and
/// those shares.
std::string config_for_model(const Config& config, const TableIndexes& tables);

/// The JSON of a synthetic `config`, changed to read the same rows from train.tsv, valid.tsv and test.tsv beside it.
std::string config_for_written_rows(const Config& config);

}  // namespace din
