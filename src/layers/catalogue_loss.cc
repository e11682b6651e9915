#include "layers/catalogue_loss.h"

#include <fmt/core.h>

namespace din {
namespace {

Input weights_of(const CatalogueLossOp& op, Pass& pass) {
  return op.sample.weights ? pass.read(op.sample.weights) : Input{};
}

PastSlots past_slots_of(const CatalogueLossOp& op, Pass& pass) {
  const Input words = pass.read(op.sample.past_slots);
  return {{reinterpret_cast<const std::uint32_t*>(words.data), words.rows, words.width}};
}

CatalogueSoftmax softmax_of(const CatalogueLossOp& op, Pass& pass) {
  const Output shares{pass.write(op.shares).data, pass.rows(op.users) / op.rows_a_click,
                      CatalogueSoftmax::pitch_for(op.sample.vectors.axis.number)};
  return {op.scale,
          op.rows_a_click,
          pass.read(op.users),
          pass.read(op.targets),
          pass.read(op.sample.vectors),
          weights_of(op, pass),
          shares};
}

FusedCatalogueSoftmax fused_softmax_of(const CatalogueLossOp& op, Pass& pass) {
  return {op.scale,
          op.rows_a_click,
          pass.read(op.users),
          pass.read(op.targets),
          pass.read(op.sample.vectors),
          pass.read(op.sample.corrections),
          pass.read(op.sample.own_slots),
          past_slots_of(op, pass),
          weights_of(op, pass),
          {reinterpret_cast<ClickSummary*>(pass.write(op.summaries).data), pass.rows(op.users) / op.rows_a_click, 1}};
}

/// Returns the work of so many products of the clicks with the sample.
Work work_of(const CatalogueLossOp& op, const Pass& pass, Index products) {
  return {pass.rows(op.users) / op.rows_a_click, nullptr, products * op.sample.vectors.axis.number * op.users.width};
}

}  // namespace

Value catalogue_loss(Value users, Value targets, const SampledItems& sample, double temperature, Index rows_a_click) {
  require_shapes(
      users.axis == Axis::rows() && targets.axis == Axis::rows() && sample.vectors.axis.kind == Axis::kFixed &&
          users.width == targets.width && users.width == sample.vectors.width,
      "catalogue_loss", "needs users and targets [B, E], and a sample [S, E]", {users, targets, sample.vectors});
  Graph& graph = *users.graph;
  const Value shares =
      graph.value(Axis::rows(), ceil_div(CatalogueSoftmax::pitch_for(sample.vectors.axis.number), rows_a_click));
  const Value summaries = graph.value(Axis::rows(), sizeof(ClickSummary) / sizeof(float));
  graph.note(
      {fmt::format("the catalogue's softmax (a sample of {}, vectors of {})", sample.vectors.axis.number, users.width),
       true, true});
  return graph.add(CatalogueLossOp{static_cast<float>(1 / temperature), rows_a_click, users, targets, sample, shares,
                                   summaries, graph.value(Axis::fixed(1), 1)});
}

void CatalogueLossOp::forward(Pass& pass) const {
  const Work work = work_of(*this, pass, 1);
  if (pass.precision() != Precision::kFp32)
    return pass.launch(FusedCatalogueForward{fused_softmax_of(*this, pass), pass.write(loss)}, work);
  pass.launch(CatalogueLossForward{softmax_of(*this, pass), pass.read(sample.corrections), pass.read(sample.own_slots),
                                   past_slots_of(*this, pass), pass.write(loss)},
              work);
}

void CatalogueLossOp::backward(Pass& pass) const {
  const Work work = work_of(*this, pass, 2);
  const Input dloss = pass.read_gradient(loss);
  const Gradient dusers = pass.write_gradient(users);
  const Gradient dtargets = pass.write_gradient(targets);
  const Gradient ditems = pass.write_gradient(sample.vectors);
  if (pass.precision() != Precision::kFp32)
    return pass.launch(FusedCatalogueBackward{fused_softmax_of(*this, pass), dloss, dusers, dtargets, ditems}, work);
  pass.launch(CatalogueLossBackward{softmax_of(*this, pass), dloss, dusers, dtargets, ditems}, work);
}

}  // namespace din
