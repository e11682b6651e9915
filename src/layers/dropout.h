#pragma once

#include <cstdint>

#include "core/chance.h"
#include "core/graph.h"

namespace din {

/// In training, sets each cell of `x` [R, W] to zero with probability `rate`, and divides the others by 1 - rate.
/// `seeds` [R, 1] holds 32 random bits a row, in place of a float. They and the number of earlier dropouts in the
/// graph alone decide a row's mask, so the backward pass draws it again. At rate 0 the result is `x` itself.
Value dropout(Value x, Value seeds, double rate);

struct DropoutOp {
  static constexpr std::string_view kKind = "dropout";
  double rate;
  std::uint32_t layer;
  Value x;
  Value seeds;
  Value y;

  Values inputs() const { return {x, seeds}; }
  Values results() const { return {y}; }
  void forward(Pass& pass) const;
  void backward(Pass& pass) const;
};

struct DropoutMask {
  const std::uint32_t* seeds;
  std::uint32_t layer;
  std::uint32_t threshold;
  float scale;

  DIN_HOST_DEVICE std::uint32_t seed_of(Index row) const { return draw_bits(seeds[row], layer); }
  DIN_HOST_DEVICE float factor(std::uint32_t seed, Index column) const {
    return draw_bits(seed, static_cast<std::uint32_t>(column)) < threshold ? 0.0F : scale;
  }
};

/// Returns the mask of an operation of that pass, which in scoring keeps every cell.
DropoutMask dropout_mask(Pass& pass, Value seeds, std::uint32_t layer, double rate);

/// Both directions: the gradient passes the same mask.
struct ApplyMask : DropoutMask {
  Input x;
  Gradient y;
};

}  // namespace din
