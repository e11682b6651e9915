#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/tensor.h"
#include "metrics/metrics.h"

namespace din {

/// What a run measured: the content of metrics.json.
struct Report {
  struct Epoch {
    Index epoch = 0;
    double loss = 0;
    double auxiliary_loss = 0;
    double lr = 0;       // at its last step
    double seconds = 0;  // of training alone
    std::optional<Metrics> valid;
  };
  struct Validation {
    Index epoch = 0;
    Index step = 0;
    Metrics valid;
  };

  std::string device;
  Index steps = 0;
  std::optional<double> samples_per_second;
  Index best_epoch = 0;
  Index best_step = 0;
  bool stopped_early = false;
  std::optional<Metrics> valid;  // both of the model that was kept
  std::optional<Metrics> test;
  std::vector<Epoch> epochs;
  std::vector<Validation> validations;
};

std::string to_json(const Report& report);

/// One line, for people.
std::string describe(const Metrics& metrics);

}  // namespace din
