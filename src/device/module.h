// The one door into a back end that is loaded on demand.
#pragma once

#include <cstddef>

#include "core/backend.h"

/// The name carries the version of the Backend interface and of the kernels' argument structs: raise it with either.
#define DIN_MODULE_ENTRY din_open_backend_v15

/// Returns a new back end on the host's `local_rank`-th GPU, or on the only one that the process sees; or null with the
/// reason in `error`. Throws nothing.
extern "C" __attribute__((visibility("default"))) din::Backend* DIN_MODULE_ENTRY(int local_rank, char* error,
                                                                                 std::size_t error_size) noexcept;
