// The keys under `model`.
#pragma once

#include "data/rows/schema.h"
#include "io/section.h"
#include "models/model.h"

namespace din {

std::string read_model_type(const Section& model);
/// It also marks the features that a shortlist reads.
ModelSpec read_model(const Section& model, const Section& train, Schema& schema);

}  // namespace din
