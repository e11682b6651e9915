#pragma once

#include <nlohmann/json.hpp>

#include "config/config.h"
#include "plain/plain.h"
#include "support/tensors.h"

namespace din::plain {

/// Returns a key of the resolved config's model, as an encoder has read it.
template <class T>
T model_key(const Config& config, const char* key, const T& otherwise) {
  return nlohmann::json::parse(config.resolved).at("model").value(key, otherwise);
}

Tensors tensors_of(const std::vector<test::HostTensor>& saved);

struct Outcome {
  Mat predictions;  // [rows, tasks]
  double loss;
};

/// A whole model on all the rows of `data`, as one batch. The loss includes the auxiliary one, where the
/// rows have negatives.
Outcome run_model(const Config& config, const Tensors& tensors, const Dataset& data, const RowMaps& maps,
                  bool training);

}  // namespace din::plain
