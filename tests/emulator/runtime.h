// The emulator's side of the CUDA runtime. runtime.cc implements NVIDIA's own C functions by their documented
// contracts, and as lazily as those allow: nothing runs until somebody waits for it.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>

namespace din::emulator {

using Work = std::function<void()>;

/// Queues one kernel, or adds it to the graph that the stream is capturing.
cudaError_t enqueue_kernel(cudaStream_t stream, Work work);

void run_queued_work(cudaStream_t stream);
int device_in_use();

/// Ends the process with the message. For what would be undefined behaviour on a GPU.
[[noreturn]] void fault(const char* message);

}  // namespace din::emulator
