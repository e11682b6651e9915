#include "train/job.h"

#include <numeric>
#include <tuple>

#include "batch/shared_histories.h"
#include "core/log.h"
#include "core/random.h"
#include "data/checks.h"
#include "data/order.h"
#include "data/statistics.h"
#include "train/sizing.h"

namespace din {
namespace {

/// The checks that need no rows come before the reading.
std::unique_ptr<EarlierRun> check_and_open_earlier(Config& config, const Device& device) {
  require_room_for_fixed_tables(config, device);
  if (config.train.warm_start.empty()) return nullptr;
  auto earlier = std::make_unique<EarlierRun>(config);
  inherit_id_rule(config, earlier->model.config.data.read.ids);
  return earlier;
}

TrainingDraws prepare_draws(const Config& config, const Splits& splits) {
  const Schema& schema = config.schema;
  TrainingDraws draws{.seed = config.train.seed, .mean_weight = mean_weight(splits.train())};
  for (std::size_t history = 0; history < schema.histories.size(); ++history) {
    std::optional<NegativeSampler>& sampler = draws.negatives.emplace_back();
    if (!config.model.has_auxiliary_loss() || !schema.histories[history].negatives.empty()) continue;
    sampler.emplace(schema, history, splits.train(), splits.training_ids, config.model.negative_exponent, draws.seed);
  }
  if (config.train.fresh_negatives) draws.targets.emplace(schema, splits.train(), splits.training_ids, draws.seed);
  return draws;
}

}  // namespace

Job::Job(Config job_config, Device& job_device)
    : config(std::move(job_config)),
      device(job_device),
      earlier(check_and_open_earlier(config, device)),
      splits(load_splits(config.data, config.schema, config.tables.size(), *device.pool)),
      tables(count_in_steps(config, steps_per_epoch()), splits, earlier.get(), *device.pool),
      network(config.schema, tables.indexes, config.model),
      draws(prepare_draws(config, splits)) {
  for (const std::string& suspicion :
       find_suspicions(config.schema, splits, config.data.files[kTrain].string(), !config.recipe.empty()))
    log_warning("{}", suspicion);
  splits.forget_ids();
  if (config.train.grouped) {
    draws.groups_rows = true;
    group_starts = find_group_starts(network, splits.train());
    if (std::ssize(group_starts) - 1 == splits.train().rows())
      log_warning("{}: \"train.grouped\" has no effect: no two neighbouring training rows have the same histories.",
                  config.file);
  }
  std::tie(on_host, copy_for_saving) = plan_memory(*this);
  for (std::size_t table = 0; table < on_host.size(); ++table) {
    tables.reports[table].on_host = on_host[table];
    tables.reports[table].sharded = config.tables[table].placement == Placement::kSharded;
  }

  if (config.train.precision != Precision::kFp32 && device.backends().are_one())
    log_warning("{}: \"train.precision\" has no effect: the CPU computes in float32.", config.file);
  if (config.model.trains_on_cudnn && device.backend->name() != "cuda") {
    log_warning("{}: \"train.cudnn\" has no effect: the device is not a GPU.", config.file);
  }
}

std::vector<std::uint32_t> Job::epoch_order(Index epoch) const {
  const Random random = Random(config.train.seed, "order").stream(epoch);
  if (config.train.shuffle)
    return config.train.grouped ? shuffled_groups(group_starts, random) : shuffled_rows(splits.train().rows(), random);
  std::vector<std::uint32_t> order(splits.train().rows());
  std::iota(order.begin(), order.end(), 0U);
  return order;
}

bool Job::saves_midway() const {
  const Index first_validation = splits.parts[kValid] ? config.train.eval_steps.value_or(total_steps()) : total_steps();
  return std::min({steps_per_epoch(), config.train.checkpoint_steps.value_or(total_steps()), first_validation}) <
         total_steps();
}

Index Job::total_steps() const {
  const Index all = config.train.epochs * steps_per_epoch();
  return std::min(all, config.train.steps.value_or(all));
}

}  // namespace din
