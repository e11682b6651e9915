// The cross layers of DCNv2 (Wang et al., WWW 2021). Each multiplies the input by a linear map of the layer before, so
// L layers hold products of up to L + 1 inputs:
//
//   x[l + 1] = x[0] * (W x[l] + b) + x[l]
//
// Parameters: `cross.layers.I.weight` [W, W] and `.bias`. With a rank, the weight is the product of
// `cross.layers.I.up.weight` [W, rank] and `.down.weight` [rank, W], and the bias is `.up.bias`.
#include "io/section.h"
#include "layers/combine.h"
#include "layers/dense.h"
#include "models/block.h"

namespace din {

namespace {

struct CrossSpec {
  Index layers = 2;
  std::optional<Index> rank;
};

Value linear_map(const Scope& scope, Value x, std::optional<Index> rank) {
  if (!rank) return dense(x, dense_weights(scope, x.width, x.width));
  const Value narrow = dense(x, dense_weights(scope / "down", x.width, *rank, false));
  return dense(narrow, dense_weights(scope / "up", *rank, x.width));
}

Value cross(const Scope& scope, Value input, const CrossSpec& spec) {
  Value x = input;
  for (Index layer = 0; layer < spec.layers; ++layer)
    x = input * linear_map(scope / "layers" / layer, x, spec.rank) + x;
  return x;
}

}  // namespace

ModelBlock read_cross_block(const Section& keys) {
  CrossSpec spec;
  spec.layers = keys.integer("layers", spec.layers, {1, 16});
  spec.rank = keys.optional_integer("rank", {1, 65536});
  return {
      .shared = [spec](const Scope& model, Value x, const BlockContext&) { return cross(model / "cross", x, spec); }};
}

}  // namespace din
