#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "device/device.h"
#include "plain/model.h"
#include "support/files.h"
#include "train/report.h"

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
  Trained train(Device& device, const Settings& settings = {}) const;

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

/// Every model, activation and way of arranging the inputs occurs in one.
std::vector<ModelCase> model_cases();

/// All the values' bytes.
std::string bytes_of(const std::vector<HostTensor>& weights);

}  // namespace din::test
