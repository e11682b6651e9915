#include "score/scorer.h"

#include <numeric>

#include "core/copy.h"

namespace din {

Scorer::Scorer(const Weights& weights, ThreadPool& pool, Index batch_size)
    : weights_(weights),
      batch_size_(batch_size),
      runner_(weights, pool, [this](Recorder& recorder, const PlacedBatch& batch) { record(recorder, batch); }) {}

void Scorer::record(Recorder& recorder, const PlacedBatch& batch) const {
  BatchPass pass(recorder, weights_, batch, nullptr);
  const Value logits = weights_.network().logits();
  pass.forward({logits});
  pass.launch(CopyToRow{pass.read(logits), logits_.as<float>(), &batch.header()->first_row});
}

void Scorer::reserve(const Dataset& data) {
  if (float_bytes(data.rows()) > logits_.bytes()) {
    runner_.forget_steps();
    logits_ = Buffer(weights_.backend(), float_bytes(data.rows()));
  }
  order_.resize(data.rows());
  std::iota(order_.begin(), order_.end(), 0U);
  runner_.reserve(largest_extents(data, order_, batch_size_));
}

std::vector<float> Scorer::logits(const Dataset& data) {
  if (data.rows() == 0) return {};
  reserve(data);
  for (Index first = 0; first < data.rows(); first += batch_size_) {
    runner_.run(data, batch_of(order_, first, batch_size_), {.first_row = first});
  }
  std::vector<float> result(data.rows());
  weights_.backend().download(result.data(), logits_.as<float>(), float_bytes(data.rows()));
  return result;
}

}  // namespace din
