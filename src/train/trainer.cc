#include "train/trainer.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "core/log.h"
#include "score/saved_model.h"

namespace din {
namespace {

/// How often the host waits for the device, to look at the loss. No result depends on it.
constexpr double kSecondsBetweenLooks = 0.2;

}  // namespace

Trainer::Trainer(const Job& job)
    : job_(job),
      spec_(job.config.train),
      weights_(job.network, *job.device.backend),
      stepper_(weights_, job.config.optimizer, spec_.recompute, *job.device.pool),
      scorer_(weights_, *job.device.pool),
      schedule_(job.config.optimizer, job.total_steps()),
      progress_(job.total_steps()) {
  weights_.initialise(spec_.seed, *job.device.pool);
  report_.device = job.device.backend->name();
}

Report Trainer::run() {
  Index epoch = 0;
  while (report_.steps < job_.total_steps() && !report_.stopped_early) run_epoch(++epoch);
  if (!job_.splits.valid) {
    keep_weights(epoch);
  } else if (epoch == 0) {
    validate(0);
  }
  if (rows_trained_ > 0) report_.samples_per_second = static_cast<double>(rows_trained_) / seconds_trained_;
  if (job_.splits.test) {
    if (report_.best_step != report_.steps) weights_.restore(best_);
    report_.test = evaluate(*job_.splits.test);
  }
  return report_;
}

void Trainer::run_epoch(Index number) {
  const Stopwatch preparing;
  const std::vector<std::uint32_t> order = job_.epoch_order(number);
  stepper_.reserve(job_.largest_batch(order));
  stepper_.clear_losses();
  Report::Epoch epoch{.epoch = number, .seconds = preparing.seconds()};

  const Index last = std::min(number * job_.steps_per_epoch(), job_.total_steps());
  Losses losses;
  while (report_.steps < last && !report_.stopped_early) {
    const Index pause = spec_.eval_steps ? round_up(report_.steps + 1, *spec_.eval_steps) : last;
    losses = run_steps(order, epoch, std::min(pause, last));
    progress_.clear();
    if (report_.steps == last) {
      const std::string auxiliary =
          losses.auxiliary.rows > 0 ? fmt::format(", auxiliary loss {:.4f}", losses.mean_auxiliary()) : "";
      log_info("epoch {}: loss {:.4f}{}, {:.1f} s, {:.0f} samples/s", number, losses.mean_click(), auxiliary,
               epoch.seconds, static_cast<double>(losses.click.rows) / epoch.seconds);
    }
    if (job_.splits.valid) epoch.valid = validate(number);
  }
  epoch.loss = losses.mean_click();
  epoch.auxiliary_loss = losses.mean_auxiliary();
  rows_trained_ += losses.click.rows;
  seconds_trained_ += epoch.seconds;
  report_.epochs.push_back(epoch);
}

Losses Trainer::run_steps(const std::vector<std::uint32_t>& order, Report::Epoch& epoch, Index last) {
  const Stopwatch running;
  Stopwatch since_look;
  while (report_.steps < last) {
    const BatchRows batch = job_.batch(order, report_.steps);
    const StepRates rates = schedule_.at(++report_.steps, epoch.epoch);
    stepper_.step(batch, report_.steps, rates);
    epoch.lr = rates.dense.lr;
    if (report_.steps > 1 && since_look.seconds() < kSecondsBetweenLooks) continue;
    const Losses losses = checked_losses();
    const double rate = static_cast<double>(losses.click.rows) / (epoch.seconds + running.seconds());
    progress_.show({epoch.epoch, report_.steps, losses.mean_click(), rate});
    since_look.restart();
  }
  const Losses losses = checked_losses();
  epoch.seconds += running.seconds();
  return losses;
}

Losses Trainer::checked_losses() const {
  const Losses losses = stepper_.losses();
  if (losses.first_bad_step() != 0) diverged("the loss", losses.first_bad_step());
  return losses;
}

void Trainer::diverged(const std::string& what, Index step) const {
  const OptimizerSpec& optimizer = job_.config.optimizer;
  const bool before_any_update = step == 0 || (step == 1 && what == "the loss");
  const std::string cause =
      before_any_update
          ? "No weight had moved yet, so the start values are too large. Lower the tables' init_std."
          : fmt::format("The rate, {:g}, is likely too high. Lower optimizer.{}, or set optimizer.clip_norm.",
                        std::max(optimizer.lr, optimizer.table_lr),
                        optimizer.table_lr > optimizer.lr ? "table_lr" : "lr");
  throw RunError(fmt::format("{} is not finite at step {}.\n  {}", what, step, cause));
}

Metrics Trainer::evaluate(const Dataset& rows) {
  const std::vector<float> logits = scorer_.logits(rows);
  if (!std::all_of(logits.begin(), logits.end(), [](float logit) { return std::isfinite(logit); })) {
    diverged("a held-out row's logit", report_.steps);
  }
  return compute_metrics(logits, rows.labels, rows.groups);
}

double Trainer::figure_of_merit(const Metrics& metrics) {
  if (spec_.monitor == Monitor::kLogloss) return -*metrics.logloss;
  const std::optional<double> area = spec_.monitor == Monitor::kAuc ? metrics.auc : metrics.gauc;
  if (!area && !best_merit_) {
    log_warning(
        "train.monitor is undefined where the validation rows have one class, so logloss picks the best model.");
  }
  return area.value_or(-*metrics.logloss);
}

Metrics Trainer::validate(Index epoch) {
  const Metrics metrics = evaluate(*job_.splits.valid);
  const double merit = figure_of_merit(metrics);
  const bool gained = !best_merit_ || merit > *best_merit_;
  log_info("valid at step {}: {}{}", report_.steps, describe(metrics), gained ? " (best)" : "");
  report_.validations.push_back({epoch, report_.steps, metrics});
  schedule_.note_validation(gained);
  validations_without_gain_ = gained ? 0 : validations_without_gain_ + 1;
  if (gained) {
    keep_weights(epoch);
    best_merit_ = merit;
    report_.valid = metrics;
  } else if (validations_without_gain_ == spec_.patience && report_.steps < job_.total_steps()) {
    log_info("stopping early: train.patience is {}, and there has been no gain since step {}", *spec_.patience,
             report_.best_step);
    report_.stopped_early = true;
  }
  return metrics;
}

void Trainer::keep_weights(Index epoch) {
  weights_.snapshot(best_);
  if (const HostTensor* bad = first_not_finite(best_)) {
    const std::string name = bad->name;
    best_.clear();
    diverged("tensor " + name, report_.steps);
  }
  report_.best_epoch = epoch;
  report_.best_step = report_.steps;
}

}  // namespace din
