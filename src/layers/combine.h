// Operations that join values with the same rows, be those a batch's rows or a list's positions.
#pragma once

#include <vector>

#include "core/graph.h"

namespace din {

/// The elementwise product of two values of one shape.
Value operator*(Value a, Value b);

/// The sum of two values of one shape.
Value operator+(Value a, Value b);

/// Each row of `x` times its entry of `factors`, which has one column.
Value scale_rows(Value x, Value factors);

/// The parts side by side. No value may occur twice. A single part is returned as it is.
Value concat(const std::vector<Value>& parts);

enum class Combine { kAdd, kMul, kConcat };

/// Joins the `parts` equal blocks of columns of `x`, which are the rows of one id in a multihash table.
///
///   kAdd      x0 + x1 + ...
///   kMul      x0 * (1 + x1) * ...   so that decay draws a factor to 1, not to 0
///   kConcat   x as it is
///
/// The backward pass of kMul reads `x`.
Value join_parts(Value x, Index parts, Combine combine);

struct MultiplyOp : BinaryOp {
  static constexpr std::string_view kKind = "multiply";
  bool scales_rows;  // If so, `b` has one column.

  void forward(Pass& pass) const;
  void backward(Pass& pass) const;
};

struct AddOp : BinaryOp {
  static constexpr std::string_view kKind = "add";

  void forward(Pass& pass) const;
  void backward(Pass& pass) const;
};

struct JoinOp : UnaryOp {
  static constexpr std::string_view kKind = "join";
  bool multiplies;

  std::string attributes() const { return multiplies ? "product" : "sum"; }
  void forward(Pass& pass) const;
  void backward(Pass& pass) const;
};

struct ConcatOp {
  static constexpr std::string_view kKind = "concat";
  Values parts;
  Value y;
  std::vector<bool> is_fixed;  // by part; see fixed_values.h

  Values inputs() const { return parts; }
  Values results() const { return {y}; }
  void forward(Pass& pass) const;
  void backward(Pass& pass) const;
};

struct AddForward {
  Input a;
  Input b;
  Output y;
};

struct AddBackward {
  Input dy;
  Gradient da;
  Gradient db;
};

struct JoinForward {
  bool multiplies;
  Input x;   // [R, parts * W]
  Output y;  // [R, W]
};

struct JoinBackward {
  Input x;  // absent for a sum
  Input dy;
  Gradient dx;
};

struct MultiplyForward {
  Input a;
  Input b;
  Output y;
};

struct MultiplyBackward {
  Input a;
  Input b;
  Input dy;
  Gradient da;
  Gradient db;
};

/// `b` has one column.
struct ScaleForward : MultiplyForward {};
struct ScaleBackward : MultiplyBackward {};

/// Some neighbouring parts of a concatenation. More than kMost take several calls. In the backward pass, a fixed part
/// has only its width.
template <class Part, class Joined>
struct ConcatParts {
  static constexpr int kMost = 16;

  Joined joined;
  Index first_column = 0;
  Index width = 0;  // of these parts together
  int count = 0;
  Part parts[kMost] = {};
};

using ConcatForward = ConcatParts<Input, Output>;
using ConcatBackward = ConcatParts<Gradient, Input>;

}  // namespace din
