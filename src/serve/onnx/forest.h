#pragma once

#include "forest/forest.h"
#include "serve/onnx/graph.h"

namespace din {

/// Walks all trees at once, a level at a time. ONNX's own tree operations have no float64 sets of categories.
/// `inputs` are the columns: float64 [B], or names [B]. Returns the nodes that are reached, [B, trees].
OnnxGraph::Name walk_in_onnx(OnnxGraph& graph, const Forest& forest, const PackedForest& packed,
                             const OnnxGraph::Names& inputs);

}  // namespace din
