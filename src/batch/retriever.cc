#include "batch/retriever.h"

#include "core/raw_bytes.h"
#include "dist/team.h"

namespace din {

Retriever::Retriever(const Weights& weights, Backends backends, Index history, ThreadPool& pool)
    : weights_(weights),
      backends_(backends),
      history_(history),
      search_(*weights.network().search(history)),
      runner_(*search_.embedder, weights, backends, Mode::kScoring, pool,
              [this](Recorder& recorder, const PlacedBatch& batch) { record(recorder, batch); }),
      eager_(backends.compute) {}

Matrix<std::uint32_t> Retriever::codes() const {
  const Index words = search_.spec.code_words(search_.embedder->events().width);
  return {codes_.as<std::uint32_t>(), static_cast<Index>(codes_.bytes() / float_bytes(words)), words};
}

void Retriever::record(Recorder& recorder, const PlacedBatch& batch) const {
  BatchPass pass(recorder, *search_.embedder, weights_, batch, nullptr);
  const Value events = search_.embedder->events();
  pass.forward({events});
  const Input projections =
      search_.projections ? Input{weights_.address_of(search_.projections), events.width, search_.spec.bits} : Input{};
  pass.launch(EncodeEvents{pass.read(events), projections, codes(), &batch.header()->first_row});
}

std::int32_t Retriever::slot_of(const BatchRows& source, const std::uint32_t* words) {
  rows_.clear();
  for (const InputColumn& field : search_.fields) {
    const std::uint32_t* word = words + (&field - search_.fields.data());
    const Dataset::List& bags = source.data.bags[field.table];
    const std::span ids = field.is_bag() ? std::span(bags.words(*word), bags.length(*word)) : std::span(word, 1);
    if (field.is_bag()) rows_.push_back(static_cast<std::uint32_t>(ids.size()));
    const Index parts = weights_.network().tables().tables[field.table].spec.parts;
    for (const std::uint32_t code : ids) {
      for (Index part = 0; part < parts; ++part) rows_.push_back(source.maps[field.table][code * parts + part]);
    }
  }
  const Index known = known_.size();
  const Index number = known_.add(raw_bytes(rows_));
  if (number > known) new_events_.insert(new_events_.end(), words, words + search_.fields.size());
  return static_cast<std::int32_t>(number - 1);
}

bool Retriever::assign_slots(const BatchPlan& plan) {
  constexpr Index kMostWords = Index{1} << 26;  // that are kept for later batches
  const BatchRows& source = plan.source();
  const Dataset::List& list = source.data.lists[history_];
  if (std::exchange(revision_, weights_.revision()) != weights_.revision() ||
      known_.size() * (codes().width + 12) > kMostWords)
    known_ = {};
  const bool was_empty = known_.size() == 0;
  queries_.clear();
  slots_.clear();
  new_events_.clear();
  Index positions = 0;
  for (Index row = 0; row < std::ssize(source.rows); ++row) {
    const Index length = list.length(source.rows[row]);
    if (length <= search_.spec.top) continue;
    const bool repeats = row > 0 && source.rows[row] == source.rows[row - 1];  // as in ranking
    for (Index event = 0; !repeats && event < length; ++event)
      slots_.push_back(slot_of(source, list.words(source.rows[row]) + event * list.fields));
    queries_.push_back({slot_of(source, plan.row_features_of(row) + search_.first_target),
                        static_cast<std::int32_t>(std::ssize(slots_) - length), static_cast<std::int32_t>(length),
                        static_cast<std::int32_t>(positions)});
    require_few_ids(positions += length);
  }
  if (known_.size() <= codes().rows) return true;
  require_few_ids(known_.size() * codes().width);
  const std::size_t bytes = float_bytes(2 * known_.size() * codes().width);
  runner_.forget_steps();
  codes_ = {};
  codes_ = Buffer(backends_.compute, bytes);
  if (!was_empty) known_ = {};
  return was_empty;
}

/// They go through the usual look-ups, as the history of a batch of one row.
void Retriever::encode_new_slots(const BatchRows& source, BatchHeader header) {
  const Index fields = std::ssize(search_.fields);
  const std::array<Index, 2> offsets{0, std::ssize(new_events_) / fields};
  if (offsets[1] == 0 && backends_.team.size() == 1) return;
  Dataset events = source.data;
  events.lists = {{fields, offsets, new_events_}};
  const std::array<std::uint32_t, 1> only_row{};
  header.first_row = known_.size() - offsets[1];
  runner_.run({events, source.maps, only_row}, header);
}

void Retriever::find(const BatchPlan& plan, const BatchHeader& header, std::vector<std::int32_t>& positions) {
  if (!assign_slots(plan)) assign_slots(plan);
  const Index revision = std::exchange(revision_, -1);  // if this is interrupted, the new slots have no codes
  encode_new_slots(plan.source(), header);
  revision_ = revision;
  positions.resize(queries_.size() * search_.spec.top);
  if (queries_.empty()) return;

  Backend& backend = backends_.compute;
  const std::size_t slots_at = footprint(std::span(queries_).size_bytes());
  const std::size_t result_at = slots_at + footprint(std::span(slots_).size_bytes());
  if (const std::size_t bytes = result_at + std::span(positions).size_bytes(); bytes > staging_.bytes()) {
    staging_ = {};
    staging_ = Buffer(backend, bytes + bytes / 4);
  }
  auto* slots = reinterpret_cast<std::int32_t*>(staging_.as<std::byte>() + slots_at);
  auto* result = reinterpret_cast<std::int32_t*>(staging_.as<std::byte>() + result_at);
  backend.upload(staging_.as<void>(), queries_.data(), std::span(queries_).size_bytes());
  backend.upload(slots, slots_.data(), std::span(slots_).size_bytes());
  const FindNearest search{search_.spec.type == RetrievalSpec::kExact,
                           codes(),
                           staging_.as<Query>(),
                           slots,
                           std::ranges::max(queries_, {}, &Query::length).length,
                           queries_.back().earlier + queries_.back().length,
                           {result, std::ssize(queries_), search_.spec.top}};
  eager_.run([&](Recorder& recorder) { recorder.launch(search); });
  backend.download(positions.data(), result, std::span(positions).size_bytes());
}

}  // namespace din
