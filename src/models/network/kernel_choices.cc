#include "models/network/kernel_choices.h"

#include <algorithm>

#include "core/log.h"

namespace din {
namespace {

std::string where_it_runs(const KernelChoice& choice, Precision precision) {
  if (precision != Precision::kFp32 && choice.has_tf32_kernel) return "tensor cores, in tf32";
  if (precision == Precision::kBf16)
    return choice.has_bf16_kernel ? "tensor cores, in bf16"
                                  : "the general kernels, since no faster one takes its shape";
  return fmt::format("the general kernels, in {}{}", precision == Precision::kTf32 ? "tf32" : "fp32",
                     choice.has_bf16_kernel ? "; the precision bf16 has faster ones" : "");
}

}  // namespace

void log_kernel_choices(const Graph& graph, const Values& results, Precision precision) {
  const std::vector<const Node*> nodes = graph.nodes_for(results);
  for (const KernelChoice& choice : graph.kernel_choices()) {
    if (std::find(nodes.begin(), nodes.end(), &graph.nodes()[choice.node]) != nodes.end())
      log_info("kernels: {} runs on {}", choice.operation, where_it_runs(choice, precision));
  }
  log_info("kernels: the dense layers run on {}", where_it_runs({"", true, true}, precision));
}

void log_scoring_kernels(const Weights& weights) {
  if (weights.backend().name() != "cuda") return;
  const Network& network = weights.network();
  log_kernel_choices(network.graph(), {network.task_outputs()}, weights.scoring_precision());
}

}  // namespace din
