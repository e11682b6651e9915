#include "batch/batch_runner.h"

#include <cstring>

#include "batch/packing.h"
#include "batch/retriever.h"
#include "dist/team.h"

namespace din {

BatchRunner::BatchRunner(const Network& network, const Weights& weights, Backends backends, Mode mode, ThreadPool& pool,
                         StepScript script, Index parts, const DeviceKeys* device_keys)
    : stores_(weights.tables().stores()),
      network_(network),
      backend_(backends.compute),
      team_(backends.team),
      mode_(mode),
      pool_(pool),
      script_(std::move(script)),
      device_keys_(device_keys) {
  for (Index history = 0; history < network.list_count(); ++history) {
    if (const Network::Search* search = network.search(history); search != nullptr && search->embedder)
      retrievers_[history] = std::make_unique<Retriever>(weights, backends, history, pool);
  }
  for (std::size_t store = 0; store < stores_.size(); ++store) {
    if (!network.reads_bank(stores_[store].bank)) continue;
    const TableLayout::Bank& bank = network_.tables().banks[stores_[store].bank];
    const Index received = bank.training.frozen ? 0 : parts;
    if (stores_[store].shards || received > 0)
      traffic_.try_emplace(store, stores_[store], bank.rows, received, backends);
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

BatchRunner::Plans BatchRunner::make_room(const BatchLayout& layout) {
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
  const auto draw_and_sort = [this, &layout](Recorder& recorder) {
    if (device_keys_ != nullptr) device_keys_->record(recorder, layout, feed_->address());
    const PlacedBatch batch{layout, feed_->address()};
    for (const auto& [store, traffic] : traffic_)
      traffic.record_sort(recorder, batch.keys(stores_[store].bank), layout.banks[stores_[store].bank].count);
  };
  const auto rest = [this, &layout, draw_and_sort](Recorder& recorder) {
    if (traffic_.empty()) draw_and_sort(recorder);
    script_(recorder, place(recorder, layout));
  };
  Plans plans{{backend_, draw_and_sort}, {backend_, rest}};
  const std::size_t arena_bytes = std::max(plans.sort.arena_bytes(), plans.rest.arena_bytes());
  if (arena_bytes > arena_.bytes()) {
    forget_steps();
    arena_ = {};  // never both at once
    arena_ = Buffer(backend_, arena_bytes);
  }
  return plans;
}

const BatchRunner::Step& BatchRunner::step_for(const Extents& extents) {
  if (const auto found = steps_.find(extents); found != steps_.end()) {
    found->second.last_use = ++uses_;
    return found->second;
  }
  constexpr std::size_t kMostSteps = 512;  // several histories multiply the buckets
  if (steps_.size() >= kMostSteps)
    steps_.erase(std::ranges::min_element(steps_, {}, [](const auto& step) { return step.second.last_use; }));
  const BatchLayout layout(network_, mode_, extents, device_share());
  Plans plans = make_room(layout);
  Step step{layout, traffic_.empty() ? Launch() : plans.sort.compile(arena_), plans.rest.compile(arena_), ++uses_};
  return steps_.emplace(extents, std::move(step)).first->second;
}

void BatchRunner::start_traffic() {
  for (auto& [store, traffic] : traffic_) traffic.await_counts();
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
  plan_.make(source, pool_, [&](Index history, std::vector<std::int32_t>& positions) {
    settle();
    retrievers_.at(history)->find(plan_, header, positions);
  });
  const Step& step = step_for(plan_.extents());
  std::byte* batch = feed_->next();
  std::memcpy(batch, &header, sizeof header);
  pack_batch(network_, step.layout, plan_, batch, pool_);
  for (auto& [store, exchange] : exchanges_) {
    const BatchLayout::Keys& keys = step.layout.banks[stores_[store].bank];
    exchange.send(reinterpret_cast<const std::uint32_t*>(batch + keys.place), keys.count);
  }
  feed_->send(step.layout.packed_bytes);
  if (step.sort) step.sort();
  bool fetches = false;
  for (auto& [store, traffic] : traffic_) {
    traffic.request_counts(step.layout.banks[stores_[store].bank].count);
    fetches |= traffic.fetches();
  }
  // Unless rows must be fetched first, the device has the step to work on while the host waits for the counts.
  if (fetches) start_traffic();
  range.emplace(backend_, mode_ == Mode::kScoring ? "score" : "step");
  step.launch();
  if (!fetches && (!traffic_.empty() || team_.size() > 1)) start_traffic();
  for (auto& [store, exchange] : exchanges_) exchange.fetch();
}

void BatchRunner::settle() {
  for (auto& [store, exchange] : exchanges_) exchange.settle();
}

}  // namespace din
