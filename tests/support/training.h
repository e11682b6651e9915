#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "device/device.h"
#include "plain/model.h"
#include "support/files.h"
#include "train/job.h"

namespace din::test {

/// Each as for --set.
using Settings = std::vector<std::string>;

Settings operator+(Settings first, const Settings& second);

/// A narrow DIN with wide start values, so that attention is not uniform, on files of a scratch folder.
/// Training is one unshuffled epoch over `train.tsv`, in batches of 24.
class TinyProject {
 public:
  /// `train.tsv` gets so many rows: some with no history, some with one longer than the cut, some with empty ids.
  explicit TinyProject(Index rows = 100);

  const Scratch& folder() const { return folder_; }
  Config config(const Settings& settings = {}) const;

  struct Trained {
    std::vector<HostTensor> weights;
    Report report;
  };
  /// Leaves model/ and state/ in the folder `run`.
  Trained train(Device& device, const Settings& settings = {}, const std::string& run = "run") const;

 private:
  Scratch folder_;
};

struct ModelCase {
  std::string name;
  Settings settings;

  friend void PrintTo(const ModelCase& given, std::ostream* out) { *out << given.name; }
};

/// Makes the tiny project's model DIEN.
Settings tiny_dien(bool with_negative_columns);

/// Makes it read `train.jsonl`, with every kind of list and number, and weights.
Settings tiny_lists_and_numbers();

/// With those rows: makes its features three uses of `forest.json`.
Settings tiny_forests();

/// Does as tiny_lists_and_numbers(), and adds a task of every kind. Some of their labels are null. Their
/// weights make the total loss about as large as one click's, for which the tests' tolerances are made.
Settings tiny_tasks();

/// Returns whether that tensor is the last bias of the task `order`. A softmax ignores it, so its gradient is rounding
/// noise.
inline bool is_shift_of_softmax_task(const Config& config, const std::string& tensor) {
  return tensor == "tasks.order.head.layers." + std::to_string(config.model.head.widths.size()) + ".bias";
}

/// Every model, activation and way of arranging the inputs occurs in one.
std::vector<ModelCase> model_cases();

/// Returns the predictions for `job`'s training rows, from the model saved in `run`.
std::vector<float> score_saved(const Job& job, const Path& run, Index batch_size = 1000);

/// One SGD step on one batch must move each weight as the twin's finite differences say.
void expect_twins_gradients(Device& device, const Settings& given);
/// `got` is for `job`'s training rows.
void expect_twins_predictions(const Job& job, const std::vector<HostTensor>& tensors, const std::vector<float>& got);

}  // namespace din::test
