#include "train/job.h"

#include <numeric>
#include <tuple>

#include "batch/shared_histories.h"
#include "config/log.h"
#include "core/log.h"
#include "core/progress.h"
#include "core/random.h"
#include "core/raw_bytes.h"
#include "data/formats/readers.h"
#include "data/rows/cache.h"
#include "data/rows/checks.h"
#include "data/rows/labels.h"
#include "data/rows/leaks.h"
#include "data/rows/list_checks.h"
#include "data/rows/order.h"
#include "io/checksum.h"
#include "io/section.h"
#include "models/objectives.h"
#include "train/sizing.h"

namespace din {
namespace {

/// The checks that need no rows come before the reading.
std::unique_ptr<EarlierRun> check_and_open_earlier(Config& config, const Device& device) {
  require_room_for_fixed_tables(config, device);
  if (config.train.warm_start.empty()) return nullptr;
  return std::make_unique<EarlierRun>(config);
}

Splits take_rows(std::optional<JobRows> rows, Config& config, ThreadPool& pool, HeldOutLog& held_out) {
  if (!rows) rows = read_job_rows(config, pool);
  held_out = std::move(rows->held_out);
  return std::move(rows->splits);
}

Experience experience_of(const Splits& splits, const EarlierRun* earlier) {
  constexpr Index kFirstRows = 64;
  const Dataset& rows = splits.train();
  const Index count = std::min(kFirstRows, rows.rows());
  Checksum sum;
  sum.add(raw_bytes(rows.labels.first(count * rows.task_count)));
  for (const Vocabulary& dictionary : splits.dictionaries) {
    for (Index code = 1; code <= std::min<Index>(dictionary.size(), 4); ++code) sum.add(dictionary.id(code));
  }
  const Index own = splits.update ? splits.update->rows_of_whole_log : rows.rows();
  const Index others = earlier == nullptr ? 0
                       : splits.update    ? std::max<Index>(earlier->rows() - own, 0)
                                          : earlier->rows() - earlier->shared_rows(sum.digits(), own);
  return {earlier != nullptr ? earlier->steps() : 0, own + others, own, sum.digits()};
}

/// A table's half-life is a share of all the rows that its model has learned from. So a run on a few new rows forgets
/// as much as their share of those, however many epochs it takes.
Config& count_half_lives(Config& config, const Experience& experience, const Splits& splits) {
  const Index batch = config.train.batch_size;
  const auto other_rows = static_cast<double>(experience.rows - experience.own_rows);
  double rows = static_cast<double>(experience.own_rows) + other_rows * static_cast<double>(config.train.epochs);
  if (splits.update || other_rows > 0) {
    // The running average starts anew in each run, and a short one is too short to average a table's noise out. A lower
    // rate with less decay has the same equilibrium, and less noise.
    const double passed = static_cast<double>(splits.train().rows() * config.train.epochs);
    const double share = std::clamp(2 * passed / rows, 0.25, 1.0);
    rows /= share;
    for (TableSpec& table : config.tables) {
      if (!splits.update && table.half_life <= 0) continue;
      table.training.rule.lr *= static_cast<float>(share);
      table.training.decay *= share;
    }
  }
  return count_in_steps(config, ceil_div(splits.train().rows(), batch),
                        ceil_div(static_cast<Index>(std::min(rows, 1e18)), batch));
}

/// Throws InputError if the rows would train a useless model, and warns where they may.
void check_training_rows(const Config& config, const Splits& splits) {
  const auto warn = [](const std::vector<std::string>& suspicions) {
    for (const std::string& suspicion : suspicions) log_warning("{}", suspicion);
  };
  const RowOrigin origin{
      .has_histories_by_din = config.log || !config.recipe.empty() || config.data.source == kMarkOfWrittenRows,
      .has_drawn_negatives = config.has_drawn_negatives};
  warn(suspicions_about_tasks(config.schema, splits.train(), config.data.files[kTrain].string()));
  require_plain_lists(config.data, config.schema, splits, origin.has_histories_by_din);
  warn(check_for_leaks(config.data, config.schema, splits, origin));
  warn(find_suspicions(config.schema, splits));
}

TrainingDraws prepare_draws(const Config& config, const Splits& splits) {
  const Schema& schema = config.schema;
  const auto is_softmax = [](const Task& task) { return task.loss == TaskLoss::kSoftmax; };
  TrainingDraws draws{.seed = config.train.seed,
                      .mean_weights = mean_task_weights(schema.tasks, splits.train()),
                      .keeps_requests_whole = config.model.has_ranker() &&
                                              std::any_of(schema.tasks.begin(), schema.tasks.end(), is_softmax)};
  for (std::size_t history = 0; history < schema.histories.size(); ++history) {
    std::optional<NegativeSampler>& sampler = draws.negatives.emplace_back();
    if (!config.model.encoder.negative_exponent || history >= config.model.of_ranker(schema.histories).size() ||
        !schema.histories[history].negatives.empty())
      continue;
    sampler.emplace(schema, history, splits.train(), splits.training_ids, *config.model.encoder.negative_exponent,
                    draws.seed);
  }
  if (config.train.fresh_negatives) draws.targets.emplace(schema, splits.train(), splits.training_ids, draws.seed);
  if (const std::optional<ShortlistSpec>& shortlist = config.model.shortlist) {
    draws.items.emplace(*splits.catalogue, shortlist->sample, draws.seed);
    if (shortlist->is_beside_tasks) draws.click_weights.emplace(splits.train(), shortlist->first_history);
  }
  return draws;
}

RequestOrder order_by_request(const Config& config, const Dataset& rows) {
  RequestOrder requests(rows);
  if (requests.longest() == 1) {
    throw InputError(
        fmt::format("{}: no two rows have the same {}, so the loss softmax has nothing to compare.\n  Name the column "
                    "that joins the items shown together in data.request.",
                    config.data.files[kTrain].string(), config.schema.request));
  }
  if (requests.longest() > config.train.batch_size) {
    throw InputError(fmt::format(
        "{}: one {} has {} rows, and the loss softmax needs them in one batch of {}.\n  Raise train.batch_size, or "
        "check data.request.",
        config.data.files[kTrain].string(), config.schema.request, requests.longest(), config.train.batch_size));
  }
  return requests;
}

/// Unless report.by names them, they are the ids that din_prepare --keep has made features.
std::vector<std::string> columns_to_report_by(const Config& config) {
  if (config.report.by || config.recipe.empty()) return config.report.by.value_or(std::vector<std::string>());
  const Json kept = Json::parse(config.recipe).value("keep", Json::array());
  std::vector<std::string> names;
  for (const InputColumn& feature : config.schema.features) {
    const auto is_it = [&](const Json& name) {
      return name.is_string() && is_named({name.get<std::string>()}, feature.name);
    };
    if (feature.kind == InputColumn::kId && std::any_of(kept.begin(), kept.end(), is_it)) names.push_back(feature.name);
  }
  return names;
}

}  // namespace

JobRows read_job_rows(Config& config, ThreadPool& pool) {
  if (!config.log) return {{}, load_splits(config.data, config.schema, config.tables.size(), pool)};
  gather_item_vectors(config);
  LogSpec log = *config.log;
  log.cache.keeps = config.data.cache.keeps;
  JobRows rows;
  rows.splits = splits_of_log(log, config.schema, config.tables.size(), pool, rows.held_out);
  return rows;
}

// These were chosen on KuaiRand's validation days, and on invented logs that never change. Counters tell a ranker what
// is recent, so it gains from many older rows. A shortlist of clicks alone must learn that from the rows themselves.
Config config_of_update(Config config, const Path& earlier, UpdateSpec update) {
  constexpr double kAverageHalfLife = 0.4;  // of the pass
  const bool has_only_clicks = config.log->negatives > 0;
  update.older_for_each_new = has_only_clicks ? 1 : 4;
  update.recent_share = has_only_clicks ? 0.05 : 0.25;
  update.fewest_older_rows = std::max<Index>((has_only_clicks ? 30 : 200) * config.train.batch_size, 1000);
  config.log->update = update;
  config.train.warm_start = earlier;
  config.train.epochs = 1;
  config.train.shuffle = true;
  config.train.steps = config.train.eval_steps = config.train.checkpoint_steps = std::nullopt;
  config.optimizer.schedule = {};
  config.optimizer.average_half_life = kAverageHalfLife;
  return config;
}

Job::Job(Config job_config, Device& job_device, std::optional<JobRows> rows)
    : config(std::move(job_config)),
      device(job_device),
      earlier(check_and_open_earlier(config, device)),
      splits(take_rows(std::move(rows), config, *device.pool, held_out)),
      experience(experience_of(splits, earlier.get())),
      tables(count_half_lives(config, experience, splits), splits, earlier.get(), *device.pool),
      network(config.schema, tables.indexes, config.model),
      draws(prepare_draws(config, splits)) {
  const std::optional<ShortlistSpec>& shortlist = config.model.shortlist;
  if (!shortlist || shortlist->is_beside_tasks)
    add_task_objectives(network.graph(), config.schema.tasks, !config.schema.weight.empty());
  if (shortlist) {
    const Value sample = network.embed_item_sample(config.schema, shortlist->first_history, draws.items->size());
    add_shortlist_objectives(network.graph(), *shortlist, sample, config.log->negatives, config.log->has_repeat_clicks);
  }
  if (!splits.update) check_training_rows(config, splits);
  splits.forget_ids();
  if (draws.keeps_requests_whole) requests = order_by_request(config, splits.train());
  if (!config.log) {
    splits.report_columns = read_kept_columns(config.data, config.schema, config.tables.size(), held_out_split(),
                                              columns_to_report_by(config), *device.pool);
  }
  if (config.model.trains_on_windows()) {
    draws.windows = network.sequence()->history;
    windows = {splits.train().lists[*draws.windows], network.sequence()->max_length};
  } else if (config.train.shared_prefixes > 0) {
    draws.groups_rows = draws.shares_prefixes = true;
    prefix_groups = find_prefix_groups(network, splits.train(), config.train.shared_prefixes);
    if (std::ssize(prefix_groups.starts) - 1 == splits.train().rows())
      log_warning(
          "{}: \"train.shared_prefixes\" has no effect: no row's histories start with those of its user's row before "
          "it.\n  The rows must be in order of time, and the histories must have no ages.",
          config.file);
  } else if (config.train.grouped) {
    draws.groups_rows = true;
    group_starts = find_group_starts(network, splits.train());
    if (std::ssize(group_starts) - 1 == splits.train().rows())
      log_warning("{}: \"train.grouped\" has no effect: no two neighbouring training rows have the same histories.",
                  config.file);
  }
  if (splits.update) update_order = order_new_rows();
  std::tie(on_host, copy_for_saving) = plan_memory(*this);
  resident = rows_that_fit(*this);
  for (std::size_t table = 0; table < on_host.size(); ++table) {
    tables.reports[table].on_host = on_host[table];
    tables.reports[table].sharded = config.tables[table].placement == Placement::kSharded;
  }

  if (config.train.precision != Precision::kFp32 && !config.train.chooses_precision && device.backends().are_one())
    log_warning("{}: \"train.precision\" has no effect: the CPU computes in float32.", config.file);
  if (config.model.encoder.trains_on_cudnn && device.backend->name() != "cuda") {
    log_warning("{}: \"train.cudnn\" has no effect: the device is not a GPU.", config.file);
  }
}

std::vector<std::uint32_t> Job::epoch_order(Index epoch) const {
  return splits.update ? update_order.rows : shuffled_order(epoch);
}

UpdateOrder Job::order_new_rows() const {
  constexpr Index kParts = 8;
  std::vector<std::uint32_t> groups(splits.train().rows());
  std::iota(groups.begin(), groups.end(), 0U);
  const auto join = [&](const std::vector<std::uint32_t>& members, const std::vector<std::uint32_t>& starts) {
    for (std::uint32_t group = 0; group + 1 < starts.size(); ++group) {
      for (std::uint32_t at = starts[group]; at < starts[group + 1]; ++at)
        groups[members.empty() ? at : members[at]] = group;
    }
  };
  if (!requests.empty()) {
    join(requests.rows, requests.starts);
  } else if (draws.windows) {
    join(windows.rows(), window_starts(1));
  } else {
    join(prefix_groups.rows, prefix_groups.rows.empty() ? group_starts : prefix_groups.starts);
  }
  const std::vector<Time>& times = held_out.new_rows.times;
  const Index cut = std::ranges::lower_bound(times, config.log->update->cut.value_or(times[0])) - times.begin();
  std::vector<Index> ends;
  for (const auto& [begin, end] : {std::pair<Index, Index>(0, cut), {cut, std::ssize(times)}}) {
    for (Index part = 1; part <= kParts && begin < end; ++part) ends.push_back(begin + (end - begin) * part / kParts);
  }
  return order_of_update(shuffled_order(1), groups, splits.update->validation_twins, ends, config.train.batch_size);
}

std::vector<std::uint32_t> Job::window_starts(Index epoch) const {
  return windows.cut(Random(config.train.seed, "windows").stream(epoch));
}

std::vector<std::uint32_t> Job::shuffled_order(Index epoch) const {
  const Random random = Random(config.train.seed, "order").stream(epoch);
  const auto in_groups = [&](const std::vector<std::uint32_t>& rows, const std::vector<std::uint32_t>& starts) {
    if (!config.train.shuffle) return rows;
    std::vector<std::uint32_t> order = shuffled_groups(starts, random);
    for (std::uint32_t& place : order) place = rows[place];
    return order;
  };
  if (!requests.empty()) return in_groups(requests.rows, requests.starts);
  if (draws.windows) return in_groups(windows.rows(), window_starts(epoch));
  if (!prefix_groups.rows.empty()) return in_groups(prefix_groups.rows, prefix_groups.starts);
  if (config.train.shuffle)
    return config.train.grouped ? shuffled_groups(group_starts, random) : shuffled_rows(splits.train().rows(), random);
  std::vector<std::uint32_t> order(splits.train().rows());
  std::iota(order.begin(), order.end(), 0U);
  return order;
}

BatchRows Job::batch(RowIndices order, Index step) const {
  const Index first = step % steps_per_epoch() * config.train.batch_size;
  RowIndices rows = batch_of(order, first, config.train.batch_size);
  if (!requests.empty()) rows = whole_requests(splits.train(), order, first, first + std::ssize(rows));
  return {splits.train(), tables.maps, rows, &draws, step / steps_per_epoch() + 1};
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

void read_on_all_ranks(const Config& config, Device& device, const std::function<void()>& read) {
  bool has_read = false;
  const auto read_once = [&] {
    if (!std::exchange(has_read, true)) read();
  };
  Team& team = *device.team;
  if (team.size() > 1 && config.data.cache.keeps) {
    team.lead([&] {
      if (config.log || Cache::open(config.data, config.schema, config.tables.size(), *device.pool)) read_once();
    });
  }
  team.together(read_once);
}

void load_job(const Config& config, Device& device, std::optional<Job>& job) {
  const Stopwatch reading;
  read_on_all_ranks(config, device, [&] { job.emplace(config, device); });
  log_info("read {} training rows in {:.1f} s", job->splits.train().rows(), reading.seconds());
}

}  // namespace din
