#pragma once

#include <vector>

#include "models/batch_runner.h"

namespace din {

/// One caller's workspace for scoring with some weights, which it only reads.
class Scorer {
 public:
  static constexpr Index kDefaultBatchSize = 2048;

  Scorer(const Weights& weights, ThreadPool& pool, Index batch_size = kDefaultBatchSize);

  /// Takes the memory that scoring `data` needs.
  void reserve(const Dataset& data);
  /// One for each row, in order. It waits for the back end once, however many batches there are.
  std::vector<float> logits(const Dataset& data);

 private:
  void record(Recorder& recorder, const PlacedBatch& batch) const;

  const Weights& weights_;
  Index batch_size_;
  Buffer logits_;
  std::vector<std::uint32_t> order_;
  BatchRunner runner_;
};

}  // namespace din
