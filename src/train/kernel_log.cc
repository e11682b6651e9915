#include "train/kernel_log.h"

#include "batch/device_keys.h"
#include "core/log.h"
#include "models/network/kernel_choices.h"

namespace din {

void log_cuda_kernels(const Weights& weights, Precision precision, const DeviceShare& share) {
  Values losses;
  for (const Objective& objective : weights.network().graph().objectives()) losses.push_back(objective.loss);
  log_kernel_choices(weights.network().graph(), losses, precision);
  if (share.has_row_features) log_info("the rows' ids and numbers stay on the GPU");
  if (!share.histories.empty()) log_info("the events of {} of the histories stay on the GPU", share.histories.size());
  if (const std::string obstacle = DeviceKeys::obstacle_to_negatives(weights); !obstacle.empty())
    log_info("the host draws the negatives, because {}", obstacle);
}

}  // namespace din
