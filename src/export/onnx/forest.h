#pragma once

#include "data/forests/forest.h"
#include "export/onnx/graph.h"

namespace din {

/// Returns a forest's columns as float64 [B, C]. Each of `inputs` is float64 [B], or the names of categories [B].
OnnxGraph::Name forest_columns_in_onnx(OnnxGraph& graph, const Forest& forest, OnnxGraph::Names inputs);

/// Walks all trees at once, a level at a time, since ONNX's own tree operations have no float64 sets of categories.
/// Returns the nodes that are reached, [B, trees].
OnnxGraph::Name walk_in_onnx(OnnxGraph& graph, const PackedForest& packed, const OnnxGraph::Name& columns);

}  // namespace din
