#include "layers/places.h"

#include "core/pass.h"

namespace din {

namespace {

const std::int32_t* read_places(Pass& pass, Value places) {
  return reinterpret_cast<const std::int32_t*>(pass.read(places).data);
}

}  // namespace

Value embed_places(const Scope& scope, Value places, Index count, Index width, Variable::Start start) {
  require_shapes(places.axis.kind == Axis::kPositions && places.width == 1, "embed_places", "needs places [N, 1]",
                 {places});
  Graph& graph = *places.graph;
  return graph.add(
      EmbedPlacesOp{places, scope.parameter("weight", {count, width}, start), graph.value(places.axis, width)});
}

void EmbedPlacesOp::forward(Pass& pass) const {
  pass.launch(EmbedPlacesForward{read_places(pass, places), pass.read(weight), pass.write(y)});
}

void EmbedPlacesOp::backward(Pass& pass) const {
  pass.launch(EmbedPlacesBackward{pass.segments(places), read_places(pass, places), pass.read_gradient(y),
                                  pass.write_gradient(weight)});
}

}  // namespace din
