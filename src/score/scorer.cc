#include "score/scorer.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "core/copy.h"
#include "core/interruption.h"
#include "dist/team.h"
#include "metrics/metrics.h"

namespace din {

Scorer::Scorer(const Weights& weights, Backends backends, ThreadPool& pool, Index batch_size)
    : weights_(weights),
      backends_(backends),
      batch_size_(batch_size),
      attention_(weights.network().outputs().attention.size()),
      runner_(weights, backends, Mode::kScoring, pool,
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
  buffer = Buffer(backends_.compute, float_bytes(floats));
}

RowIndices Scorer::all_rows(const Dataset& data) {
  order_.resize(data.rows());
  std::iota(order_.begin(), order_.end(), 0U);
  return order_;
}

void Scorer::reserve(const Dataset& data) { reserve(data, all_rows(data)); }

void Scorer::reserve(const Dataset& data, RowIndices rows) {
  const Extents largest = largest_extents(weights_.network(), data, rows, batch_size_);
  grow(logits_, std::ssize(rows) + 1);  // the last for a row that only stands in
  for (std::size_t list = 0; list < attention_.size(); ++list) grow(attention_[list], largest.positions[list]);
  runner_.reserve(largest);
}

std::vector<float> Scorer::logits(const Dataset& data, const RowMaps& maps, Attention* attention) {
  return run({data, maps, all_rows(data)}, attention);
}

void Scorer::note_attention(Index history, const BatchRows& batch, std::vector<float>& weights) const {
  const Dataset::List& list = batch.data.lists[history];
  std::vector<Index> events;
  for (Index row = 0; row < std::ssize(batch.rows); ++row) {
    const auto kept = runner_.plan().events(history).positions(row);
    for (Index at = 0; at < (kept ? std::ssize(*kept) : list.length(batch.rows[row])); ++at)
      events.push_back(list.offsets[batch.rows[row]] + (kept ? (*kept)[at] : at));
  }
  std::vector<float> found(events.size());
  backends_.compute.download(found.data(), attention_[history].as<float>(), float_bytes(std::ssize(found)));
  weights.resize(list.offsets.back(), NAN);
  for (std::size_t at = 0; at < events.size(); ++at) weights[events[at]] = found[at];
}

std::vector<float> Scorer::run(const BatchRows& all, Attention* attention) {
  const Index rows = std::ssize(all.rows);
  if (rows == 0) return {};
  reserve(all.data, all.rows);
  if (attention != nullptr) attention->assign(attention_.size(), {});
  Backend& backend = backends_.compute;
  if (backends_.link != nullptr) backend.zero(logits_.as<void>(), logits_.bytes());
  const Index rows_at_a_time = batch_size_ * backends_.team.size();
  for (Index first = 0; first < rows; first += rows_at_a_time) {
    Interruption::check();
    const RowIndices batch = batch_of(all.rows, first, rows_at_a_time);
    const BatchRows own = all.part(batch).for_rank(backends_.team.rank(), backends_.team.size());
    runner_.run(own, {.step = weights_.step() + 1,
                      .first_row = own.stands_in ? rows : own.rows.data() - all.rows.data(),
                      .average_scale = weights_.average_scale()});
    for (Index list = 0; attention != nullptr && list < std::ssize(attention_); ++list)
      note_attention(list, own, (*attention)[list]);
  }
  if (backends_.link != nullptr) backends_.link->sum(std::span(logits_.as<float>(), rows));
  std::vector<float> result(rows);
  backend.download(result.data(), logits_.as<float>(), float_bytes(rows));
  for (float& logit : result) logit += weights_.network().logit_correction();
  return result;
}

float checked_score(float logit, Index row, const std::string& input) {
  if (!std::isnan(logit)) return click_probability(logit);
  throw RunError(
      fmt::format("{}: the score of row {} is not a number.\n  The model's weights overflow. Train it again with a "
                  "lower optimizer.lr.",
                  input, row + 1));
}

}  // namespace din
