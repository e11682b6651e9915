#include "plain/plain.h"

#include <algorithm>
#include <cmath>

namespace din::plain {

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

Mat sigmoid(Mat x) {
  for (double& value : x.values) value = sigmoid(value);
  return x;
}

Mat add(Mat a, const Mat& b) {
  for (std::size_t at = 0; at < a.values.size(); ++at) a.values[at] += b.values[at];
  return a;
}

Mat multiply(Mat a, const Mat& b) {
  for (std::size_t at = 0; at < a.values.size(); ++at) a.values[at] *= b.values[at];
  return a;
}

Mat scale_rows(Mat x, const Mat& factors) {
  for (Index row = 0; row < x.rows; ++row) {
    for (Index column = 0; column < x.width; ++column) x(row, column) *= factors(row, 0);
  }
  return x;
}

Mat join(const std::vector<Mat>& parts, bool multiplies) {
  Mat y = parts[0];
  for (std::size_t part = 1; part < parts.size(); ++part) {
    for (std::size_t at = 0; at < y.values.size(); ++at) {
      const double other = parts[part].values[at];
      y.values[at] = multiplies ? y.values[at] * (1 + other) : y.values[at] + other;
    }
  }
  return y;
}

Mat concat(const std::vector<Mat>& parts) {
  Mat y{parts[0].rows, 0};
  for (const Mat& part : parts) y.width += part.width;
  for (Index row = 0; row < y.rows; ++row) {
    for (const Mat& part : parts) {
      for (Index column = 0; column < part.width; ++column) y.values.push_back(part(row, column));
    }
  }
  return y;
}

Mat pick_rows(const Mat& x, const std::vector<Index>& rows) {
  Mat y{std::ssize(rows), x.width};
  for (Index row = 0; row < y.rows; ++row) {
    for (Index column = 0; column < y.width; ++column) y(row, column) = x(rows[row], column);
  }
  return y;
}

std::vector<Index> owners(const Lengths& lengths) {
  std::vector<Index> rows;
  for (Index row = 0; row < std::ssize(lengths); ++row) rows.insert(rows.end(), lengths[row], row);
  return rows;
}

Mat dense(const Tensors& tensors, const std::string& scope, const Mat& x) {
  const Mat& weight = tensors.at(scope + "weight");
  const Mat bias = tensors.contains(scope + "bias") ? tensors.at(scope + "bias") : Mat{1, weight.rows};
  Mat y{x.rows, weight.rows};
  for (Index row = 0; row < y.rows; ++row) {
    for (Index out = 0; out < y.width; ++out) {
      y(row, out) = bias(0, out);
      for (Index in = 0; in < x.width; ++in) y(row, out) += x(row, in) * weight(out, in);
    }
  }
  return y;
}

Mat rectify(const Tensors& tensors, const std::string& scope, Mat x) {
  const Mat slope = tensors.contains(scope + "weight") ? tensors.at(scope + "weight") : Mat{1, x.width};
  for (Index row = 0; row < x.rows; ++row) {
    for (Index column = 0; column < x.width; ++column) x(row, column) *= x(row, column) > 0 ? 1 : slope(0, column);
  }
  return x;
}

Mat encode_number(const Tensors& tensors, const std::string& scope, const Mat& x, bool takes_log, bool clips) {
  const bool buckets = tensors.contains(scope + "edges");
  Mat y{x.rows, buckets ? tensors.at(scope + "edges").width + 2 : 2};
  for (Index row = 0; row < x.rows; ++row) {
    double value = x(row, 0);
    if (std::isnan(value)) {
      y(row, y.width - 1) = 1;
    } else if (buckets) {
      const std::vector<double>& edges = tensors.at(scope + "edges").values;
      y(row, std::count_if(edges.begin(), edges.end(), [&](double edge) { return edge <= value; })) = 1;
    } else if (const double deviation = tensors.at(scope + "deviation")(0, 0); deviation != 0) {
      if (takes_log) value = value < 0 ? -std::log(1 - value) : std::log(1 + value);
      value = (value - tensors.at(scope + "mean")(0, 0)) / deviation;
      const double tail = clips || std::abs(value) <= 10 ? 0 : std::log(1 + std::abs(value) - 10);
      y(row, 0) = std::clamp(value, -10.0, 10.0) + std::copysign(tail, value);
    }
  }
  return y;
}

Mat dice(const Tensors& tensors, const std::string& scope, Mat x, bool training) {
  for (Index column = 0; column < x.width; ++column) {
    double mean = tensors.at(scope + "mean")(0, column);
    double variance = tensors.at(scope + "variance")(0, column);
    if (training && x.rows > 1) {
      mean = variance = 0;
      const auto count = static_cast<double>(x.rows);
      for (Index row = 0; row < x.rows; ++row) mean += x(row, column) / count;
      for (Index row = 0; row < x.rows; ++row) variance += std::pow(x(row, column) - mean, 2) / count;
    }
    for (Index row = 0; row < x.rows; ++row) {
      const double gate = sigmoid((x(row, column) - mean) / std::sqrt(variance + 1e-8));
      x(row, column) *= gate + (1 - gate) * tensors.at(scope + "alpha")(0, column);
    }
  }
  return x;
}

namespace {

std::string numbered(const std::string& scope, int number) { return scope + std::to_string(number) + "."; }

Mat activate(const Tensors& tensors, const std::string& scope, const Mat& x, const std::string& activation,
             bool training) {
  if (activation == "sigmoid") return sigmoid(x);
  return activation == "dice" ? dice(tensors, scope, x, training) : rectify(tensors, scope, x);
}

}  // namespace

Mat hidden_layers(const Tensors& tensors, const std::string& scope, Mat x, const std::string& activation,
                  bool training) {
  for (int layer = 0; tensors.contains(numbered(scope + "layers.", layer) + "weight"); ++layer) {
    x = dense(tensors, numbered(scope + "layers.", layer), x);
    x = activate(tensors, numbered(scope + "activations.", layer), x, activation, training);
  }
  return x;
}

Mat mlp(const Tensors& tensors, const std::string& scope, Mat x, const std::string& activation, bool training) {
  for (int layer = 0;; ++layer) {
    x = dense(tensors, numbered(scope + "layers.", layer), x);
    if (!tensors.contains(numbered(scope + "layers.", layer + 1) + "weight")) return x;
    x = activate(tensors, numbered(scope + "activations.", layer), x, activation, training);
  }
}

Mat cross(const Tensors& tensors, const std::string& scope, const Mat& input) {
  Mat x = input;
  for (int layer = 0;; ++layer) {
    const std::string own = numbered(scope + "layers.", layer);
    const bool is_full = tensors.contains(own + "weight");
    if (!is_full && !tensors.contains(own + "up.weight")) return x;
    const Mat mapped = is_full ? dense(tensors, own, x) : dense(tensors, own + "up.", dense(tensors, own + "down.", x));
    x = add(multiply(input, mapped), x);
  }
}

Mat row_softmax(const Mat& logits) {
  const Mat as_lists{logits.rows * logits.width, 1, logits.values};
  return {logits.rows, logits.width, list_softmax(as_lists, Lengths(logits.rows, logits.width)).values};
}

Mat mix(const Mat& experts, const Mat& shares) {
  Mat y{experts.rows, experts.width / shares.width};
  for (Index row = 0; row < y.rows; ++row) {
    for (Index column = 0; column < experts.width; ++column)
      y(row, column % y.width) += shares(row, column / y.width) * experts(row, column);
  }
  return y;
}

Mat sum_pool(const Mat& values, const Lengths& lengths) {
  const std::vector<Index> owner = owners(lengths);
  Mat y{std::ssize(lengths), values.width};
  for (Index position = 0; position < values.rows; ++position) {
    for (Index column = 0; column < y.width; ++column) y(owner[position], column) += values(position, column);
  }
  return y;
}

Mat mean_pool(const Mat& values, const Lengths& lengths) {
  Mat shares{std::ssize(lengths), 1};
  for (Index row = 0; row < shares.rows; ++row) shares(row, 0) = 1 / std::max(1.0, static_cast<double>(lengths[row]));
  return scale_rows(sum_pool(values, lengths), shares);
}

Mat weighted_pool(const Mat& values, const Mat& weights, const Lengths& lengths) {
  return sum_pool(scale_rows(values, weights), lengths);
}

Mat list_softmax(const Mat& scores, const Lengths& lengths) {
  Mat y = scores;
  Index begin = 0;
  for (const Index length : lengths) {
    for (Index at = begin; at < begin + length; ++at) {
      double inverse = 0;
      for (Index other = begin; other < begin + length; ++other) inverse += std::exp(scores(other, 0) - scores(at, 0));
      y(at, 0) = 1 / inverse;
    }
    begin += length;
  }
  return y;
}

Mat attend(const Tensors& tensors, const std::string& scope, const Mat& query, const Mat& keys, const Lengths& lengths,
           bool softmax) {
  const Mat q = pick_rows(query, owners(lengths));
  Mat difference = q;
  for (std::size_t at = 0; at < q.values.size(); ++at) difference.values[at] -= keys.values[at];
  const Mat scores = mlp(tensors, scope, concat({q, keys, difference, multiply(q, keys)}), "sigmoid", false);
  return softmax ? list_softmax(scores, lengths) : scores;
}

Mat gru(const Tensors& tensors, const std::string& scope, const std::string& cell, const Mat& x, const Mat& attention,
        const Lengths& lengths, bool only_last) {
  const Index hidden = tensors.at(scope + "state.weight").width;
  const Mat from_input = dense(tensors, scope + "input.", cell == "aigru" ? scale_rows(x, attention) : x);
  Mat states{x.rows, hidden};
  Mat last{std::ssize(lengths), hidden};
  Index position = 0;
  for (Index row = 0; row < last.rows; ++row) {
    Mat h{1, hidden};
    for (const Index end = position + lengths[row]; position < end; ++position) {
      const Mat from_state = dense(tensors, scope + "state.", h);
      const auto gate = [&](Index unit) { return sigmoid(from_input(position, unit) + from_state(0, unit)); };
      Mat reset{1, hidden};
      for (Index unit = 0; unit < hidden; ++unit) reset(0, unit) = gate(unit);
      const Mat from_reset_state = cell == "alibaba" ? dense(tensors, scope + "state.", multiply(reset, h)) : Mat{};
      for (Index unit = 0; unit < hidden; ++unit) {
        const Index third = 2 * hidden + unit;
        const double recalled = cell == "alibaba" ? from_reset_state(0, third) : reset(0, unit) * from_state(0, third);
        const double candidate = std::tanh(from_input(position, third) + recalled);
        const double update = gate(hidden + unit);
        double share = 1 - update;
        if (cell == "augru") share = attention(position, 0) * update;
        if (cell == "agru") share = attention(position, 0);
        if (cell == "alibaba") share = 1 - (1 - attention(position, 0)) * update;
        last(row, unit) = states(position, unit) = h(0, unit) = (1 - share) * h(0, unit) + share * candidate;
      }
    }
  }
  return only_last ? last : states;
}

Mat auxiliary_loss(const Tensors& tensors, const std::string& scope, const Mat& states, const Mat& events,
                   const Mat& negatives, const Lengths& lengths) {
  const std::vector<Index> owner = owners(lengths);
  std::vector<Index> earlier;
  std::vector<Index> later;
  for (Index position = 1; position < states.rows; ++position) {
    if (owner[position] != owner[position - 1]) continue;
    earlier.push_back(position - 1);
    later.push_back(position);
  }
  const auto loss = [&](const Mat& items, double label) {
    const Mat logits =
        mlp(tensors, scope, concat({pick_rows(states, earlier), pick_rows(items, later)}), "sigmoid", true);
    return click_loss(logits, {logits.rows, 1, std::vector(later.size(), label)})(0, 0);
  };
  return {1, 1, {loss(events, 1) + loss(negatives, 0)}};
}

Mat click_loss(const Mat& logits, const Mat& labels, const Mat& weights) {
  Mat loss{1, 1};
  for (Index row = 0; row < logits.rows; ++row) {
    const double right =
        labels(row, 0) * std::log(sigmoid(logits(row, 0))) + (1 - labels(row, 0)) * std::log(sigmoid(-logits(row, 0)));
    loss(0, 0) -= (weights.rows > 0 ? weights(row, 0) : 1) * right / static_cast<double>(logits.rows);
  }
  return loss;
}

Mat regression_loss(const Mat& predictions, const Mat& targets, const Mat& weights, double deviation, bool is_huber) {
  Mat loss{1, 1};
  for (Index row = 0; row < predictions.rows; ++row) {
    const double error = std::abs(predictions(row, 0) - targets(row, 0)) / deviation;
    const double huber = error <= 1 ? error * error / 2 : error - 0.5;
    loss(0, 0) += weights(row, 0) * (is_huber ? huber : error * error) / static_cast<double>(predictions.rows);
  }
  return loss;
}

Mat request_loss(const Mat& logits, const Mat& labels, const Mat& weights, const std::vector<Index>& requests) {
  Mat loss{1, 1};
  for (Index row = 0; row < logits.rows; ++row) {
    if (weights(row, 0) == 0) continue;
    double inverse_share = 0;
    for (Index other = 0; other < logits.rows; ++other) {
      if (requests[other] == requests[row])
        inverse_share += weights(other, 0) * std::exp(logits(other, 0) - logits(row, 0));
    }
    loss(0, 0) += weights(row, 0) * labels(row, 0) * std::log(inverse_share) / static_cast<double>(logits.rows);
  }
  return loss;
}

Mat product_logit(Mat a, const Mat& b) {
  for (Index row = 0; row < a.rows; ++row) {
    const double both = sigmoid(a(row, 0)) * sigmoid(b(row, 0));
    a(row, 0) = std::log(both / (1 - both));
  }
  return a;
}

Mat unit_rows(Mat x) {
  for (Index row = 0; row < x.rows; ++row) {
    double squares = 0;
    for (Index column = 0; column < x.width; ++column) squares += x(row, column) * x(row, column);
    for (Index column = 0; column < x.width && squares > 0; ++column) x(row, column) /= std::sqrt(squares);
  }
  return x;
}

Mat rms_norm(Mat x) {
  for (Index row = 0; row < x.rows; ++row) {
    double mean_square = 0;
    for (Index column = 0; column < x.width; ++column)
      mean_square += x(row, column) * x(row, column) / static_cast<double>(x.width);
    for (Index column = 0; column < x.width; ++column) x(row, column) /= std::sqrt(mean_square + 1e-6);
  }
  return x;
}

Mat swiglu(const Mat& x) {
  Mat y{x.rows, x.width / 2};
  for (Index row = 0; row < y.rows; ++row) {
    for (Index column = 0; column < y.width; ++column)
      y(row, column) = x(row, column) * sigmoid(x(row, column)) * x(row, y.width + column);
  }
  return y;
}

Mat causal_attention(const Mat& qkv, const Mat& by_distance, const Lengths& lengths) {
  const std::vector<Index> lists = owners(lengths);
  Mat y{qkv.rows, qkv.width / 3};
  const Index width = y.width / by_distance.width;
  for (Index query = 0; query < y.rows; ++query) {
    for (Index first = 0; first < y.width; first += width) {
      double total = 0;
      for (Index key = query; key >= 0 && lists[key] == lists[query]; --key) {
        double product = 0;
        for (Index at = first; at < first + width; ++at) product += qkv(query, at) * qkv(key, y.width + at);
        const double weight = std::exp(product / std::sqrt(width) + by_distance(query - key, first / width));
        total += weight;
        for (Index at = first; at < first + width; ++at) y(query, at) += weight * qkv(key, 2 * y.width + at);
      }
      for (Index at = first; at < first + width; ++at) y(query, at) /= total;
    }
  }
  return y;
}

Mat catalogue_loss(const Mat& users, const Mat& targets, const Mat& items, const Mat& corrections, double temperature,
                   Index rows_a_click, const std::function<bool(Index, Index)>& rivals,
                   const std::function<double(Index)>& weight) {
  double sum = 0;
  for (Index row = 0; row < users.rows; row += rows_a_click) {
    const auto logit = [&](const Mat& vectors, Index item) {
      double product = 0;
      for (Index column = 0; column < users.width; ++column) product += users(row, column) * vectors(item, column);
      return product / temperature;
    };
    double partition = std::exp(logit(targets, row));
    for (Index item = 0; item < items.rows; ++item)
      partition += rivals(row, item) ? std::exp(logit(items, item) + corrections(item, 0)) : 0;
    sum += weight(row) * (std::log(partition) - logit(targets, row));
  }
  return {1, 1, {sum * static_cast<double>(rows_a_click) / static_cast<double>(users.rows)}};
}

}  // namespace din::plain
