#pragma once

#include <cstddef>

#include "core/link.h"

namespace din {

/// Carries bytes between the hosts' memory of a job's processes. One thread uses it at a time. Failures throw RunError.
class Wire {
 public:
  virtual ~Wire() = default;

  /// None of the transfers is empty, or this rank's own. Their memory is the wire's until finish() returns.
  virtual void start(const Transfers& transfers) = 0;
  virtual void finish() = 0;
  /// Ends a job in good order. All ranks call it.
  virtual void close() {}

  int rank = 0;
  int ranks = 1;
};

}  // namespace din

/// The MPI module's one function. Returns a new wire, or null with the reason in `error`. Throws nothing.
extern "C" __attribute__((visibility("default"))) din::Wire* din_open_mpi_v1(char* error,
                                                                             std::size_t error_size) noexcept;
