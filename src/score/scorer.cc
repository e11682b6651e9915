#include "score/scorer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/copy.h"
#include "core/interruption.h"
#include "dist/team.h"

namespace din {

Scorer::Scorer(const Weights& weights, Backends backends, ThreadPool& pool, Value result, Index batch_size)
    : weights_(weights),
      backends_(backends),
      result_(result),
      batch_size_(batch_size),
      attention_(weights.network().graph().outputs(GraphOutput::kAttention).size()),
      runner_(weights, backends, Mode::kScoring, pool,
              [this](Recorder& recorder, const PlacedBatch& batch) { record(recorder, batch); }) {}

void Scorer::record(Recorder& recorder, const PlacedBatch& batch) const {
  BatchPass pass(recorder, weights_, batch, nullptr);
  const Network& network = weights_.network();
  const Values attention = network.graph().outputs(GraphOutput::kAttention);
  for (std::size_t list = 0; list < attention_.size(); ++list) {
    pass.bind(attention[list], Place::outside(attention_[list].as<float>()));
  }
  pass.use_precision(weights_.scoring_precision());
  pass.forward({result_});
  pass.use_precision(Precision::kFp32);
  pass.launch(CopyToRow{pass.read(result_), outputs_.as<float>(), &batch.header()->first_row});
}

void Scorer::grow(Buffer& buffer, Index floats) {
  if (float_bytes(floats) <= buffer.bytes()) return;
  runner_.forget_steps();
  buffer = Buffer(backends_.compute, std::max(float_bytes(floats), buffer.bytes() + buffer.bytes() / 2));
}

RowIndices Scorer::all_rows(const Dataset& data) {
  order_.resize(data.rows());
  std::iota(order_.begin(), order_.end(), 0U);
  return order_;
}

void Scorer::reserve(const Dataset& data) { reserve(data, all_rows(data), true); }

void Scorer::reserve(const Dataset& data, RowIndices rows, bool reserves_steps) {
  const Extents largest = largest_extents(weights_.network(), data, rows, batch_size_);
  // Beyond the rows come those that fill a lone batch up, or one that only stands in.
  grow(outputs_, (bucket_of_rows(std::ssize(rows)) + 1) * result_.width);
  for (std::size_t list = 0; list < attention_.size(); ++list) {
    const Index filled = (bucket_of_rows(largest.rows) - largest.rows) * data.lists[list].length(rows.back());
    grow(attention_[list], (largest.positions[list] + filled) * 9 / 8 + Extents::kPositionUnit);
  }
  if (reserves_steps) runner_.reserve(largest);
}

BatchRows Scorer::filled_up(const BatchRows& batch) {
  const Index rows = std::min(bucket_of_rows(std::ssize(batch.rows)), batch_size_);
  if (rows == std::ssize(batch.rows)) return batch;
  filled_rows_.assign(batch.rows.begin(), batch.rows.end());
  filled_rows_.resize(rows, batch.rows.back());
  filled_row_features_.assign(batch.row_features.begin(), batch.row_features.end());
  for (Index row = std::ssize(batch.rows); row < rows && !batch.row_features.empty(); ++row)
    filled_row_features_.insert(filled_row_features_.end(), batch.row_features.end() - batch.row_feature_count(),
                                batch.row_features.end());
  return {.data = batch.data,
          .maps = batch.maps,
          .rows = filled_rows_,
          .row_features = filled_row_features_,
          .known_states = batch.known_states};
}

std::vector<float> Scorer::predict(const Dataset& data, const RowMaps& maps, Attention* attention) {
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
  reserve(all.data, all.rows, rows > batch_size_);
  if (attention != nullptr) attention->assign(attention_.size(), {});
  Backend& backend = backends_.compute;
  if (backends_.link != nullptr) backend.zero(outputs_.as<void>(), outputs_.bytes());
  // Requests differ in size, and each size would need a recorded step of its own.
  const bool is_one_request = rows <= batch_size_ && backends_.team.size() == 1 && attention == nullptr;
  const Index team_rows = batch_size_ * backends_.team.size();
  for (Index first = 0; first < rows; first += team_rows) {
    Interruption::check();
    const RowIndices batch = batch_of(all.rows, first, team_rows);
    const BatchRows own = all.part(batch).for_rank(backends_.team.rank(), backends_.team.size());
    runner_.run(is_one_request ? filled_up(own) : own,
                {.step = weights_.step() + 1,
                 .first_row = own.stands_in ? rows : own.rows.data() - all.rows.data(),
                 .average_scale = weights_.average_scale()});
    for (Index list = 0; attention != nullptr && list < std::ssize(attention_); ++list)
      note_attention(list, own, (*attention)[list]);
  }
  std::vector<float> result(rows * result_.width);
  if (backends_.link != nullptr) backends_.link->sum(std::span(outputs_.as<float>(), result.size()));
  backend.download(result.data(), outputs_.as<float>(), float_bytes(std::ssize(result)));
  if (result_.id == weights_.network().task_outputs().id) outputs_to_predictions(weights_.network().tasks(), result);
  return result;
}

std::vector<std::string> Scoring::column_names() const {
  std::vector<std::string> names{"score"};
  for (const std::string& task : names_of(tasks_)) names.push_back("score_" + task);
  return names;
}

std::vector<float> Scoring::of_tasks(std::span<const float> predictions) const {
  std::vector<float> scores;
  for (std::size_t task = 0; task < tasks_.size() && are_named(tasks_); ++task)
    scores.push_back(score_of(tasks_[task], predictions[task]));
  return scores;
}

float Scoring::blended(std::span<const float> predictions, Index row, const std::string& input) const {
  if (std::none_of(predictions.begin(), predictions.end(), [](float prediction) { return std::isnan(prediction); }))
    return blended_score(tasks_, blend_, predictions);
  throw RunError(
      fmt::format("{}: the score of row {} is not a number.\n  The model's weights overflow. Train it again with a "
                  "lower optimizer.lr.",
                  input, row + 1));
}

}  // namespace din
