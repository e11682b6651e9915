#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/schedule.h"
#include "data/splits.h"
#include "models/model.h"
#include "tables/tables.h"

namespace din {

enum class Monitor { kAuc, kGauc, kLogloss };

struct TrainSpec {
  Index epochs = 3;
  Index batch_size = 128;
  bool shuffle = true;
  std::uint64_t seed = 1;
  std::optional<Index> steps;
  std::optional<Index> eval_steps;
  std::optional<Index> patience;
  Monitor monitor = Monitor::kAuc;
  bool recompute = false;
};

struct Config {
  std::string file;  // as messages name it
  DataSpec data;
  std::vector<TableSpec> tables;  // those in use, by name
  Schema schema;
  ModelSpec model;
  OptimizerSpec optimizer;
  TrainSpec train;
  std::string resolved;  // as JSON: every default filled in, every unused key left out
};

/// What a command line says about the config.
struct ConfigOptions {
  std::string file;               // a path, or else the name of a shipped config
  std::string data_dir;           // overrides data.dir
  std::vector<std::string> sets;  // KEY.PATH=VALUE
};

/// Throws InputError, naming the file and the line or key. Logs a warning for each key that has no effect.
Config load_config(const ConfigOptions& options);

/// The JSON of a synthetic `config`, changed to read the same rows from train.tsv, valid.tsv and test.tsv beside it.
std::string config_for_written_rows(const Config& config);

}  // namespace din
