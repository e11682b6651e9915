#include "train/bench.h"

#include <ctime>
#include <nlohmann/json.hpp>

#include "core/errors.h"
#include "core/log.h"
#include "core/progress.h"
#include "device/idle.h"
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
  double cpu_seconds = 0;  // of all threads

  double rate() const { return static_cast<double>(rows) / seconds; }
  double milliseconds() const { return 1000 * seconds / static_cast<double>(rounds); }
  double cpu_milliseconds() const { return 1000 * cpu_seconds / static_cast<double>(rounds); }
};

/// Repeats `round`, which returns its rows, for about `seconds`, and then waits for the device with `finish`.
template <class Round, class Finish>
Timing repeat(double seconds, const Round& round, const Finish& finish) {
  const Stopwatch running;
  const std::clock_t cpu_before = std::clock();
  Timing timing;
  for (; timing.rounds == 0 || running.seconds() < seconds; ++timing.rounds) timing.rows += round();
  finish();
  timing.seconds = running.seconds();
  timing.cpu_seconds = static_cast<double>(std::clock() - cpu_before) / CLOCKS_PER_SEC;
  return timing;
}

/// Takes a job's training steps on some device, from the start values on, for as long as it is asked to.
class TimedTraining {
 public:
  TimedTraining(const Job& job, Device& device)
      : job_(job),
        state_(job.network, device.backends(), job.on_host, job.config.optimizer),
        stepper_(job.config, job.draws, job.tables.maps, state_, *device.pool, job.resident_rows()),
        schedule_(job.config.optimizer, job.total_steps(), job.experience.earlier_steps),
        order_(job.epoch_order(1)) {
    set_start_values(job, state_);
    stepper_.reserve(job.largest_part(order_));
  }

  Timing run(double seconds) {
    const auto step = [&] {
      const BatchRows batch = job_.batch(order_, steps_++);
      stepper_.step(batch, schedule_.at(steps_, 1));
      return std::ssize(batch.rows);
    };
    return repeat(seconds, step, [&] {
      stepper_.settle();
      if (const Index bad = stepper_.losses().first_bad_step)
        throw RunError(fmt::format("the loss is not finite at step {}.\n  Lower optimizer.lr.", bad));
    });
  }
  /// Gives the buckets time to be recorded, before a run of so many seconds.
  void warm_up_for(double seconds) { run(seconds / 10); }

  const Weights& weights() const { return state_.weights; }
  std::size_t arena_bytes() const { return stepper_.arena_bytes(); }

 private:
  const Job& job_;
  TrainingState state_;
  Stepper stepper_;
  Schedule schedule_;
  std::vector<std::uint32_t> order_;
  Index steps_ = 0;
};

Device idle_device(int threads) {
  Device device = open_device({.device = "cpu", .threads = threads, .announces = false});
  device.backend = make_idle_backend(*device.host);
  return device;
}

}  // namespace

std::string run_bench(const Config& given, const BenchOptions& options, Device& device) {
  const auto profiler = options.profiles ? std::make_shared<ProfilingBackend>(device.backend) : nullptr;
  if (profiler && device.backends().are_one()) device.host = profiler;
  if (profiler) device.backend = profiler;
  const Job job(given, device);
  const Config& config = job.config;

  TimedTraining steps(job, device);
  steps.warm_up_for(options.seconds);
  if (profiler) profiler->restart();
  const Timing training = steps.run(options.seconds);
  if (profiler) {
    const nlohmann::ordered_json report = profiler->report(training.rounds);
    return options.json ? report.dump() + "\n" : describe_profile(report);
  }

  const double step_ms = training.milliseconds();
  std::string text =
      fmt::format("training: {:.0f} samples/s at batch {} ({:.3f} ms a step, {} of activations)\n", training.rate(),
                  config.train.batch_size, step_ms, describe_bytes(steps.arena_bytes()));
  nlohmann::ordered_json json = {{"device", device.backend->name()},
                                 {"hardware", device.backend->description()},
                                 {"threads", device.pool->workers()},
                                 {"batch_size", config.train.batch_size},
                                 {"steps", training.rounds},
                                 {"seconds", training.seconds},
                                 {"samples_per_second", training.rate()},
                                 {"step_milliseconds", step_ms},
                                 {"activation_bytes", steps.arena_bytes()}};
  if (!options.skips_scoring) {
    Scorer scorer(steps.weights(), *device.pool);
    const auto score = [&] {
      scorer.predict(job.splits.train(), job.tables.maps);
      return job.splits.train().rows();
    };
    repeat(0, score, [] {});
    const double rate = repeat(options.seconds / 2, score, [] {}).rate();
    text += fmt::format("scoring:  {:.0f} samples/s at batch {}\n", rate, Scorer::kDefaultBatchSize);
    json["scoring_samples_per_second"] = rate;
  }
  return options.json ? json.dump() + "\n" : text;
}

std::string run_host_bench(const Config& config, const BenchOptions& options, const DeviceOptions& device) {
  if (options.profiles || device.device != "auto") {
    throw InputError(fmt::format("--host-share runs no kernel, so {0} has no meaning with it.\n  Leave {0} out.",
                                 options.profiles ? "--profile" : "--device"));
  }
  Device all_threads = idle_device(device.threads);
  const Job job(config, all_threads);
  const auto time_on = [&](Device& host) {
    TimedTraining steps(job, host);
    steps.warm_up_for(options.seconds);
    return steps.run(options.seconds / 2);
  };
  // A pool's threads spin between jobs, and the CPU clock would count that as work. One thread does all the same work
  // and never spins, while the other pool's threads sleep.
  Device one_thread = idle_device(1);
  const double cpu_ms = time_on(one_thread).cpu_milliseconds();
  const Timing wall = time_on(all_threads);
  const int threads = all_threads.pool->workers();
  const nlohmann::ordered_json json = {{"threads", threads},
                                       {"batch_size", job.config.train.batch_size},
                                       {"host_cpu_milliseconds", cpu_ms},
                                       {"host_milliseconds", wall.milliseconds()},
                                       {"host_samples_per_second", wall.rate()}};
  if (options.json) return json.dump() + "\n";
  return fmt::format("host's share: {:.3f} CPU-ms a step at batch {}; {:.3f} ms on {} thread{}, or {:.0f} samples/s\n",
                     cpu_ms, job.config.train.batch_size, wall.milliseconds(), threads, threads == 1 ? "" : "s",
                     wall.rate());
}

}  // namespace din
