#include "models/model.h"

#include <algorithm>

#include "layers/combine.h"
#include "layers/cosine.h"
#include "layers/dense.h"
#include "layers/places.h"

namespace din {

namespace {

Value keys_of(const Scope& scope, const EmbeddedHistory& history) {
  Value keys = history.events;
  if (history.context)
    keys = keys + dense(history.context, dense_weights(scope / "context", history.context.width, keys.width, false));
  if (history.learns_positions)
    keys = keys + embed_places(scope / "positions", history.places, history.max_length, keys.width);
  return keys;
}

/// Returns the features, and what the encoder makes of each history. `context` gets the columns that no item changes.
Value join_inputs(const Scope& model, const ModelSpec& spec, const Embedded& batch, BlockContext& context) {
  Values parts = batch.features;
  std::vector<bool> is_of_user = batch.is_of_user;
  for (const EmbeddedHistory& history : spec.of_ranker(batch.histories)) {
    const Scope scope = model / "histories" / history.name;
    for (const Value& part : spec.encoder.encode(scope, history, keys_of(scope, history))) {
      const auto spreads_it = [&](const Node& node) { return node.as<SpreadOp>() && node.results[0].id == part.id; };
      is_of_user.insert(is_of_user.end(), part.width, std::ranges::any_of(model.graph().nodes(), spreads_it));
      parts.push_back(part);
    }
  }
  const Value joined = concat(parts);
  require_shapes(joined.width == std::ssize(is_of_user), "join_inputs", "needs an owner for each column", parts);
  context.user_columns = widest_ranges(is_of_user);
  return joined;
}

/// Returns the input of each task's head. A block mixes the columns, so `context` has none of the user's after it.
Values run_blocks(const Scope& model, const std::vector<ModelBlock>& blocks, Value x, BlockContext& context) {
  for (const ModelBlock& block : blocks) {
    if (!block.shared) continue;
    x = block.shared(model, x, context);
    context.user_columns = {};
  }
  Values inputs(context.tasks.size(), x);
  for (const ModelBlock& block : blocks) {
    if (!block.by_task) continue;
    inputs = block.by_task(model, x, context);
    context.user_columns = {};
  }
  return inputs;
}

/// A head learns a number in deviations from its mean, so that no task's unit decides its share of the gradient.
/// Statistics: `mean` and `deviation` [1], of the training rows' transformed labels.
Value from_standard_units(const Scope& scope, Value output) {
  return dense(output, {scope.statistic("deviation", 1, 1), scope.statistic("mean", 1, 0)});
}

Value add_shortlist(const Scope& scope, const ShortlistSpec& spec, const Embedded& batch) {
  const Value users =
      user_vector(scope, spec, std::span(batch.histories).subspan(spec.first_history), batch.user_features);
  const Value items = item_vector(scope, batch.histories[spec.first_history].target, batch.item_features);
  scope.graph().add_output({"", users, GraphOutput::kUserVector});
  scope.graph().add_output({"", items, GraphOutput::kItemVector});
  return cosine_logit(users, items, spec.temperature);
}

}  // namespace

void build_model(const Scope& model, const ModelSpec& spec, const Tasks& tasks, const Embedded& batch) {
  const Value of_shortlist = spec.shortlist ? add_shortlist(model / "shortlist", *spec.shortlist, batch) : Value{};
  if (!spec.has_ranker()) return model.graph().add_output({"", of_shortlist, GraphOutput::kPrediction});
  BlockContext context{tasks, spec.head, batch.seeds};
  const Values inputs = run_blocks(model, spec.blocks, join_inputs(model, spec, batch, context), context);
  for (Index index = 0; index < std::ssize(tasks); ++index) {
    const Scope scope = scope_of(model, tasks[index]);
    Value output = mlp(scope / "head", inputs[index], spec.head, batch.seeds, context.user_columns);
    if (tasks[index].predicts_number()) output = from_standard_units(scope, output);
    for (const auto& [residual, task] : batch.residuals) {
      if (task == index) output = output + residual;
    }
    if (spec.corrects_shortlist()) {
      model.graph().add_output({"", output, GraphOutput::kRankerLogit});
      output = output + of_shortlist;
    }
    model.graph().add_output({tasks[index].name, output, GraphOutput::kPrediction});
  }
}

}  // namespace din
