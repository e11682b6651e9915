// The models, as graph builders. They see embeddings, and nothing of ids, tables, files or devices.
#pragma once

#include <string>
#include <vector>

#include "layers/attention.h"
#include "layers/mlp.h"

namespace din {

enum class ModelType { kDnn, kDin };

struct ModelSpec {
  ModelType type = ModelType::kDin;
  AttentionSpec attention;
  MlpSpec head;
};

struct EmbeddedHistory {
  std::string name;
  Value target;  // [B, E]
  Value events;  // [N, E]
};

struct Embedded {
  std::vector<Value> features;  // each [B, W]
  std::vector<EmbeddedHistory> histories;
};

/// Returns one logit a row, [B, 1].
Value build_model(const Scope& model, const ModelSpec& spec, const Embedded& batch);

}  // namespace din
