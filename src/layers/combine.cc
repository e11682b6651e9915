#include "layers/combine.h"

#include <set>

#include "core/pass.h"

namespace din {
namespace {

template <class Args, class View>
void launch_parts(Pass& pass, const std::vector<Value>& parts, Args args, const View& view) {
  for (const Value& part : parts) {
    args.parts[args.count++] = view(part);
    args.width += part.width;
    if (args.count < Args::kMost && &part != &parts.back()) continue;
    pass.launch(args);
    args = {args.joined, args.first_column + args.width};
  }
}

template <class Forward, class Backward>
Value multiply(Value a, Value b) {
  const Value y = a.graph->value(a.axis, a.width);
  const auto forward = [=](Pass& p) { p.launch(Forward{p.read(a), p.read(b), p.write(y)}); };
  const auto backward = [=](Pass& p) {
    p.launch(Backward{p.read(a), p.read(b), p.read_gradient(y), p.write_gradient(a), p.write_gradient(b)});
  };
  a.graph->add({{a, b}, {y}, forward, backward});
  return y;
}

}  // namespace

Value operator*(Value a, Value b) {
  require_shapes(a.axis == b.axis && a.width == b.width, "multiply", "needs two values of one shape", {a, b});
  return multiply<MultiplyForward, MultiplyBackward>(a, b);
}

Value operator+(Value a, Value b) {
  require_shapes(a.width == b.width, "add", "needs two values of one shape", {a, b});
  return join_parts(concat({a, b}), 2, Combine::kAdd);
}

Value scale_rows(Value x, Value factors) {
  require_shapes(x.axis == factors.axis && factors.width == 1, "scale_rows", "needs one factor a row", {x, factors});
  return multiply<ScaleForward, ScaleBackward>(x, factors);
}

Value join_parts(Value x, Index parts, Combine combine) {
  if (combine == Combine::kConcat) return x;
  require_shapes(x.width % parts == 0, "join_parts", "needs parts of one width", {x});
  const bool multiplies = combine == Combine::kMul;
  const Value y = x.graph->value(x.axis, x.width / parts);
  const auto forward = [=](Pass& p) { p.launch(JoinForward{multiplies, p.read(x), p.write(y)}); };
  const auto backward = [=](Pass& p) {
    p.launch(JoinBackward{multiplies ? p.read(x) : Input{}, p.read_gradient(y), p.write_gradient(x)});
  };
  x.graph->add({{x}, {y}, forward, backward});
  return y;
}

Value concat(const std::vector<Value>& parts) {
  require_shapes(!parts.empty(), "concat", "needs a part", parts);
  if (parts.size() == 1) return parts[0];
  Index width = 0;
  std::set<int> seen;
  for (const Value& part : parts) {
    require_shapes(part.axis == parts[0].axis && seen.insert(part.id).second, "concat",
                   "needs distinct parts with the same rows", parts);
    width += part.width;
  }
  Graph& graph = *parts[0].graph;
  const Value y = graph.value(parts[0].axis, width);
  graph.add({parts,
             {y},
             [=](Pass& p) { launch_parts(p, parts, ConcatForward{p.write(y)}, [&](Value v) { return p.read(v); }); },
             [=](Pass& p) {
               launch_parts(p, parts, ConcatBackward{p.read_gradient(y)}, [&](Value v) { return p.write_gradient(v); });
             }});
  return y;
}

}  // namespace din
