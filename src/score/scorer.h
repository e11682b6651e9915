#pragma once

#include <vector>

#include "batch/batch_runner.h"
#include "metrics/predictions.h"

namespace din {

/// One caller's workspace for scoring with some weights, which it only reads.
class Scorer {
 public:
  static constexpr Index kDefaultBatchSize = 2048;

  /// For each history, the weight of each event of a Dataset. NaN where retrieval has left it out.
  using Attention = std::vector<std::vector<float>>;

  Scorer(const Weights& weights, ThreadPool& pool, Index batch_size = kDefaultBatchSize)
      : Scorer(weights, weights.backends(), pool, batch_size) {}
  /// On back ends of its own, which share the weights' memory.
  Scorer(const Weights& weights, Backends backends, ThreadPool& pool, Index batch_size = kDefaultBatchSize)
      : Scorer(weights, backends, pool, weights.network().task_outputs(),
               rows_at_a_time(weights.network(), batch_size)) {}

  /// It gives that value of the graph in place of the predictions, such as a shortlist's vectors.
  Scorer(const Weights& weights, Backends backends, ThreadPool& pool, Value result,
         Index batch_size = kDefaultBatchSize);

  /// Returns so many rows, or fewer if a sequence encoder's activations for their events would outgrow any cache.
  static Index rows_at_a_time(const Network& network, Index most = kDefaultBatchSize) {
    return network.sequence() ? std::min(most, (Index{1} << 15) / network.sequence()->max_length) : most;
  }

  /// Takes the memory that scoring `data` needs.
  void reserve(const Dataset& data);
  /// Returns the predictions, [rows, tasks]. It waits for the back end once, or with `attention` once a batch.
  /// Ranks share the rows out, and each gets all predictions.
  std::vector<float> predict(const Dataset& data, const RowMaps& maps, Attention* attention = nullptr);

  /// The same for any rows, in any order.
  std::vector<float> predict(const BatchRows& all) { return run(all, nullptr); }

 private:
  /// They last until the next call.
  RowIndices all_rows(const Dataset& data);
  void reserve(const Dataset& data, RowIndices rows, bool reserves_steps);
  /// Repeats the last row up to bucket_of_rows(). The result lasts until the next call.
  BatchRows filled_up(const BatchRows& batch);
  std::vector<float> run(const BatchRows& all, Attention* attention);
  void record(Recorder& recorder, const PlacedBatch& batch) const;
  void note_attention(Index history, const BatchRows& batch, std::vector<float>& weights) const;
  void grow(Buffer& buffer, Index floats);

  const Weights& weights_;
  Backends backends_;
  Value result_;
  Index batch_size_;
  Buffer outputs_;
  std::vector<Buffer> attention_;  // of the latest batch
  std::vector<std::uint32_t> order_;
  std::vector<std::uint32_t> filled_rows_;
  std::vector<std::uint32_t> filled_row_features_;
  BatchRunner runner_;
};

/// Turns a model's predictions into the scores that users see.
class Scoring {
 public:
  /// Throws InputError if `overrides` do not suit the tasks, which must outlive this.
  explicit Scoring(const Tasks& tasks, const BlendOverrides& overrides = {})
      : tasks_(tasks), blend_(blend_of(tasks, overrides)) {}

  /// Returns "score", and then "score_NAME" for each named task.
  std::vector<std::string> column_names() const;
  /// Returns the predictions of one row among those of many.
  std::span<const float> of_row(std::span<const float> predictions, Index row) const {
    return predictions.subspan(row * tasks_.size(), tasks_.size());
  }
  /// Returns the blended score of `input`'s row, counted from 0. Throws RunError if a prediction is not a number.
  float blended(std::span<const float> predictions, Index row, const std::string& input) const;
  /// Returns the named tasks' own scores of one row.
  std::vector<float> of_tasks(std::span<const float> predictions) const;

 private:
  const Tasks& tasks_;
  BlendWeights blend_;
};

}  // namespace din
