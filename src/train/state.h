// The state/ folder: what a later run needs to continue from model/. optimizer.safetensors holds the moments and, in
// its metadata, the folder's version, the step, the rows learned, and the checksums of the model and of ids/TABLE.tsv,
// the ledgers.
#pragma once

#include <string>
#include <vector>

#include "train/warm_start.h"

namespace din {

/// How much a model has learned from, over all the runs that it goes on from.
struct Experience {
  Index earlier_steps = 0;  // of those before this one
  Index rows = 0;           // each counted once
  Index own_rows = 0;       // of the last run
  std::string first_rows;   // A checksum of that run's first rows shows whether another starts with the same.
};

class StateDraft {
 public:
  /// `ledgers` are by table; see Admission.
  StateDraft(Path folder, const Config& config, const std::vector<std::string>& ledgers, const Experience& experience);

  /// `steps` counts those of earlier runs too.
  void write(const std::vector<TensorSource>& tensors, Index steps, const std::string& model_checksum);
  Path path() const { return folder_ / kStateFile; }

 private:
  Path folder_;
  Metadata metadata_;
};

/// The run that `train.warm_start` names.
struct EarlierRun {
  /// Gives `config` the input rules of the earlier model. Throws InputError if its files are missing or damaged, or if
  /// `config` describes another model.
  explicit EarlierRun(Config& config);

  Index steps() const;
  Index rows() const;
  /// Returns how many of them are also among the `own_rows` of a run that begins with `first_rows`.
  Index shared_rows(const std::string& first_rows, Index own_rows) const;
  std::string ledger(const TableSpec& table) const;

  SafetensorsFile state;
  SavedModel model;
  WarmStart warm_start;
};

}  // namespace din
