#include "models/batch_runner.h"

#include <cstring>

#include "dist/team.h"
#include "models/retriever.h"

namespace din {

BatchRunner::BatchRunner(const Network& network, const Weights& weights, Backends backends, Mode mode, ThreadPool& pool,
                         StepScript script, Index parts)
    : stores_(weights.tables().stores()),
      network_(network),
      backend_(backends.compute),
      team_(backends.team),
      mode_(mode),
      pool_(pool),
      script_(std::move(script)) {
  for (Index history = 0; history < network.list_count(); ++history) {
    if (const Network::Search* search = network.search(history); search != nullptr && search->embedder)
      retrievers_[history] = std::make_unique<Retriever>(weights, backends, history, pool);
  }
  for (std::size_t store = 0; store < stores_.size(); ++store) {
    if (!network.reads_bank(stores_[store].bank)) continue;
    const TableLayout::Bank& bank = network_.tables().banks[stores_[store].bank];
    const Index piled = bank.training.frozen ? 0 : parts;
    if (stores_[store].shards || piled > 0) traffic_.try_emplace(store, stores_[store], bank.rows, piled, backends);
    if (!stores_[store].apart) continue;
    exchanges_.try_emplace(store, stores_[store].rows, bank.rows, mode != Mode::kScoring && !bank.training.frozen,
                           backends, pool);
  }
}

BatchRunner::~BatchRunner() = default;

PlacedBatch BatchRunner::place(Recorder& recorder, const BatchLayout& layout) const {
  PlacedBatch batch{layout, feed_->address()};
  for (std::size_t store = 0; store < stores_.size(); ++store) {
    const std::size_t bank = stores_[store].bank;
    const Index keys = layout.banks[bank].count;
    batch.stores.push_back(exchanges_.contains(store) ? exchanges_.at(store).record(recorder, keys)
                           : traffic_.contains(store) ? traffic_.at(store).access(batch.keys(bank), keys)
                                                      : RowAccess{stores_[store].rows, batch.keys(bank), nullptr});
  }
  return batch;
}

Plan BatchRunner::make_room(const BatchLayout& layout) {
  for (auto& [store, exchange] : exchanges_) {
    if (exchange.reserve(layout.banks[stores_[store].bank].count)) forget_steps();
  }
  for (auto& [store, traffic] : traffic_) {
    if (traffic.reserve(layout.banks[stores_[store].bank].count)) forget_steps();
  }
  if (layout.bytes > feed_bytes_) {
    forget_steps();
    feed_bytes_ = 0;
    feed_.reset();
    feed_ = backend_.make_feed(layout.bytes);
    feed_bytes_ = layout.bytes;
  }
  Plan plan(backend_, [this, &layout](Recorder& recorder) { script_(recorder, place(recorder, layout)); });
  if (plan.arena_bytes() > arena_.bytes()) {
    forget_steps();
    arena_ = {};  // never both at once
    arena_ = Buffer(backend_, plan.arena_bytes());
  }
  return plan;
}

const BatchRunner::Step& BatchRunner::step_for(const Extents& extents) {
  if (const auto found = steps_.find(extents); found != steps_.end()) return found->second;
  constexpr std::size_t kMostSteps = 512;  // several histories multiply the buckets
  if (steps_.size() >= kMostSteps) forget_steps();
  const BatchLayout layout(network_, mode_, extents);
  Launch launch = make_room(layout).compile(arena_);
  return steps_.emplace(extents, Step{layout, std::move(launch)}).first->second;
}

void BatchRunner::start_traffic() {
  std::vector<Index> counts;
  for (int peer = 0; peer < team_.size(); ++peer) {
    counts.push_back(0);  // so that the ranks hear from each other in any case
    for (const auto& [store, traffic] : traffic_) counts.push_back(traffic.outgoing()[peer]);
  }
  counts = team_.all_to_all(counts);
  std::size_t column = 0;
  for (auto& [store, traffic] : traffic_) {
    ++column;
    for (int peer = 0; peer < team_.size(); ++peer)
      traffic.incoming()[peer] = counts[peer * (traffic_.size() + 1) + column];
    traffic.fetch(&header()->step, &header()->average_scale);
  }
}

void BatchRunner::run(const BatchRows& source, const BatchHeader& header) {
  std::optional<Range> range(std::in_place, backend_, "batch");
  selection_.select(source, pool_, [&](Index history, std::vector<std::int32_t>& positions) {
    settle();
    retrievers_.at(history)->find(selection_, header, positions);
  });
  const Step& step = step_for(selection_.extents());
  std::byte* batch = feed_->next();
  std::memcpy(batch, &header, sizeof header);
  pack_batch(network_, step.layout, selection_, batch, pool_);
  for (auto& [store, exchange] : exchanges_) {
    const BatchLayout::Keys& keys = step.layout.banks[stores_[store].bank];
    exchange.send(reinterpret_cast<const std::uint32_t*>(batch + keys.place), keys.count);
  }
  for (auto& [store, traffic] : traffic_) {
    const BatchLayout::Keys& keys = step.layout.banks[stores_[store].bank];
    traffic.plan(reinterpret_cast<std::uint32_t*>(batch + keys.place), keys.count);
  }
  feed_->send(step.layout.bytes);
  if (!traffic_.empty() || team_.size() > 1) start_traffic();
  range.emplace(backend_, mode_ == Mode::kScoring ? "score" : "step");
  step.launch();
  for (auto& [store, exchange] : exchanges_) exchange.fetch();
}

void BatchRunner::settle() {
  for (auto& [store, exchange] : exchanges_) exchange.settle();
}

}  // namespace din
