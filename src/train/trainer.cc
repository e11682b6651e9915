#include "train/trainer.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "core/log.h"
#include "data/rows/checks.h"
#include "dist/signals.h"
#include "score/evaluation.h"
#include "train/identity.h"
#include "train/kernel_log.h"
#include "train/late_tasks.h"
#include "train/start_values.h"

namespace din {
namespace {

/// How often the host waits for the device, to look at the loss. No result depends on it.
constexpr double kSecondsBetweenLooks = 0.2;

}  // namespace

Trainer::Trainer(const Job& job, BestModelSaver& best_model, Checkpoints* checkpoints, Path journal)
    : job_(job),
      team_(*job.device.team),
      best_model_(best_model),
      checkpoints_(checkpoints),
      journal_(std::move(journal)),
      spec_(job.config.train),
      state_(job.network, job.device.backends(), job.on_host, job.config.optimizer),
      stepper_(job.config, job.draws, job.tables.maps, state_, *job.device.pool, job.resident_rows()),
      scorer_(state_.weights, *job.device.pool),
      saver_(state_, job.config.optimizer, job.copy_for_saving),
      schedule_(job.config.optimizer, job.total_steps(), job.experience.earlier_steps),
      progress_(job.total_steps(), stepper_.loss_list()) {
  if (job.config.model.shortlist && !job.splits.update)
    ranking_validator_.emplace(view(), job.held_out, *job.device.pool);
  if (job.config.model.corrects_shortlist()) hard_negatives_.emplace(job, state_.weights);
}

void Trainer::resume() {
  const ResumeState resume_state = checkpoints_->load(state_, best_model_);
  report_ = resume_state.report;
  losses_ = resume_state.losses;
  for (const Report::Validation& validation : report_.validations) note_validation(validation.valid);
  if (report_.steps < job_.total_steps() && spec_.patience && validations_without_gain_ >= *spec_.patience)
    report_.stopped_early = true;  // The patience has been lowered.
  last_checkpoint_ = report_.steps;
}

const Report& Trainer::choose_model(bool resumes) {
  if (job_.device.backend->name() == "cuda") log_cuda_kernels(state_.weights, spec_.precision, stepper_.device_share());
  if (resumes) {
    resume();
  } else {
    team_.together([&] { set_start_values(job_, state_); });
  }
  if (!journal_.empty())
    progress_.open_journal(journal_, report_.steps, report_.steps % job_.steps_per_epoch() > 0 ? losses_ : Losses{});
  run_epochs();
  require_identical_replicas(state_);
  if (team_.size() > 1) log_info("the {} replicas are identical", team_.size());
  if (!job_.splits.parts[kValid]) {
    note_best(std::ssize(report_.epochs));
    save(true, false);
  } else if (report_.validations.empty()) {
    validate(std::ssize(report_.epochs));
    save(true, false);
  }
  return report_;
}

Report Trainer::run(bool resumes) {
  choose_model(resumes);
  test_and_diagnose();
  double seconds = 0;
  for (const Report::Epoch& epoch : report_.epochs) seconds += epoch.seconds;
  if (report_.steps > 0) report_.samples_per_second = static_cast<double>(job_.rows_in(report_.steps)) / seconds;
  report_.config = job_.config.resolved;
  report_.tables = job_.tables.reports;
  report_.device = job_.device.backend->name();
  report_.ranks = team_.size();
  report_.bytes_sent_per_step = stepper_.bytes_sent_a_step();
  if (!ranking_validator_ || job_.config.model.shortlist->is_beside_tasks)
    team_.lead([&] { report_.popularity_auc = popularity_auc(job_.config.schema, job_.splits); });
  report_.item_rate_auc = job_.splits.item_rate_auc;
  report_.learned_until = job_.splits.trained_until;
  report_.log_notes = job_.splits.log_notes;
  for (const Split split : kSplits)
    report_.skipped_rows[split] = job_.splits.parts[split] ? job_.splits.parts[split]->skipped.count : 0;
  return report_;
}

Forecast Trainer::update() {
  const Dataset& new_rows = *job_.splits.rows(kValid);
  const auto& [order, parts] = job_.update_order;
  team_.together([&] {
    set_start_values(job_, state_);
    stepper_.reserve(job_.largest_part(order));
    stepper_.start_losses({});
  });
  const Report::Epoch& epoch = report_.epochs.emplace_back(Report::Epoch{.epoch = 1});
  Forecaster forecaster(view(), job_.tables.maps, new_rows, job_.held_out, *job_.device.pool);
  for (std::size_t part = 0; part < parts.size(); ++part) {
    forecaster.score_until(parts[part].end);
    run_steps(order, part + 1 < parts.size() ? parts[part + 1].first_step : job_.total_steps());
    if (signal_ != 0) throw Exit{128 + static_cast<int>(signal_)};
  }
  progress_.clear();
  log_info("learned {} new rows among {}: loss {:.4f}, {:.1f} s", new_rows.rows(), order.size(), epoch.losses.total,
           epoch.seconds);
  require_identical_replicas(state_);
  save(true, false);
  if (!job_.splits.late_tasks.empty()) {
    predictions_ = scorer_.predict(new_rows, job_.tables.maps);
    team_.lead([&] { shift_late_tasks(kValid); });
  }
  return forecaster.forecast();
}

void Trainer::run_epochs() {
  try {
    while (report_.steps < job_.total_steps() && !report_.stopped_early)
      run_epoch(report_.steps / job_.steps_per_epoch() + 1);
  } catch (...) {
    saver_.finish_after_error();  // a write that fails is of an earlier step, so its error is the one to report
    throw;
  }
  saver_.finish();
  if (saver_.stalled_seconds() > 0)
    log_info("saving held training up for {:.2f} s, which samples/s leaves out", saver_.stalled_seconds());
}

void Trainer::test_and_diagnose() {
  const Split split = job_.held_out_split();
  if (!job_.splits.parts[split]) return;
  if (report_.best_step != report_.steps) best_model_.restore(state_.weights);
  const Metrics metrics = evaluate(split);
  if (!metrics.of_catalogue.empty()) compare_ranking(split);
  if (split == kTest) progress_.note_metrics("test", report_.steps, report_.test.emplace(metrics));
  const Schema& schema = job_.config.schema;
  const std::vector<double> deviations = state_.weights.label_deviations();
  team_.lead([&] {
    report_.diagnosis = diagnose(schema, job_.splits, split, predictions_, deviations, job_.splits.report_columns);
    shift_late_tasks(split);
  });
  const Dataset& rows = *job_.splits.rows(split);
  const Index sample = job_.config.report.importance_rows.value_or(
      affordable_importance_rows(schema, rows, job_.rows_in(report_.steps)));
  if (sample > 0) report_.importance = measure_importance(schema, rows, job_.tables.maps, sample, deviations, scorer_);
}

void Trainer::shift_late_tasks(Split split) {
  const std::map<Index, double> shifts =
      logit_shifts_of_late_tasks(job_.splits, *job_.splits.rows(split), predictions_);
  for (const auto& [task, shift] : shifts)
    log_info("{}: the model's logit is shifted by {:+.3f}, to meet the rate of the newest rows",
             job_.config.schema.tasks[task].name, shift);
  if (!shifts.empty()) best_model_.model().shift_logits(shifts);
}

void Trainer::compare_ranking(Split split) {
  const std::vector<Index>& tops = job_.config.report.tops;
  team_.lead([&] {
    Report::Ranking& ranking = report_.ranking.emplace(
        Report::Ranking{split, ranking_validator_->catalogue_size(), std::ssize(ranks_.of_model)});
    ranking.popularity = ranking_validator_->rank_by_popularity(split).figures(tops);
    if (!job_.config.model.corrects_shortlist()) return;
    const Dataset& rows = *job_.splits.rows(split);
    std::vector<std::uint64_t> groups;
    for (const Index row : rows.groups.empty() ? RowIndices() : job_.held_out.clicks[split].rows)
      groups.push_back(rows.groups[row]);
    ranking.stages = compare_means(rank_figure_names(tops), rank_terms(ranks_.of_shortlist, tops),
                                   rank_terms(ranks_.of_model, tops), groups, *job_.device.pool);
  });
}

void Trainer::run_epoch(Index number) {
  if (std::ssize(report_.epochs) < number) {
    report_.epochs.push_back({.epoch = number});
    losses_ = {};
  }
  if (number == 2) require_identical_replicas(state_);  // unlike hardware shows by now
  Report::Epoch& epoch = report_.epochs.back();
  const Stopwatch preparing;
  std::vector<std::uint32_t> order;
  team_.together([&] {
    order = job_.epoch_order(number);
    stepper_.reserve(job_.largest_part(order));
    stepper_.start_losses(losses_);
  });
  epoch.seconds += preparing.seconds();

  const Index last = std::min(number * job_.steps_per_epoch(), job_.total_steps());
  const auto next = [&](const std::optional<Index>& every) {
    return every ? std::min(round_up(report_.steps + 1, *every), last) : last;
  };
  while (report_.steps < last && !report_.stopped_early) {
    const Index next_validation = next(spec_.eval_steps);
    const Index next_checkpoint = next(spec_.checkpoint_steps);
    run_steps(order, std::min(next_validation, next_checkpoint));
    if (report_.steps == next_validation || signal_ != 0) progress_.clear();
    if (report_.steps == last) {
      std::string helpers;
      for (const auto& [name, loss] : epoch.losses.helpers)
        helpers += fmt::format(", {} loss {:.4f}", name.substr(0, name.rfind('_')), loss);
      log_info("epoch {}: loss {:.4f}{}, {:.1f} s, {:.0f} samples/s", number, epoch.losses.total, helpers,
               epoch.seconds, losses_.rows / epoch.seconds);
      progress_.note_epoch(epoch, report_.steps, losses_);
    }
    if (job_.splits.parts[kValid] && report_.steps == next_validation) epoch.valid = validate(number);
    save(report_.best_step == report_.steps,
         checkpoints_ != nullptr && ((report_.steps == next_checkpoint && is_worth_a_checkpoint()) || signal_ != 0));
    if (signal_ == 0) continue;
    if (report_.best_step == 0) save(true, false);  // No validation has chosen a model, so the latest is the best.
    if (checkpoints_ != nullptr)
      log_info("stopped by a signal at step {}, after a checkpoint. Go on with --resume.", report_.steps);
    throw Exit{128 + static_cast<int>(signal_)};
  }
}

// A checkpoint holds the figures of all epochs so far. Were one written after each of thousands of tiny epochs, their
// cost would grow with the square of the epochs.
bool Trainer::is_worth_a_checkpoint() const {
  constexpr Index kFewEpochs = 100;
  constexpr Index kRowsForEachEpochHeld = 10;
  const Index epochs = std::ssize(report_.epochs);
  const bool is_asked_for = spec_.checkpoint_steps && report_.steps % *spec_.checkpoint_steps == 0;
  return is_asked_for || epochs <= kFewEpochs || report_.steps == job_.total_steps() ||
         job_.rows_in(report_.steps) - job_.rows_in(last_checkpoint_) >= kRowsForEachEpochHeld * epochs;
}

void Trainer::run_steps(const std::vector<std::uint32_t>& order, Index last) {
  Report::Epoch& epoch = report_.epochs.back();
  const Stopwatch running;
  Stopwatch since_look;
  while (report_.steps < last && signal_ == 0) {
    BatchRows batch = job_.batch(order, report_.steps);
    if (hard_negatives_) {
      stepper_.settle();
      batch.row_features = hard_negatives_->draw(batch);
    }
    const Rates rates = schedule_.at(++report_.steps, epoch.epoch);
    stepper_.step(batch, rates);
    epoch.lr = job_.config.optimizer.lr * rates.share;
    const bool wants_a_look = report_.steps == 1 || since_look.seconds() >= kSecondsBetweenLooks;
    const Index news = team_.largest(2 * StopSignals::received() + (wants_a_look ? 1 : 0));
    signal_ = news / 2;
    if (news % 2 == 0) continue;
    check_losses();
    saver_.check();
    progress_.show({.epoch = epoch.epoch, .lr = epoch.lr, .seconds = epoch.seconds + running.seconds()}, report_.steps,
                   losses_);
    since_look.restart();
  }
  stepper_.settle();
  check_losses();
  epoch.seconds += running.seconds();
  epoch.losses = stepper_.loss_list().figures(losses_);
}

void Trainer::check_losses() {
  losses_ = stepper_.losses();
  if (const Index bad = losses_.first_bad_step) team_.together([&] { diverged("the loss", bad); });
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
  throw Diverged(fmt::format("{} is not finite at step {}.\n  {}", what, step, cause));
}

Metrics Trainer::evaluate(Split split) {
  const Dataset& rows = *job_.splits.rows(split);
  predictions_ = scorer_.predict(rows, job_.tables.maps);
  Metrics metrics;
  team_.together([&] {
    if (!std::all_of(predictions_.begin(), predictions_.end(),
                     [](float prediction) { return std::isfinite(prediction); }))
      diverged("a held-out row's logit", report_.steps);
    metrics = evaluate_tasks(job_.config.schema.tasks, state_.weights.label_deviations(), {rows, predictions_});
  });
  if (!job_.held_out.clicks[split].rows.empty()) {
    ranks_ = ranking_validator_->rank(split);
    metrics.of_catalogue = ranks_.figures(job_.config.report.tops);
  }
  return metrics;
}

double Trainer::figure_of_merit(const Metrics& metrics) {
  const auto& [name, task] = spec_.monitor;
  if (const std::optional<double> figure = figure_named(task < 0 ? metrics : metrics.tasks[task], name))
    return is_more_better(name) ? *figure : -*figure;
  const char* stand_in = metrics.tasks.empty() ? "logloss" : "loss";
  const std::optional<double> loss = figure_named(metrics, stand_in);
  if (!loss)
    throw InputError("no validation row has a label for any task, so no model can be chosen.\n  Check data.valid.");
  if (!best_merit_)
    log_warning("train.monitor is undefined where the validation rows have one class, so {} picks the best model.",
                stand_in);
  return -*loss;
}

bool Trainer::note_validation(const Metrics& metrics) {
  const double merit = figure_of_merit(metrics);
  const bool gained = !best_merit_ || merit > *best_merit_;
  schedule_.note_validation(gained);
  validations_without_gain_ = gained ? 0 : validations_without_gain_ + 1;
  if (gained) {
    best_merit_ = merit;
    report_.valid = metrics;
  }
  return gained;
}

Metrics Trainer::validate(Index epoch) {
  const Metrics metrics = evaluate(kValid);
  const bool gained = note_validation(metrics);
  log_info("valid at step {}: {}", report_.steps, describe(metrics, gained ? " (best)" : ""));
  report_.validations.push_back({epoch, report_.steps, metrics});
  progress_.note_metrics("valid", report_.steps, metrics);
  if (gained) {
    note_best(epoch);
  } else if (validations_without_gain_ == spec_.patience && report_.steps < job_.total_steps()) {
    log_info("stopping early: train.patience is {}, and there has been no gain since step {}", *spec_.patience,
             report_.best_step);
    report_.stopped_early = true;
  }
  return metrics;
}

void Trainer::note_best(Index epoch) {
  report_.best_epoch = epoch;
  report_.best_step = report_.steps;
}

void Trainer::save(bool as_best, bool as_checkpoint) {
  if (!as_best && !as_checkpoint) return;
  if (as_checkpoint) last_checkpoint_ = report_.steps;
  // This may run beside the next steps, so it reads nothing that they change.
  const Saver::Write write = [this, as_best, as_checkpoint,
                              resume_state = ResumeState{as_checkpoint ? report_ : Report{.steps = report_.steps},
                                                         losses_}](const TrainingState& saved) {
    if (as_best) {
      for (const TensorSource& tensor : saved.weights.model_tensors()) {
        if (!tensor.is_finite()) diverged("tensor " + tensor.name, resume_state.report.steps);
      }
      best_model_.keep(saved.weights.model_tensors(), saved.optimizer_tensors(), resume_state.report.steps);
    }
    if (as_checkpoint) checkpoints_->save(resume_state, saved, best_model_);
  };
  if (report_.steps < job_.total_steps() && !report_.stopped_early && signal_ == 0) {
    saver_.save_beside_training(write);
  } else {
    saver_.save_now(write);
  }
}

}  // namespace din
