#pragma once

#include "core/graph.h"
#include "core/pass.h"

namespace din {

/// A sample of S items that all clicks of a batch share. A *slot* is an item's place in it, as a float, or -1.
struct SampledItems {
  Value vectors;      // [S, E], of unit length
  Value corrections;  // [S, 1]: minus the logarithm of each item's chance to be in the sample
  Value own_slots;    // [B, 1], of the rows' targets
  Value weights;      // [B, 1], of the rows, 0 or more. It may be absent.
  Value past_slots;   // [B, words_for(S)], as in PastSlots. It may be absent.
};

/// For each row, a bit for each slot whose item its user has had before. The words lie in the room of floats.
struct PastSlots : Matrix<const std::uint32_t> {
  static constexpr Index words_for(Index slots) { return ceil_div(slots, 32); }

  DIN_HOST_DEVICE bool has(Index own_row, Index slot) const {
    return data != nullptr && (row(own_row)[slot / 32] >> slot % 32 & 1U) != 0;
  }
};

/// A sampled softmax: the mean over the clicks of the target's weighted cross-entropy among its rivals, as [1, 1].
///
///   loss = log(exp(u . t / T) + sum over rivals i of exp(u . vectors[i] / T + corrections[i])) - u . t / T
///
/// `users` and `targets` are [B, E], of unit length. The first of every `rows_a_click` rows is a click, and the others
/// are ignored. A click's rivals are all of the sample but its own slot and any past ones. If the sample is the whole
/// catalogue, this is the exact softmax. The backward pass reads all three matrices of vectors.
Value catalogue_loss(Value users, Value targets, const SampledItems& sample, double temperature, Index rows_a_click);

struct CatalogueLossOp {
  static constexpr std::string_view kKind = "catalogue_loss";
  float scale;
  Index rows_a_click;
  Value users;
  Value targets;
  SampledItems sample;
  Value shares;     // room for CatalogueSoftmax::shares
  Value summaries;  // or for FusedCatalogueSoftmax::summaries
  Value loss;

  Values inputs() const {
    return {users, targets, sample.vectors, sample.corrections, sample.own_slots, sample.weights, sample.past_slots};
  }
  Values results() const { return {loss}; }
  void forward(Pass& pass) const;
  void backward(Pass& pass) const;
};

/// What both directions read in float32. There are C clicks.
struct CatalogueSoftmax {
  float scale;
  Index rows_a_click;
  Input users;
  Input targets;
  Input items;
  Input weights;  // It has no data if the rows have none.
  /// [C, pitch_for(S)]: each rival's share of the softmax, then the target's share less 1, and then the click's loss,
  /// all times its weight. The CPU has rows only for the clicks with a weight.
  Output shares;

  /// The rows do not lie a power of two apart, where they would compete for the same lines of a cache.
  static constexpr Index pitch_for(Index items) { return round_up(items + 2, 32) + 16; }

  DIN_HOST_DEVICE const float* user_of(Index click) const { return users.row(click * rows_a_click); }
  DIN_HOST_DEVICE const float* target_of(Index click) const { return targets.row(click * rows_a_click); }
  DIN_HOST_DEVICE float weight_of(Index click) const {
    return weights.data != nullptr ? weights.data[click * rows_a_click] : 1;
  }
  DIN_HOST_DEVICE float& own_share(Index click) const { return shares.row(click)[items.rows]; }
  DIN_HOST_DEVICE float& loss_of(Index click) const { return shares.row(click)[items.rows + 1]; }
};

struct CatalogueLossForward : CatalogueSoftmax {
  Input corrections;
  Input own_slots;
  PastSlots past_slots;

  Output loss;

  static constexpr float kStruckOut = -1e6F;  // a cosine far below all others

  /// Gives the target's own slot that cosine.
  DIN_HOST_DEVICE void strike_out(Index click, float* cosines) const {
    const float slot = own_slots.data[click * rows_a_click];
    if (slot >= 0) cosines[static_cast<Index>(slot)] = kStruckOut;
  }
};

struct CatalogueLossBackward : CatalogueSoftmax {
  Input dloss;
  Gradient dusers;
  Gradient dtargets;
  Gradient ditems;

  DIN_HOST_DEVICE float factor() const { return dloss.data[0] * scale / static_cast<float>(shares.rows); }
};

/// What the backward pass needs to compute a click's shares of the softmax again.
struct ClickSummary {
  float log_total;  // of the exponentials of all its logits, over its weight
  float own_share;  // less 1. This and the loss are times the weight.
  float loss;
};

/// What both directions read in a GPU's lower precisions, where no logit is ever stored. The CPU has no such kernels.
struct FusedCatalogueSoftmax {
  float scale;
  Index rows_a_click;
  Input users;
  Input targets;
  Input items;
  Input corrections;
  Input own_slots;
  PastSlots past_slots;
  Input weights;
  Matrix<ClickSummary> summaries;  // [C, 1]

  DIN_HOST_DEVICE float weight_of(Index click) const {
    return weights.data != nullptr ? weights.data[click * rows_a_click] : 1;
  }
  DIN_HOST_DEVICE Index clicks() const { return summaries.rows; }
};

struct FusedCatalogueForward : FusedCatalogueSoftmax {
  Output loss;
};

struct FusedCatalogueBackward : FusedCatalogueSoftmax {
  Input dloss;
  Gradient dusers;
  Gradient dtargets;
  Gradient ditems;

  DIN_HOST_DEVICE float factor() const { return dloss.data[0] * scale / static_cast<float>(clicks()); }
};

}  // namespace din
