#include "layers/combine.h"

#include <set>

#include "core/pass.h"
#include "layers/fixed_values.h"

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

}  // namespace

void MultiplyOp::forward(Pass& pass) const {
  const MultiplyForward args{pass.read(a), pass.read(b), pass.write(y)};
  if (scales_rows) return pass.launch(ScaleForward{args});
  pass.launch(args);
}

void MultiplyOp::backward(Pass& pass) const {
  const MultiplyBackward args{pass.read(a), pass.read(b), pass.read_gradient(y), pass.write_gradient(a),
                              pass.write_gradient(b)};
  if (scales_rows) return pass.launch(ScaleBackward{args});
  pass.launch(args);
}

void AddOp::forward(Pass& pass) const { pass.launch(AddForward{pass.read(a), pass.read(b), pass.write(y)}); }

void AddOp::backward(Pass& pass) const {
  pass.launch(AddBackward{pass.read_gradient(y), pass.write_gradient(a), pass.write_gradient(b)});
}

void JoinOp::forward(Pass& pass) const { pass.launch(JoinForward{multiplies, pass.read(x), pass.write(y)}); }

void JoinOp::backward(Pass& pass) const {
  pass.launch(JoinBackward{multiplies ? pass.read(x) : Input{}, pass.read_gradient(y), pass.write_gradient(x)});
}

void ConcatOp::forward(Pass& pass) const {
  launch_parts(pass, parts, ConcatForward{pass.write(y)}, [&](Value part) { return pass.read(part); });
}

void ConcatOp::backward(Pass& pass) const {
  launch_parts(pass, parts, ConcatBackward{pass.read_gradient(y)}, [&](const Value& part) {
    return is_fixed[&part - parts.data()] ? Gradient{{.width = part.width}} : pass.write_gradient(part);
  });
}

Value operator*(Value a, Value b) {
  require_shapes(a.axis == b.axis && a.width == b.width, "multiply", "needs two values of one shape", {a, b});
  return a.graph->add(MultiplyOp{{a, b, a.graph->value(a.axis, a.width)}, false});
}

Value operator+(Value a, Value b) {
  require_shapes(a.axis == b.axis && a.width == b.width, "add", "needs two values of one shape", {a, b});
  return a.graph->add(AddOp{{a, b, a.graph->value(a.axis, a.width)}});
}

Value scale_rows(Value x, Value factors) {
  require_shapes(x.axis == factors.axis && factors.width == 1, "scale_rows", "needs one factor a row", {x, factors});
  return x.graph->add(MultiplyOp{{x, factors, x.graph->value(x.axis, x.width)}, true});
}

Value join_parts(Value x, Index parts, Combine combine) {
  if (combine == Combine::kConcat) return x;
  require_shapes(x.width % parts == 0, "join_parts", "needs parts of one width", {x});
  return x.graph->add(JoinOp{{x, x.graph->value(x.axis, x.width / parts)}, combine == Combine::kMul});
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
  ConcatOp op{parts, graph.value(parts[0].axis, width)};
  const std::vector<bool> is_fixed = find_fixed_values(graph);
  for (const Value& part : parts) op.is_fixed.push_back(is_fixed[part.id]);
  return graph.add(std::move(op));
}

}  // namespace din
