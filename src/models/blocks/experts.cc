// Gated experts. Each task mixes the outputs of some MLPs, by a softmax over a linear map of the input. With shared
// experts alone this is MMoE (Ma et al., KDD 2018), and with experts of each task's own it is one level of PLE (Tang et
// al., RecSys 2020). A task with one expert in all has no gate.
//
// Parameters: `experts.I` for the shared ones and, in each task's scope, `own_experts.I` and `gate`, whose outputs are
// for the shared experts first.
#include "io/section.h"
#include "layers/combine.h"
#include "layers/dense.h"
#include "layers/mixture.h"
#include "models/block.h"

namespace din {

namespace {

struct ExpertsSpec {
  Index shared = 2;
  Index own = 0;
  std::vector<Index> widths{128};
};

Values gated_experts(const Scope& model, Value x, const ExpertsSpec& spec, const BlockContext& context) {
  const MlpSpec layers{spec.widths, context.head.activation, context.head.dropout};
  const auto add_experts = [&](const Scope& scope, Index count, Values experts) {
    for (Index expert = 0; expert < count; ++expert)
      experts.push_back(hidden_layers(scope / expert, x, layers, context.seeds, context.user_columns));
    return experts;
  };
  Values shared = add_experts(model / "experts", spec.shared, {});
  if (spec.own == 0) shared = {concat(shared)};  // All tasks then read one copy.

  const Index count = spec.shared + spec.own;
  Values mixtures;
  for (const Task& task : context.tasks) {
    const Scope scope = scope_of(model, task);
    const Value experts = concat(add_experts(scope / "own_experts", spec.own, shared));
    mixtures.push_back(count == 1 ? experts
                                  : mix(experts, row_softmax(dense(x, dense_weights(scope / "gate", x.width, count)))));
  }
  return mixtures;
}

}  // namespace

ModelBlock read_experts_block(const Section& keys) {
  ExpertsSpec spec;
  spec.shared = keys.integer("shared", spec.shared, {0, 64});
  spec.own = keys.integer("own", spec.own, {0, 64});
  spec.widths = keys.integers("widths", spec.widths, {1, 65536});
  if (spec.shared + spec.own == 0)
    keys.refuse("shared", "and \"own\" are both 0, so there is no expert.\n  Raise one of them.");
  if (spec.widths.empty())
    keys.refuse("widths", "is empty, and an expert needs a layer.\n  Give its widths, such as [128].");
  return {.by_task = [spec](const Scope& model, Value x, const BlockContext& context) {
    return gated_experts(model, x, spec, context);
  }};
}

}  // namespace din
