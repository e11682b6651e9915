#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/value.h"

namespace din {

class Pass;

using Values = std::vector<Value>;

/// The values of the many operations that have one result, and one input or two.
struct UnaryOp {
  Value x;
  Value y;

  Values inputs() const { return {x}; }
  Values results() const { return {y}; }
};

struct BinaryOp {
  Value a;
  Value b;
  Value y;

  Values inputs() const { return {a, b}; }
  Values results() const { return {y}; }
};

/// One operation in a graph. An operation is a plain struct that holds its values and attributes, and has:
///
///   kKind              its name, such as "dense"
///   inputs()           the values that it reads, of which some may be absent
///   results()          the values that it writes
///   forward(pass)      launches its kernels
///
/// It may also have:
///
///   backward(pass)     launches the kernels of its gradients, if a result reaches a loss
///   attributes()       as text, all that decides its results besides its inputs
///   right_factors()    the weights [out, in] that its forward kernel multiplies by, which scoring transposes once
///
/// Whoever reads a graph, such as the ONNX exporter, gets the struct back from as().
class Node {
 public:
  template <class Op>
  explicit Node(Op op) : kind(Op::kKind), inputs(op.inputs()), results(op.results()) {
    if constexpr (requires { op.attributes(); }) attributes = op.attributes();
    if constexpr (requires { op.right_factors(); }) right_factors = op.right_factors();
    op_ = std::make_unique<Holder<Op>>(std::move(op));
  }

  void forward(Pass& pass) const { op_->forward(pass); }
  void backward(Pass& pass) const { op_->backward(pass); }

  /// Returns the operation, or null if it is of another kind.
  template <class Op>
  const Op* as() const {
    return kind == Op::kKind ? &static_cast<const Holder<Op>&>(*op_).op : nullptr;
  }

  std::string_view kind;
  std::string attributes;
  Values inputs;
  Values results;
  Values right_factors;

 private:
  struct AnyOp {
    virtual ~AnyOp() = default;
    virtual void forward(Pass& pass) const = 0;
    virtual void backward(Pass& pass) const = 0;
  };

  template <class Op>
  struct Holder : AnyOp {
    explicit Holder(Op given) : op(std::move(given)) {}
    void forward(Pass& pass) const override { op.forward(pass); }
    void backward(Pass& pass) const override {
      if constexpr (requires { op.backward(pass); }) op.backward(pass);
    }

    Op op;
  };

  std::unique_ptr<const AnyOp> op_;
};

}  // namespace din
