// Times oneDNN 2's GRU and AUGRU, forward and backward, on the shapes of gru_bench.cc. OMP_NUM_THREADS sets its
// threads. These are its "linear before reset" cells, whose arithmetic is that of din's. The weights have the layouts
// that oneDNN prefers, and the reordering that a training step would add is not timed.
#include <dnnl.hpp>
#include <unordered_map>

#include "gru_shapes.h"

namespace {

using dnnl::memory;
using Arguments = std::unordered_map<int, memory>;

template <class Description>
void add_arguments(const Description& description, const dnnl::engine& engine, std::initializer_list<int> names,
                   Arguments& arguments) {
  for (const int name : names) {
    const memory::desc layout = description.query_md(dnnl::query::exec_arg_md, name);
    if (layout.get_size() == 0 || arguments.contains(name)) continue;
    auto* values = static_cast<float*>(arguments.emplace(name, memory(layout, engine)).first->second.get_data_handle());
    for (std::size_t at = 0; at < layout.get_size() / sizeof(float); ++at)
      values[at] = static_cast<float>(at * 7919 % 101) / 1000;
  }
}

/// `attention` is nothing for the GRU, and one layout for the AUGRU.
template <class Forward, class Backward, class... Attention>
void time_gru(const char* kernel, const GruShape& shape, const Attention&... attention) {
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  const auto f32 = memory::data_type::f32;
  const memory::desc none;
  const memory::desc sequence({shape.length, shape.rows, shape.hidden}, f32, memory::format_tag::tnc);
  const memory::desc weights({1, 1, shape.hidden, 3, shape.hidden}, f32, memory::format_tag::any);
  const memory::desc bias({1, 1, 4, shape.hidden}, f32, memory::format_tag::ldgo);
  const auto direction = dnnl::rnn_direction::unidirectional_left2right;
  const typename Forward::primitive_desc forward({dnnl::prop_kind::forward_training, direction, sequence, none,
                                                  attention..., weights, weights, bias, sequence, none},
                                                 engine);
  const typename Backward::primitive_desc backward(
      {dnnl::prop_kind::backward, direction, sequence, none, attention..., weights, weights, bias, sequence, none,
       sequence, none, attention..., weights, weights, bias, sequence, none},
      engine, forward);

  Arguments shared;
  add_arguments(forward, engine,
                {DNNL_ARG_SRC_LAYER, DNNL_ARG_AUGRU_ATTENTION, DNNL_ARG_BIAS, DNNL_ARG_DST_LAYER, DNNL_ARG_WORKSPACE},
                shared);
  Arguments of_forward = shared;
  Arguments of_backward = shared;
  add_arguments(forward, engine, {DNNL_ARG_WEIGHTS_LAYER, DNNL_ARG_WEIGHTS_ITER}, of_forward);
  add_arguments(backward, engine,
                {DNNL_ARG_WEIGHTS_LAYER, DNNL_ARG_WEIGHTS_ITER, DNNL_ARG_DIFF_SRC_LAYER, DNNL_ARG_DIFF_AUGRU_ATTENTION,
                 DNNL_ARG_DIFF_WEIGHTS_LAYER, DNNL_ARG_DIFF_WEIGHTS_ITER, DNNL_ARG_DIFF_BIAS, DNNL_ARG_DIFF_DST_LAYER},
                of_backward);
  const Forward forward_pass(forward);
  const Backward backward_pass(backward);
  const auto step = [&] {
    forward_pass.execute(stream, of_forward);
    backward_pass.execute(stream, of_backward);
  };
  report_gru(kernel, shape, step, [&] { stream.wait(); });
}

}  // namespace

int main() try {
  for (const GruShape& shape : kGruShapes) {
    time_gru<dnnl::lbr_gru_forward, dnnl::lbr_gru_backward>("oneDNN GRU", shape);
    const memory::desc attention({shape.length, shape.rows, 1}, memory::data_type::f32, memory::format_tag::tnc);
    time_gru<dnnl::lbr_augru_forward, dnnl::lbr_augru_backward>("oneDNN AUGRU", shape, attention);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
