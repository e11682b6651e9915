#include "train/bench.h"

#include <nlohmann/json.hpp>

#include "core/errors.h"
#include "core/log.h"
#include "core/progress.h"
#include "score/scorer.h"
#include "train/job.h"
#include "train/profile.h"
#include "train/start_values.h"
#include "train/stepper.h"

namespace din {
namespace {

struct Timing {
  Index rows = 0;
  Index rounds = 0;
  double seconds = 0;

  double rate() const { return static_cast<double>(rows) / seconds; }
};

/// Repeats `round`, which returns its rows, for about `seconds`, and then waits for the device with `finish`.
template <class Round, class Finish>
Timing repeat(double seconds, const Round& round, const Finish& finish) {
  const Stopwatch running;
  Timing timing;
  for (; timing.rounds == 0 || running.seconds() < seconds; ++timing.rounds) timing.rows += round();
  finish();
  timing.seconds = running.seconds();
  return timing;
}

}  // namespace

std::string run_bench(const Config& given, const BenchOptions& options, Device& device) {
  const auto profiler = options.profiles ? std::make_shared<ProfilingBackend>(device.backend) : nullptr;
  if (profiler && device.backends().are_one()) device.host = profiler;
  if (profiler) device.backend = profiler;
  const Job job(given, device);
  const Config& config = job.config;

  const Dataset& rows = job.splits.train();
  Weights weights(job.network, device.backends(), job.on_host, config.optimizer);
  set_start_values(job, weights);

  Stepper stepper(weights, config.optimizer, config.train, *device.pool);
  const Schedule schedule(config.optimizer, job.total_steps(), job.earlier_steps());
  const std::vector<std::uint32_t> order = job.epoch_order(1);
  stepper.reserve(job.largest_part(order));
  Index steps = 0;
  const auto step = [&] {
    const BatchRows batch = job.batch(order, steps++);
    stepper.step(batch, schedule.at(steps, 1));
    return std::ssize(batch.rows);
  };
  const auto wait = [&] {
    stepper.settle();
    if (const Index bad = stepper.losses().first_bad_step()) {
      throw RunError(fmt::format("the loss is not finite at step {}.\n  Lower optimizer.lr.", bad));
    }
  };
  repeat(options.seconds / 10, step, wait);  // warm-up: the buckets get recorded
  if (profiler) profiler->restart();
  const Timing training = repeat(options.seconds, step, wait);
  if (profiler) {
    const nlohmann::ordered_json report = profiler->report(training.rounds);
    return options.json ? report.dump() + "\n" : describe_profile(report);
  }

  const double step_ms = 1000 * training.seconds / static_cast<double>(training.rounds);
  std::string text =
      fmt::format("training: {:.0f} samples/s at batch {} ({:.3f} ms a step, {} of activations)\n", training.rate(),
                  config.train.batch_size, step_ms, describe_bytes(stepper.arena_bytes()));
  nlohmann::ordered_json json = {{"device", device.backend->name()},
                                 {"hardware", device.backend->description()},
                                 {"threads", device.pool->workers()},
                                 {"batch_size", config.train.batch_size},
                                 {"steps", training.rounds},
                                 {"seconds", training.seconds},
                                 {"samples_per_second", training.rate()},
                                 {"step_milliseconds", step_ms},
                                 {"activation_bytes", stepper.arena_bytes()}};
  if (!options.skips_scoring) {
    Scorer scorer(weights, *device.pool);
    const auto score = [&] { return std::ssize(scorer.logits(rows, job.tables.maps)); };
    repeat(0, score, [] {});
    const double rate = repeat(options.seconds / 2, score, [] {}).rate();
    text += fmt::format("scoring:  {:.0f} samples/s at batch {}\n", rate, Scorer::kDefaultBatchSize);
    json["scoring_samples_per_second"] = rate;
  }
  return options.json ? json.dump() + "\n" : text;
}

}  // namespace din
