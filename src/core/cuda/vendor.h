// NVIDIA's libraries that are loaded on first use: they are large, and few runs want them.
#pragma once

#include <dlfcn.h>

#include <string>

#include "core/errors.h"

/// The function of that name, with its declared type. Each place of use looks it up once.
#define DIN_VENDOR_FUNCTION(library, name, advice)                                               \
  [] {                                                                                           \
    static const auto kFunction =                                                                \
        reinterpret_cast<decltype(&(name))>(::din::cuda::vendor_symbol(library, #name, advice)); \
    return kFunction;                                                                            \
  }()

namespace din::cuda {

inline void* vendor_symbol(const std::string& library, const char* name, const char* advice) {
  void* handle = dlopen(library.c_str(), RTLD_NOW);
  void* symbol = handle != nullptr ? dlsym(handle, name) : nullptr;
  if (symbol != nullptr) return symbol;
  throw RunError(std::string("cannot load ") + name + " from " + library + ".\n  " + advice);
}

}  // namespace din::cuda
