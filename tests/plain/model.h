#pragma once

#include "config/config.h"
#include "io/safetensors.h"
#include "plain/plain.h"

namespace din::plain {

Tensors tensors_of(const std::vector<HostTensor>& saved);

struct Outcome {
  Mat logits;
  double loss;
};

/// A whole model on all the rows of `data`, as one batch. The loss includes the auxiliary one, where the
/// rows have negatives.
Outcome run_model(const Config& config, const Tensors& tensors, const Dataset& data, bool training);

}  // namespace din::plain
