#include "models/objectives.h"

#include "layers/loss.h"
#include "layers/task_losses.h"

namespace din {

namespace {

/// ESMM (Ma et al., SIGIR 2018) trains the product of a task's probability and that of the task which it is given.
Value trained_logit(const Tasks& tasks, const Values& outputs, Index task) {
  const Index given = tasks[task].given;
  return given < 0 ? outputs[task] : product_logit(trained_logit(tasks, outputs, given), outputs[task]);
}

}  // namespace

void add_task_objectives(Graph& graph, const Tasks& tasks, bool rows_have_weights) {
  const Values outputs = graph.outputs(GraphOutput::kPrediction);
  for (Index index = 0; index < std::ssize(tasks); ++index) {
    const Task& task = tasks[index];
    const auto input = [&](const char* name, GraphInput::Source source) {
      return graph.input(task.scope() + name, Axis::rows(), 1, source, index);
    };
    const Value labels = input("labels", GraphInput::kLabels);
    const Value weights = rows_have_weights || are_named(tasks) ? input("weights", GraphInput::kWeights) : Value{};
    Value loss;
    if (task.predicts_number()) {
      const Value deviation = graph.variable_named(task.scope() + "deviation").value;
      loss = regression_loss(outputs[index], labels, weights, deviation, task.loss == TaskLoss::kHuber);
    } else if (task.loss == TaskLoss::kSoftmax) {
      loss = request_loss(outputs[index], labels, weights, input("requests", GraphInput::kRequests));
    } else {
      loss = click_loss(trained_logit(tasks, outputs, index), labels, weights);
    }
    graph.add_objective({task.name, loss, task.weight, Objective::kTask});
  }
}

void add_shortlist_objectives(Graph& graph, const ShortlistSpec& spec, Value sample, Index negatives,
                              bool has_repeat_clicks) {
  const Values ranker = graph.outputs(GraphOutput::kRankerLogit);
  const Index rows_a_click = ranker.empty() ? 1 : 1 + negatives;
  const Value weights =
      spec.is_beside_tasks ? graph.input("weights of clicks", Axis::rows(), 1, GraphInput::kClickWeights) : Value{};
  // Where nobody comes back to an item, a past one is no rival. An encoder that had to learn that would hold back all
  // items that a user is likely to have had before its window.
  const Value past =
      spec.sequence && !has_repeat_clicks
          ? graph.input("past slots", Axis::rows(), PastSlots::words_for(sample.axis.number), GraphInput::kPastSlots)
          : Value{};
  const SampledItems items{sample, graph.input("corrections", sample.axis, 1, GraphInput::kCorrections),
                           graph.input("own slots", Axis::rows(), 1, GraphInput::kOwnSlots), weights, past};
  const Value loss = catalogue_loss(graph.outputs(GraphOutput::kUserVector)[0],
                                    graph.outputs(GraphOutput::kItemVector)[0], items, spec.temperature, rows_a_click);
  if (spec.is_beside_tasks) return graph.add_objective({"shortlist", loss, 1 / spec.ranker_weight, Objective::kHelper});
  graph.add_objective({"", loss, 1, Objective::kTask});
  if (ranker.empty()) return;

  // The negatives are drawn by the shortlist's own softmax, so their sampling correction cancels its logit. The ranker
  // learns what that logit lacks.
  const Value of_ranker = request_loss(ranker[0], graph.input("labels", Axis::rows(), 1, GraphInput::kLabels), {},
                                       graph.input("requests", Axis::rows(), 1, GraphInput::kRequests));
  graph.add_objective(
      {"ranker", of_ranker, spec.ranker_weight * static_cast<double>(rows_a_click), Objective::kHelper});
}

}  // namespace din
