#pragma once

#include <vector>

#include "models/batch_runner.h"

namespace din {

/// One caller's workspace for scoring with some weights, which it only reads.
class Scorer {
 public:
  static constexpr Index kDefaultBatchSize = 2048;

  /// For each history, the weight of each event of a Dataset.
  using Attention = std::vector<std::vector<float>>;

  Scorer(const Weights& weights, ThreadPool& pool, Index batch_size = kDefaultBatchSize);

  /// Takes the memory that scoring `data` needs.
  void reserve(const Dataset& data);
  /// One for each row, in order. It waits for the back end once, or with `attention` once a batch.
  std::vector<float> logits(const Dataset& data, Attention* attention = nullptr);

 private:
  void record(Recorder& recorder, const PlacedBatch& batch) const;
  void grow(Buffer& buffer, Index floats);

  const Weights& weights_;
  Index batch_size_;
  Buffer logits_;
  std::vector<Buffer> attention_;  // of the latest batch
  std::vector<std::uint32_t> order_;
  BatchRunner runner_;
};

}  // namespace din
