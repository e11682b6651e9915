#pragma once

#include "core/graph.h"
#include "core/task.h"

namespace din {

/// Adds each task's loss to a model's graph, with the inputs that those read. Only training calls it. Named tasks
/// always take weights, since a row without a label has the weight 0; an unnamed one only if its `rows_have_weights`.
void add_task_objectives(Graph& graph, const Tasks& tasks, bool rows_have_weights);

}  // namespace din
