// Runs one operation on a back end, with guards around every buffer.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "core/pass.h"
#include "core/random.h"
#include "plain/plain.h"

namespace din::test {

using NamedValues = std::map<std::string, Value>;

struct OperationInput {
  std::string name;
  Axis axis;
  Index width;
  bool has_gradient = true;
};

struct OperationCase {
  std::string name;
  plain::Lengths lengths;  // one for each row, even where there is no history
  std::vector<OperationInput> inputs;
  std::function<Value(const Scope&, NamedValues&)> build;
  std::function<plain::Mat(const plain::Tensors&, const plain::Lengths&, bool training)> twin;
  bool scores = true;  // false if only training uses it

  friend void PrintTo(const OperationCase& given, std::ostream* out) { *out << given.name; }
};

/// Floats, so that the back ends and the twin start from the same numbers.
plain::Mat random_matrix(Index rows, Index width, Random random, double deviation = 1);

class OperationRun {
 public:
  /// Draws the inputs, the variables and the result's gradient. A test may change them before run().
  explicit OperationRun(const OperationCase& given);

  /// In training it runs the backward pass too. With `earlier`, every gradient already holds that value.
  void run(Backend& backend, Mode mode, std::optional<float> earlier = {});

  Precision precision = Precision::kFp32;
  plain::Tensors tensors;  // run() updates the statistics
  plain::Mat dresult;
  plain::Mat result;
  plain::Tensors gradients;

 private:
  Index live_rows(Value value) const;

  const OperationCase& given_;
  Graph graph_;
  NamedValues inputs_;
  Value output_;
  std::vector<std::int32_t> offsets_{0};
  Extents extents_;
};

/// Expects `gradient` to be that of `loss` by tensors[name], along some random directions, which cover every element.
void expect_gradient(const std::string& name, const plain::Mat& gradient, const plain::Tensors& tensors,
                     const std::function<double(const plain::Tensors&)>& loss, double rounding);

/// Expects each element to be within `tolerance`, relative to the largest.
void expect_close(const plain::Mat& got, const plain::Mat& want, double tolerance);

}  // namespace din::test
