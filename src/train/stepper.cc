#include "train/stepper.h"

#include <cstring>

#include "core/copy.h"
#include "dist/team.h"
#include "tables/rows.h"

namespace din {

Stepper::Stepper(const Config& config, const TrainingDraws& draws, const RowMaps& maps, TrainingState& state,
                 ThreadPool& pool, const Dataset* resident_rows)
    : weights_(state.weights),
      optimizer_(state.optimizer),
      backends_(weights_.backends()),
      rule_(config.optimizer.rule()),
      clip_norm_(static_cast<float>(config.optimizer.clip_norm)),
      parts_(config.train.accumulate > 1 || backends_.link != nullptr ? config.train.accumulate : 0),
      shares_statistics_(config.train.shares_statistics),
      precision_(backends_.are_one() ? Precision::kFp32 : config.train.precision),
      gradients_(Buffer::zeros(weights_.backend(), float_bytes(weights_.parameters().size()))),
      accumulated_(parts_ > 1 ? Buffer(weights_.backend(), gradients_.bytes()) : Buffer()),
      loss_list_(weights_.network().graph()),
      tally_(Buffer::zeros(weights_.backend(), loss_list_.size() * sizeof(LossTally))),
      device_keys_(weights_, draws, maps, resident_rows),
      runner_(
          weights_, backends_, config.train.recompute ? Mode::kRecomputing : Mode::kTraining, pool,
          [this](Recorder& recorder, const PlacedBatch& batch) { record(recorder, batch); }, parts_, &device_keys_),
      eager_(weights_.backend()) {}

void Stepper::reserve(const Extents& extents) {
  runner_.reserve(extents);
  if (parts_ > 0) eager_.reserve([this](Recorder& recorder) { record_merge_and_update(recorder, true); });
}

Losses Stepper::losses() const {
  std::string own(tally_.bytes(), '\0');
  weights_.backend().download(own.data(), tally_.as<void>(), own.size());
  Losses losses{.sums = std::vector<double>(loss_list_.size())};
  std::vector<LossTally> tallies(loss_list_.size());
  for (const std::string& of_rank : backends_.team.all_gather(own)) {
    std::memcpy(tallies.data(), of_rank.data(), of_rank.size());
    losses.rows += tallies[0].rows;
    for (std::size_t entry = 0; entry < tallies.size(); ++entry) losses.sums[entry] += tallies[entry].sum;
    for (const LossTally& tally : tallies) {
      if (tally.first_bad_step != 0 && (losses.first_bad_step == 0 || tally.first_bad_step < losses.first_bad_step))
        losses.first_bad_step = tally.first_bad_step;
    }
  }
  return losses;
}

void Stepper::start_losses(const Losses& so_far) {
  std::vector<LossTally> tallies(loss_list_.size());
  for (std::size_t entry = 0; entry < tallies.size() && backends_.team.leads(); ++entry)
    tallies[entry] = {so_far.sum(entry), so_far.rows};
  weights_.backend().upload(tally_.as<void>(), tallies.data(), tally_.bytes());
}

double Stepper::bytes_sent_a_step() {
  double of_tables = 0;
  for (const auto& [store, traffic] : runner_.traffic()) of_tables += static_cast<double>(traffic.bytes_sent());
  const double ranks = backends_.team.size();
  return steps_ == 0 ? 0
                     : of_tables / static_cast<double>(steps_) +
                           2 * (ranks - 1) / ranks * static_cast<double>(gradients_.bytes());
}

Stepper::RowGradients Stepper::sum_row_gradients(Recorder& recorder, const ShardExchange::Inbox& inbox,
                                                 const RowAccess& access) {
  const Index keys = inbox.gradients.rows;
  const Index capacity = std::min(keys, inbox.key_space);
  const RowGradients result{recorder.reserve(sizeof(std::int32_t)), recorder.reserve(float_bytes(keys + 1)),
                            recorder.reserve(float_bytes(capacity * inbox.gradients.width)), capacity, access};
  const KeyGroups groups{recorder.use<std::int32_t>(result.count), recorder.use<std::uint32_t>(result.rows),
                         recorder.temporary<std::int32_t>(keys + 1), recorder.temporary<std::int32_t>(keys + 1)};
  recorder.launch(GroupKeys{inbox.keys, keys, static_cast<std::uint32_t>(inbox.key_space), groups});
  recorder.launch(SumRowGradients{
      groups, inbox.gradients, {recorder.use<float>(result.sums), capacity, inbox.gradients.width, groups.count}});
  recorder.end_stage();
  return result;
}

/// The gradients after the first `unsharded` are of this rank's shards alone.
const float* Stepper::clip(Recorder& recorder, const std::vector<Input>& gradients, Index unsharded) const {
  const Index count = std::ssize(gradients);
  auto* norms = recorder.temporary<double>(count);
  auto* scale = recorder.temporary<float>(1);
  for (Index part = 0; part < count; ++part) {
    if (gradients[part].rows > 0) recorder.launch(SquaredNorm{gradients[part], norms + part});
    if (gradients[part].rows == 0) recorder.launch(Fill{{reinterpret_cast<float*>(norms + part), 1, 2}, 0});
  }
  if (count > unsharded)
    recorder.call([=, link = backends_.link] { link->sum(std::span(norms + unsharded, count - unsharded)); });
  recorder.launch(ClipScale{norms, count, clip_norm_, scale});
  return scale;
}

void Stepper::record_update(Recorder& recorder, const GradientsByStore& of_stores, const Buffer& dense,
                            const BatchHeader* header) const {
  const std::vector<TableMemory::Store>& stores = weights_.tables().stores();
  const auto gradient_of = [&](const RowGradients& summed) {
    if (summed.capacity == 0) return Input{};
    return Input{recorder.use<float>(summed.sums), summed.capacity, summed.access.table.width,
                 recorder.use<std::int32_t>(summed.count)};
  };
  const Output parameters = weights_.parameters();
  std::vector<Input> gradients{{dense.as<float>(), parameters.rows, parameters.width}};
  Index unsharded = 1;
  for (const auto& [store, summed] : of_stores) {
    if (store > 0 && stores[store - 1].bank == stores[store].bank) continue;  // a bank's stores share its gradients
    gradients.insert(stores[store].shards ? gradients.end() : gradients.begin() + unsharded++, gradient_of(summed));
  }
  const float* scale = clip_norm_ > 0 ? clip(recorder, gradients, unsharded) : nullptr;

  recorder.launch(Update{rule_, &header->rates, scale, gradients[0], parameters, optimizer_.memory().as<float>()});
  for (const Blend& blend : weights_.blends(&header->rates)) recorder.launch(blend);
  for (const auto& [store, summed] : of_stores) {
    if (summed.capacity == 0) continue;
    const RowAccess& access = summed.access;
    const std::uint32_t* keys =
        access.distinct_keys != nullptr ? access.distinct_keys : recorder.use<std::uint32_t>(summed.rows);
    recorder.launch(UpdateRows{weights_.network().tables().banks[stores[store].bank].training.rule, &header->rates,
                               scale, gradient_of(summed), keys, access.table, &header->step});
  }
}

void Stepper::record(Recorder& recorder, const PlacedBatch& batch) {
  const Network& network = weights_.network();
  const std::vector<Objective>& objectives = network.graph().objectives();
  Values losses;
  for (const Objective& objective : objectives) losses.push_back(objective.loss);
  BatchPass pass(recorder, weights_, batch, gradients_.as<float>());
  pass.use_precision(precision_);
  pass.forward(losses);
  for (std::size_t at = 0; at < losses.size(); ++at) pass.seed_from(losses[at], &batch.shares()[at].gradient);
  pass.backward();
  pass.use_precision(Precision::kFp32);
  for (std::size_t at = 0; at < losses.size(); ++at) {
    const std::size_t tally = loss_list_.entry_of(objectives[at]);
    pass.launch(TallyLoss{pass.read(losses[at]), &batch.shares()[at].rows, &batch.header()->step,
                          tally_.as<LossTally>() + tally});
  }

  const std::vector<TableMemory::Store>& stores = weights_.tables().stores();
  GradientsByStore of_stores;
  for (std::size_t store = 0; store < stores.size(); ++store) {
    const std::size_t index = stores[store].bank;
    const TableLayout::Bank& bank = network.tables().banks[index];
    if (bank.training.frozen) continue;
    const Input of_keys{recorder.use<float>(pass.key_gradients(index)), batch.layout.banks[index].count, bank.width};
    if (parts_ > 0) {
      recorder.launch(runner_.traffic().at(store).summing(of_keys));
    } else if (store > 0 && stores[store - 1].bank == index) {
      (of_stores[store] = of_stores.at(store - 1)).access = batch.stores[store];
    } else {
      of_stores[store] = sum_row_gradients(recorder, {batch.keys(index), of_keys, bank.rows}, batch.stores[store]);
    }
  }
  if (parts_ == 0) record_update(recorder, of_stores, gradients_, batch.header());
}

void Stepper::record_merge_and_update(Recorder& recorder, bool only_sizes) {
  Link* link = backends_.link;
  const Buffer& dense = step_gradients();
  if (link != nullptr)
    recorder.call([&dense, link] { link->start_sum(std::span(dense.as<float>(), dense.bytes() / sizeof(float))); });
  GradientsByStore of_stores;
  for (const auto& [index, traffic] : runner_.traffic()) {
    const TableMemory::Store& store = weights_.tables().stores()[index];
    if (weights_.network().tables().banks[store.bank].training.frozen) continue;
    const ShardExchange::Inbox inbox = traffic.inbox(only_sizes);
    of_stores[index] = inbox.gradients.rows > 0 ? sum_row_gradients(recorder, inbox, {store.rows}) : RowGradients{};
  }
  if (link != nullptr) recorder.call([link] { link->finish_sum(); });
  record_update(recorder, of_stores, dense, runner_.header());
}

void Stepper::run_part(const BatchRows& part, const BatchHeader& header, bool is_first) {
  Team& team = backends_.team;
  Backend& backend = backends_.compute;
  BatchRows own = part.for_rank(team.rank(), team.size());
  own.team_rows = backends_.link != nullptr && shares_statistics_ ? std::ssize(part.rows) : 0;
  runner_.run(own, header);

  Transfers transfers;
  for (auto& [store, traffic] : runner_.traffic()) traffic.deliver(transfers);
  for (int peer = 1; !shares_statistics_ && peer < team.size(); ++peer) {  // the running ones are rank 0's
    const std::size_t bytes = float_bytes(weights_.network().graph().flat_size(Variable::kStatistic));
    if (team.leads()) transfers.push_back(Transfer::to(peer, weights_.statistics(), bytes));
    if (team.rank() == peer) transfers.push_back(Transfer::from(0, weights_.statistics(), bytes));
  }
  if (backends_.link != nullptr) {
    backends_.link->exchange(transfers);
  } else {
    for_own_transfers(transfers, 0, [&](void* target, const void* source, std::size_t bytes) {
      backend.copy(target, source, bytes);
    });
  }

  if (parts_ == 1) return;
  if (is_first) return backend.copy(accumulated_.as<void>(), gradients_.as<void>(), gradients_.bytes());
  const Output total{accumulated_.as<float>(), weights_.parameters().rows, weights_.parameters().width};
  eager_.run([&](Recorder& recorder) {
    recorder.launch(AddTo{{gradients_.as<float>(), total.rows, total.width}, total});
  });
}

void Stepper::step(const BatchRows& source, const Rates& rates) {
  const BatchHeader header{rates, weights_.begin_step()};
  ++steps_;
  if (parts_ == 0) return runner_.run(source, header);
  for (Index index = 0; index < parts_; ++index) {
    BatchRows part = source.part(source.share(index, parts_));
    part.whole = source.rows;
    if (!part.rows.empty()) run_part(part, header, part.rows.data() == source.rows.data());
  }
  eager_.run([this](Recorder& recorder) { record_merge_and_update(recorder, false); });
  for (auto& [store, traffic] : runner_.traffic()) traffic.clear_pile();
}

}  // namespace din
