#pragma once

#include <vector>

#include "core/graph.h"
#include "layers/tile_mlp.h"

namespace din {

/// DIEN's auxiliary loss: each state must tell its history's next event from a negative.
///
///   loss = mean of softplus(-mlp([state[t - 1], event[t]])) + softplus(mlp([state[t - 1], negative[t]]))
///
///   states             [N, H]
///   events, negatives  [N, E]
///   result             [1, 1]
///
/// The mean is over the batch's events but the first of each history; with none, the loss is 0.
/// Parameters: `layers.I.weight` and `layers.I.bias`, with sigmoids between the layers.
/// Only training has a use for it, so one kernel computes the loss and its gradients while a tile is in cache, and
/// saves nothing. The result is therefore there only after the backward pass.
Value auxiliary_loss(const Scope& scope, Value states, Value events, Value negatives, const std::vector<Index>& widths);

struct AuxiliaryLossOp {
  static constexpr std::string_view kKind = "auxiliary_loss";
  Value states;
  Value events;
  Value negatives;
  TileMlpWeights mlp;
  Value loss;

  Values inputs() const { return mlp.with({states, events, negatives}); }
  Values results() const { return {loss}; }
  void forward(Pass& /*pass*/) const {}
  void backward(Pass& pass) const;
};

/// It adds to the three gradients of its inputs, which hold something already.
struct AuxiliaryLoss {
  Segments lists;
  Input states;
  Input events;
  Input negatives;
  TileMlp mlp;
  Input dloss;
  Output loss;
  Output dstates;
  Output devents;
  Output dnegatives;
  TileMlpGradients dmlp;
};

}  // namespace din
