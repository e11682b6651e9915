
#pragma once

#include <cudnn.h>

#include <string>

#include "core/cuda/vendor.h"

#ifndef DIN_CUDNN_LIBRARY
#define DIN_CUDNN_LIBRARY "libcudnn.so." + std::to_string(CUDNN_MAJOR)
#endif

#define DIN_CUDNN(name) \
  DIN_VENDOR_FUNCTION(DIN_CUDNN_LIBRARY, name, "Install cuDNN, or leave train.cudnn out to use din's own kernel.")
/// Calls it, and throws RunError if it fails.
#define DIN_CUDNN_CALL(name, ...) ::din::cuda::check(DIN_CUDNN(name)(__VA_ARGS__), #name)

namespace din::cuda {

inline void check(cudnnStatus_t status, const char* function) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw RunError(std::string("cuDNN failed in ") + function + ": " + DIN_CUDNN(cudnnGetErrorString)(status));
}

}  // namespace din::cuda
