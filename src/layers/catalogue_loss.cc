#include "layers/catalogue_loss.h"

namespace din {
namespace {

CatalogueSoftmax softmax_of(const CatalogueLossOp& op, Pass& pass) {
  const Output shares{pass.write(op.shares).data, pass.rows(op.users) / op.rows_a_click,
                      CatalogueSoftmax::pitch_for(op.sample.vectors.axis.number)};
  return {op.scale, op.rows_a_click, pass.read(op.users), pass.read(op.targets), pass.read(op.sample.vectors), shares};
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
  return graph.add(CatalogueLossOp{static_cast<float>(1 / temperature), rows_a_click, users, targets, sample, shares,
                                   graph.value(Axis::fixed(1), 1)});
}

void CatalogueLossOp::forward(Pass& pass) const {
  const CatalogueSoftmax softmax = softmax_of(*this, pass);
  pass.launch(
      CatalogueLossForward{softmax, pass.read(sample.corrections), pass.read(sample.own_slots), pass.write(loss)},
      {softmax.shares.rows, nullptr, softmax.items.size()});
}

void CatalogueLossOp::backward(Pass& pass) const {
  const CatalogueSoftmax softmax = softmax_of(*this, pass);
  pass.launch(CatalogueLossBackward{softmax, pass.read_gradient(loss), pass.write_gradient(users),
                                    pass.write_gradient(targets), pass.write_gradient(sample.vectors)},
              {softmax.shares.rows, nullptr, 2 * softmax.items.size()});
}

}  // namespace din
