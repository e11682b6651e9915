// Operations that join values with the same rows, be those a batch's rows or a list's positions.
#pragma once

#include <vector>

#include "core/graph.h"

namespace din {

/// The elementwise product of two values of one shape.
Value operator*(Value a, Value b);

/// Each row of `x` times its entry of `factors`, which has one column.
Value scale_rows(Value x, Value factors);

/// The parts side by side. No value may occur twice. A single part is returned as it is.
Value concat(const std::vector<Value>& parts);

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

/// Some neighbouring parts of a concatenation. More than kMost take several calls.
template <class Part, class Joined>
struct ConcatParts {
  static constexpr int kMost = 8;

  Joined joined;
  Index first_column = 0;
  Index width = 0;  // of these parts together
  int count = 0;
  Part parts[kMost] = {};
};

using ConcatForward = ConcatParts<Input, Output>;
using ConcatBackward = ConcatParts<Gradient, Input>;

}  // namespace din
