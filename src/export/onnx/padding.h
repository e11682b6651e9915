// ONNX has no packed lists. So an operation over a history takes it as [B, T, W], with padding before its first event.
#pragma once

#include "export/onnx/graph.h"
#include "layers/retrieval.h"

namespace din {

/// L lists side by side, each ending at T.
struct Padding {
  OnnxGraph::Name ends;    // [L, 1]: where each list ends among the packed values
  OnnxGraph::Name picks;   // [L, T]: one more than each position's place among those, or 0
  OnnxGraph::Name exists;  // [L, T, 1]
  OnnxGraph::Name mask;    // the same as floats
};

/// Of each list it keeps the newest `longest` values.
Padding padding_of(OnnxGraph& graph, const OnnxGraph::Name& offsets, Index longest);
/// Returns packed `values` [n, W] as [L, T, W], with zeros in the padding.
OnnxGraph::Name pad(OnnxGraph& graph, const OnnxGraph::Name& values, const Padding& lists);
/// Returns the last of each list's padded `values` as [L, W], with zeros for an empty list.
OnnxGraph::Name newest_of(OnnxGraph& graph, const OnnxGraph::Name& values, const Padding& lists);

// These two return floats [B, T] that order the events as the distances of layers/retrieval.h do.
/// `target` is [B, E] and `events` are packed. Without `projections` the distance goes by the cosine.
OnnxGraph::Name embedding_distances(OnnxGraph& graph, const OnnxGraph::Name& target, const OnnxGraph::Name& events,
                                    const OnnxGraph::Name& projections, const Padding& lists);
/// Both are table rows: [B, parts], and packed [n, parts].
OnnxGraph::Name category_distances(OnnxGraph& graph, const OnnxGraph::Name& target, const OnnxGraph::Name& events,
                                   const Padding& lists);

/// Returns the `top` nearest of each list, in time order after the padding.
Padding nearest(OnnxGraph& graph, OnnxGraph::Name distances, const Padding& lists, Index top);

}  // namespace din
