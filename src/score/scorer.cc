#include "score/scorer.h"

#include <numeric>

#include "core/copy.h"

namespace din {

Scorer::Scorer(const Weights& weights, ThreadPool& pool, Index batch_size)
    : weights_(weights),
      batch_size_(batch_size),
      attention_(weights.network().outputs().attention.size()),
      runner_(weights, Mode::kScoring, pool,
              [this](Recorder& recorder, const PlacedBatch& batch) { record(recorder, batch); }) {}

void Scorer::record(Recorder& recorder, const PlacedBatch& batch) const {
  BatchPass pass(recorder, weights_, batch, nullptr);
  const ModelOutputs& outputs = weights_.network().outputs();
  for (std::size_t list = 0; list < attention_.size(); ++list) {
    pass.bind(outputs.attention[list], Place::outside(attention_[list].as<float>()));
  }
  pass.forward({outputs.logits});
  pass.launch(CopyToRow{pass.read(outputs.logits), logits_.as<float>(), &batch.header()->first_row});
}

void Scorer::grow(Buffer& buffer, Index floats) {
  if (float_bytes(floats) <= buffer.bytes()) return;
  runner_.forget_steps();
  buffer = Buffer(weights_.backend(), float_bytes(floats));
}

void Scorer::reserve(const Dataset& data) {
  order_.resize(data.rows());
  std::iota(order_.begin(), order_.end(), 0U);
  const Extents largest = largest_extents(weights_.network(), data, order_, batch_size_);
  grow(logits_, data.rows());
  for (std::size_t list = 0; list < attention_.size(); ++list) grow(attention_[list], largest.positions[list]);
  runner_.reserve(largest);
}

std::vector<float> Scorer::logits(const Dataset& data, Attention* attention) {
  if (data.rows() == 0) return {};
  reserve(data);
  if (attention != nullptr) attention->resize(attention_.size());
  for (Index first = 0; first < data.rows(); first += batch_size_) {
    const RowIndices batch = batch_of(order_, first, batch_size_);
    runner_.run({data, batch}, {.first_row = first});
    for (std::size_t list = 0; attention != nullptr && list < attention_.size(); ++list) {
      const std::vector<Index>& offsets = data.lists[list].offsets;
      (*attention)[list].resize(offsets.back());
      weights_.backend().download((*attention)[list].data() + offsets[first], attention_[list].as<float>(),
                                  float_bytes(offsets[first + std::ssize(batch)] - offsets[first]));
    }
  }
  std::vector<float> result(data.rows());
  weights_.backend().download(result.data(), logits_.as<float>(), float_bytes(data.rows()));
  return result;
}

}  // namespace din
