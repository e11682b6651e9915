// cuDNN, loaded on first use: it is large, and few runs want it.
#pragma once

#include <cudnn.h>
#include <dlfcn.h>

#include <string>

#include "core/errors.h"

#ifndef DIN_CUDNN_LIBRARY
#define DIN_CUDNN_LIBRARY "libcudnn.so." + std::to_string(CUDNN_MAJOR)
#endif

/// The function of that name, with its declared type.
#define DIN_CUDNN(name) reinterpret_cast<decltype(&(name))>(::din::cuda::cudnn_symbol(#name))
/// Calls it, and throws RunError if it fails.
#define DIN_CUDNN_CALL(name, ...) ::din::cuda::check(DIN_CUDNN(name)(__VA_ARGS__), #name)

namespace din::cuda {

inline void* cudnn_symbol(const char* name) {
  static void* const kLibrary = dlopen(std::string(DIN_CUDNN_LIBRARY).c_str(), RTLD_NOW);
  void* symbol = kLibrary != nullptr ? dlsym(kLibrary, name) : nullptr;
  if (symbol != nullptr) return symbol;
  throw RunError(std::string("train.cudnn: cannot load ") + name + " from " + DIN_CUDNN_LIBRARY +
                 ".\n  Install cuDNN, or leave train.cudnn out to use din's own kernel.");
}

inline void check(cudnnStatus_t status, const char* function) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw RunError(std::string("cuDNN failed in ") + function + ": " + DIN_CUDNN(cudnnGetErrorString)(status));
}

}  // namespace din::cuda
