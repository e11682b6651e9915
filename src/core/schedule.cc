#include "core/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace din {

UpdateRule OptimizerSpec::rule() const {
  return {type,
          static_cast<float>(lr),
          static_cast<float>(1 - beta1),
          static_cast<float>(1 - beta2),
          static_cast<float>(epsilon),
          static_cast<float>(weight_decay)};
}

double Schedule::decay(Index step, Index epoch) const {
  const ScheduleSpec& schedule = spec_.schedule;
  switch (schedule.type) {
    case ScheduleType::kEpoch:
      return std::max(schedule.floor, std::pow(schedule.factor, epoch - 1));
    case ScheduleType::kPlateau:
      return std::max(schedule.floor, std::pow(schedule.factor, plateaus_));
    case ScheduleType::kCosine: {
      const auto done = static_cast<double>(std::max<Index>(step - 1 - schedule.warmup_steps, 0));
      const auto span = static_cast<double>(std::max<Index>(total_steps_ - schedule.warmup_steps, 1));
      return std::lerp(schedule.floor, 1.0, (1 + std::cos(std::numbers::pi * done / span)) / 2);
    }
    case ScheduleType::kConstant:
      break;
  }
  return 1;
}

Rates Schedule::at(Index step, Index epoch) const {
  const Index warmup = spec_.schedule.warmup_steps;
  const double warmth = step < warmup ? static_cast<double>(step) / static_cast<double>(warmup) : 1;
  const auto correction = [&](double beta) {
    return static_cast<float>(1 / (1 - std::pow(beta, earlier_steps_ + step)));
  };
  return {static_cast<float>(warmth * decay(step, epoch)), correction(spec_.beta1), correction(spec_.beta2),
          static_cast<float>((1 - spec_.average) / (1 - std::pow(spec_.average, step)))};
}

void Schedule::note_validation(bool gained) {
  validations_without_gain_ = gained ? 0 : validations_without_gain_ + 1;
  if (validations_without_gain_ >= spec_.schedule.patience) {
    ++plateaus_;
    validations_without_gain_ = 0;
  }
}

}  // namespace din
