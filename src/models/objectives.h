#pragma once

#include "core/graph.h"
#include "core/task.h"
#include "models/shortlist.h"

namespace din {

/// Adds each task's loss to a model's graph, with the inputs that those read. Only training calls it. Named tasks
/// always take weights, since a row without a label has the weight 0; an unnamed one only if its `rows_have_weights`.
void add_task_objectives(Graph& graph, const Tasks& tasks, bool rows_have_weights);

/// Adds a shortlist's loss instead, given the vectors [S, E] of the items' sample, and that of its ranker if there is
/// one. Then each click is followed by so many negatives, which the ranker tells from it.
void add_shortlist_objectives(Graph& graph, const ShortlistSpec& spec, Value sample, Index negatives,
                              bool has_repeat_clicks);

}  // namespace din
