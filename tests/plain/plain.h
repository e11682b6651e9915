// The plain twin of every operation and model: float64 loops that can be checked by eye, and share no code with the
// engine. They have no backward pass; tests differentiate them numerically.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/tensor.h"

namespace din::plain {

struct Mat {
  Index rows = 0;
  Index width = 0;
  std::vector<double> values = std::vector<double>(rows * width);

  double& operator()(Index row, Index column) { return values[row * width + column]; }
  double operator()(Index row, Index column) const { return values[row * width + column]; }
};

/// Inputs and variables, by name.
using Tensors = std::map<std::string, Mat>;
/// Of each row's history.
using Lengths = std::vector<Index>;

double sigmoid(double x);
Mat sigmoid(Mat x);
Mat add(Mat a, const Mat& b);
Mat multiply(Mat a, const Mat& b);
Mat scale_rows(Mat x, const Mat& factors);
/// The sum of the parts, or the first times one more than each other.
Mat join(const std::vector<Mat>& parts, bool multiplies);
Mat concat(const std::vector<Mat>& parts);
Mat pick_rows(const Mat& x, const std::vector<Index>& rows);
/// Each position's row.
std::vector<Index> owners(const Lengths& lengths);

// `scope` is the prefix of the tensors' names, with its final dot.
Mat dense(const Tensors& tensors, const std::string& scope, const Mat& x);
/// ReLU, or PReLU if there is a `weight`.
Mat rectify(const Tensors& tensors, const std::string& scope, Mat x);
/// In buckets if there are `edges`.
Mat encode_number(const Tensors& tensors, const std::string& scope, const Mat& x, bool takes_log, bool clips);
Mat dice(const Tensors& tensors, const std::string& scope, Mat x, bool training);
/// Every layer in the scope has an activation.
Mat hidden_layers(const Tensors& tensors, const std::string& scope, Mat x, const std::string& activation,
                  bool training);
Mat mlp(const Tensors& tensors, const std::string& scope, Mat x, const std::string& activation, bool training);
/// It has as many layers as the scope holds, which may be none.
Mat cross(const Tensors& tensors, const std::string& scope, const Mat& input);
Mat row_softmax(const Mat& logits);
Mat mix(const Mat& experts, const Mat& shares);

Mat sum_pool(const Mat& values, const Lengths& lengths);
Mat mean_pool(const Mat& values, const Lengths& lengths);
Mat weighted_pool(const Mat& values, const Mat& weights, const Lengths& lengths);
Mat list_softmax(const Mat& scores, const Lengths& lengths);
Mat attend(const Tensors& tensors, const std::string& scope, const Mat& query, const Mat& keys, const Lengths& lengths,
           bool softmax);
/// Every state, or each history's last. `cell` is one of the config's five names.
Mat gru(const Tensors& tensors, const std::string& scope, const std::string& cell, const Mat& x, const Mat& attention,
        const Lengths& lengths, bool only_last);
Mat auxiliary_loss(const Tensors& tensors, const std::string& scope, const Mat& states, const Mat& events,
                   const Mat& negatives, const Lengths& lengths);
Mat click_loss(const Mat& logits, const Mat& labels, const Mat& weights = {});
Mat regression_loss(const Mat& predictions, const Mat& targets, const Mat& weights, double deviation, bool is_huber);
/// Rows with the same number in `requests` are compared, wherever they lie.
Mat request_loss(const Mat& logits, const Mat& labels, const Mat& weights, const std::vector<Index>& requests);
Mat unit_rows(Mat x);
/// Divides each row by the root of its mean square.
Mat rms_norm(Mat x);
/// The SiLU of each row's first half, times its second.
Mat swiglu(const Mat& x);
Mat causal_attention(const Mat& qkv, const Mat& by_distance, const Lengths& lengths);
/// `rivals(row, item)` says whether that item competes with the row's target.
Mat catalogue_loss(const Mat& users, const Mat& targets, const Mat& items, const Mat& corrections, double temperature,
                   Index rows_a_click, const std::function<bool(Index, Index)>& rivals,
                   const std::function<double(Index)>& weight);
Mat product_logit(Mat a, const Mat& b);

}  // namespace din::plain
