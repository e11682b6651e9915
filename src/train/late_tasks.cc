#include "train/late_tasks.h"

#include <cmath>

namespace din {

std::map<Index, double> logit_shifts_of_late_tasks(const Splits& splits, const Dataset& held_out,
                                                   std::span<const float> predictions) {
  constexpr Index kFewestRows = 2000;
  constexpr int kHalvings = 40;
  std::map<Index, double> shifts;
  for (const auto& [task, rate, open_rows] : splits.late_tasks) {
    const Index count = std::min({std::max(kFewestRows, open_rows / 10), open_rows, held_out.rows()});
    std::array<double, 2> bounds{-8, 8};
    for (int halving = 0; halving < kHalvings; ++halving) {
      const double shift = shifts[task] = (bounds[0] + bounds[1]) / 2;
      double total = 0;
      for (Index row = held_out.rows() - count; row < held_out.rows(); ++row)
        total += 1 / (1 + std::exp(-predictions[row * held_out.task_count + task] - shift));
      bounds[total > rate * static_cast<double>(count) ? 1 : 0] = shift;
    }
  }
  return shifts;
}

}  // namespace din
