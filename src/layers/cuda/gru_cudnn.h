// The plain GRU on cuDNN: an opt-in kernel, and the yardstick for din's own.
//
// cuDNN takes the histories' lengths from the host. So both directions run between a step's graphs, and the forward
// one waits for the device. Its buffers are its own, outside the arena, and last from one direction to the other.
#pragma once

#include "core/cuda/stream.h"
#include "layers/gru.h"

namespace din::cuda {

/// Throws RunError if cuDNN cannot be loaded.
void gru_forward_on_cudnn(const GruForward& args, Stream& stream);
void gru_backward_on_cudnn(const GruBackward& args, Stream& stream);

}  // namespace din::cuda
