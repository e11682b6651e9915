// The models, as graph builders. They see embeddings, and nothing of ids, tables, files or devices.
#pragma once

#include <string>
#include <vector>

#include "layers/attention.h"
#include "layers/mlp.h"

namespace din {

enum class ModelType { kDnn, kDin, kDien };
enum class EvolvingCell { kAugru, kAlibaba, kAgru, kAigru, kGru };

struct ModelSpec {
  ModelType type = ModelType::kDin;
  AttentionSpec attention;
  MlpSpec head;

  double negative_rate = 1;  // the share of all unclicked rows that the training rows have kept

  // DIEN's.
  Index hidden = 36;
  EvolvingCell cell = EvolvingCell::kAugru;
  std::vector<Index> auxiliary{100, 50};
  double auxiliary_weight = 1;
  double negative_exponent = 1;
  bool trains_on_cudnn = false;

  bool has_auxiliary_loss() const { return type == ModelType::kDien && auxiliary_weight > 0; }
};

/// Rows with the same histories form a group, and N counts each group's events once.
struct EmbeddedHistory {
  std::string name;
  Value target;     // [B, E]
  Value events;     // [N, E]
  Value context;    // [N, W]: the fields that only past events have, if any
  Value negatives;  // [N, E]; only DIEN has them, and only its auxiliary loss reads them
};

struct Embedded {
  std::vector<Value> features;  // each [B, W]
  std::vector<EmbeddedHistory> histories;
  Value seeds;                   // [B, 1], for dropout
  std::vector<Value> residuals;  // each [B, 1], added to the logit
};

struct ModelOutputs {
  Value logits;                         // [B, 1]
  std::vector<Value> attention;         // [N, 1] for each history, or none
  std::vector<Value> auxiliary_losses;  // [1, 1] for each history, or none
};

ModelOutputs build_model(const Scope& model, const ModelSpec& spec, const Embedded& batch);

}  // namespace din
