#include "export/onnx/export.h"

#include "core/log.h"
#include "device/device.h"
#include "export/onnx/lowering.h"
#include "score/scorer.h"

namespace din {

namespace {

/// Returns a task's score [B, 1], as metrics/predictions.h defines it. `outputs` are those of all tasks.
OnnxGraph::Name task_score(OnnxGraph& g, const Tasks& tasks, const OnnxGraph::Names& outputs, Index index) {
  const Task& task = tasks[index];
  if (task.takes_log)
    return g.op("Sub",
                {g.op("Exp", {g.op("Clip", {outputs[index], g.number(0), g.number(kLargestLogarithm)})}), g.number(1)});
  if (task.predicts_number()) return outputs[index];
  OnnxGraph::Name own = g.op("Sigmoid", {g.op("Add", {outputs[index], g.number(task.logit_correction)})});
  return task.given < 0 ? own : g.op("Mul", {task_score(g, tasks, outputs, task.given), own});
}

void add_scores(OnnxGraph& g, const Tasks& tasks, const BlendWeights& blend, const OnnxGraph::Names& outputs) {
  OnnxGraph::Names scores;
  OnnxGraph::Names terms;
  for (Index task = 0; task < std::ssize(tasks); ++task) {
    scores.push_back(g.op("Squeeze", {task_score(g, tasks, outputs, task), g.integers({1})}));
    if (blend[task] != 0) terms.push_back(g.op("Mul", {scores.back(), g.number(static_cast<float>(blend[task]))}));
  }
  const std::vector<std::string> names = Scoring(tasks).column_names();
  g.output(names[0], g.op("Sum", terms));
  for (std::size_t column = 1; column < names.size(); ++column) g.output(names[column], scores[column - 1]);
}

}  // namespace

std::string export_onnx(const ExportOptions& options) {
  const Device host;
  const std::unique_ptr<LoadedModel> model = load_model(options.model, host.backends());
  const bool external = options.external_data || model->file.file().size() >= std::size_t{1} << 30;
  if (options.output == "-") throw InputError("--output must name a file, such as model.onnx.");
  require_replaceable(options.output);
  if (external) require_replaceable(options.output + ".data");
  const Tasks& tasks = model->config.schema.tasks;
  const BlendWeights blend = blend_of(tasks, parse_blend(options.blend));

  OnnxGraph graph(options.output, external);
  for (const HistorySpec& history : model->config.schema.histories) {
    if (options.has_one_history && history.retrieval)
      throw InputError(fmt::format(
          "--one-history: {} keeps other events for each candidate.\n  Export this model without that flag.",
          quote(history.name)));
  }
  OnnxInputs inputs(graph, *model, options.has_one_history);
  Lowering lowering(graph, inputs, *model);
  OnnxGraph::Names outputs;
  for (const Value& output : model->network.graph().outputs(GraphOutput::kPrediction))
    outputs.push_back(inputs.of_given_rows(lowering.get(output).name));
  add_scores(graph, tasks, blend, outputs);
  for (const auto& [name, role] :
       {std::pair("user_vector", GraphOutput::kUserVector), {"item_vector", GraphOutput::kItemVector}}) {
    for (const Value& vector : model->network.graph().outputs(role))
      graph.output(name, inputs.of_given_rows(lowering.for_each_row(lowering.get(vector).name)), vector.width);
  }
  graph.save(
      {{"din.version", "1"}, {"din.inputs", inputs.description()}, {"din.checksum", model->file.stored_checksum()}});
  if (external) log_info("the weights are in {}.data, which must stay beside it", options.output);
  return inputs.description();
}

}  // namespace din
