// Times din's GRU and AUGRU alone, forward and backward, and on a GPU cuDNN's GRU beside them.
//
//   din_gru_bench [cpu|cuda] [THREADS]
#include <cstdlib>
#include <vector>

#include "core/log.h"
#include "core/pass.h"
#include "core/random.h"
#include "device/device.h"
#include "gru_shapes.h"
#include "layers/gru.h"

namespace din {
namespace {

Buffer random_floats(Backend& backend, Index count, double low, double high) {
  std::vector<float> values(count);
  Random random(1, "benchmark");
  for (float& value : values) value = static_cast<float>(low + (high - low) * random.uniform());
  Buffer buffer(backend, float_bytes(count));
  backend.upload(buffer.as<float>(), values.data(), buffer.bytes());
  return buffer;
}

void time_gru(Backend& backend, const char* kernel, const GruShape& shape, GruCell cell, bool on_cudnn) {
  Graph graph;
  const Value x = graph.value(Axis::positions(0), shape.hidden);
  const Value attention = cell == GruCell::kGru ? Value{} : graph.value(x.axis, 1);
  const Value states = gru_states(Scope(graph), x, attention, {shape.hidden, cell, on_cudnn});

  const Extents extents{shape.rows, {round_up(shape.rows * shape.length, Extents::kPositionUnit)}, {shape.length}};
  std::vector<std::int32_t> offsets;
  for (Index row = 0; row <= shape.rows; ++row) offsets.push_back(static_cast<std::int32_t>(row * shape.length));
  const Buffer lists(backend, float_bytes(shape.rows + 1));
  backend.upload(lists.as<void>(), offsets.data(), lists.bytes());
  const Buffer inputs = random_floats(backend, extents.positions[0] * shape.hidden, -1, 1);
  const Buffer weights = random_floats(backend, extents.positions[0], 0, 1);
  const Buffer parameters = random_floats(backend, graph.flat_size(Variable::kParameter), -0.1, 0.1);
  const Buffer gradients(backend, parameters.bytes());

  Plan plan(backend, [&](Recorder& recorder) {
    Pass pass(graph, recorder, Mode::kTraining, extents, {lists.as<std::int32_t>()},
              {parameters.as<float>(), nullptr, gradients.as<float>()});
    pass.bind(x, Place::outside(inputs.as<float>()));
    if (attention) pass.bind(attention, Place::outside(weights.as<float>()));
    pass.forward({states});
    pass.seed(states, 0.01F);
    pass.backward();
  });
  const Buffer arena(backend, plan.arena_bytes());
  report_gru(kernel, shape, plan.compile(arena),
             [&] { backend.download(offsets.data(), lists.as<void>(), sizeof(float)); });
}

}  // namespace
}  // namespace din

int main(int argc, char** argv) try {
  const din::Device device = din::open_device({argc > 1 ? argv[1] : "auto", argc > 2 ? std::stoi(argv[2]) : 0});
  for (const GruShape& shape : kGruShapes) {
    din::time_gru(*device.backend, "din GRU", shape, din::GruCell::kGru, false);
    din::time_gru(*device.backend, "din AUGRU", shape, din::GruCell::kAugru, false);
    if (device.backend->name() == "cuda") din::time_gru(*device.backend, "cuDNN GRU", shape, din::GruCell::kGru, true);
  }
} catch (const std::exception& error) {
  din::log_line(din::LogLevel::kError, error.what());
  return 1;
}
