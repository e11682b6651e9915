#include "train/run.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "core/errors.h"
#include "core/log.h"
#include "dist/signals.h"
#include "io/drafts.h"
#include "score/log_figures.h"
#include "train/identity.h"
#include "train/run_files.h"
#include "train/show_batch.h"
#include "train/sizing.h"
#include "train/trainer.h"

namespace din {
namespace {

namespace fs = std::filesystem;

/// It reads the log again, as scoring would, and computes on the host. A log that has gone since the run began costs
/// the run this figure alone.
std::optional<Metrics> measure_user_order(const Config& config, const Job& job, const Path& model) {
  const Split split = job.held_out_split();
  if (!config.log || config.log->negatives > 0 || job.splits.trained_until.empty() || !job.splits.parts[split] ||
      std::ranges::all_of(config.schema.tasks, &Task::predicts_number))
    return std::nullopt;
  try {
    const Device host(job.device.pool->workers());
    return measure_at_one_time(LoadedModel(model, host.backends(), true), *config.log, split, *host.pool);
  } catch (const InputError& error) {
    log_warning("the order of each user's items is not measured: {}", error.what());
    return std::nullopt;
  }
}

/// Only rank 0 has a `folder`, and only it holds the best model.
Report train_into(const std::optional<RunFolder>& folder, const Config& config, const Job& job,
                  const std::string& input, bool resumes) {
  Team& team = *job.device.team;
  const Path path = folder ? folder->path() : Path();
  BestModelSaver best_model(path, job.config, job.tables, job.experience);
  Checkpoints checkpoints(path, job.config, input);
  std::optional<Trainer> trainer;
  team.together([&] { trainer.emplace(job, best_model, &checkpoints, team.leads() ? path / kJournalFile : Path()); });
  Report report;
  try {
    report = trainer->run(resumes);
  } catch (const RunError& error) {
    if (!best_model.holds_a_model()) throw;
    throw RunError(fmt::format("{}\n  The best model before that, of step {}, is in {}.", error.what(),
                               best_model.step(), folder->leave_best_so_far(best_model).string()));
  } catch (const Exit&) {
    team.lead([&] {
      if (!best_model.holds_a_model()) return;
      log_info("the best model so far, of step {}, is in {}", best_model.step(),
               folder->leave_best_so_far(best_model).string());
    });
    throw;
  }
  report.input = input;
  trainer.reset();
  team.lead([&] { report.at_one_time = measure_user_order(config, job, best_model.drafts()); });
  if (!config.train.learns_held_out) {
    team.lead([&] { folder->finish(best_model, report); });
    return report;
  }

  const Path chosen = team.all_gather(team.leads() ? best_model.drafts().string() : "")[0];
  std::optional<Job> update;
  load_job(config_of_update(config, chosen, {}), job.device, update);
  BestModelSaver last_model(path, update->config, update->tables, update->experience);
  team.together([&] { trainer.emplace(*update, last_model); });
  trainer->update();
  if (!report.learned_until.empty()) report.learned_until = time_text(update->held_out.new_rows.end);
  team.lead([&] { folder->finish(last_model, report); });
  return report;
}

/// Reads the rows again, on rank 0 alone, and keeps no cache of them.
void require_rows_of_finished_run(const RunFolder& folder, Config config) {
  config.data.cache.keeps = false;
  const Config stored = SavedModel(folder.path(), true).config;
  inherit_input_rules(config, input_rules_of(stored));
  if (stored.log) inherit_split(config, stored.log->split);
  folder.require_same_rows([&] {
    Device host(available_cores());
    return describe_input(Job(config, host));
  });
}

std::string summarise_ranking(const Report::Ranking& ranking) {
  const char* split = kSplitNames[ranking.split];
  std::string summary =
      fmt::format("item popularity alone: {} {}\n", split, describe(Metrics{.of_catalogue = ranking.popularity}));
  if (!ranking.stages) return summary;
  constexpr std::size_t kNdcg = 1;
  const Difference& own = *ranking.stages->figures[kNdcg];
  return summary +
         fmt::format("the shortlist alone: {} {} {:.4f}, to which the ranker adds {:+.4f} ({:+.4f} to {:+.4f})\n",
                     split, ranking.stages->names[kNdcg], own.first, own.second - own.first, own.low, own.high);
}

std::string summarise_user_order(const Metrics& metrics, bool is_of_test) {
  Names figures;
  for (const Metrics& task : metrics.tasks.empty() ? std::vector{metrics} : metrics.tasks) {
    if (task.gauc) figures.push_back(fmt::format("{}{:.4f}", task.task.empty() ? "" : task.task + " ", *task.gauc));
  }
  if (figures.empty()) return "";
  return fmt::format("the order of each user's items, as of one time: {} gauc {}\n", is_of_test ? "test" : "valid",
                     fmt::join(figures, ", "));
}

std::string summarise_run(const Report& report, const Path& folder) {
  std::string summary =
      fmt::format("model: {} (epoch {}, step {})\n", (folder / "model").string(), report.best_epoch, report.best_step);
  if (report.valid) summary += fmt::format("valid: {}\n", describe(*report.valid));
  if (report.test) summary += fmt::format("test:  {}\n", describe(*report.test));
  if (report.at_one_time) summary += summarise_user_order(*report.at_one_time, report.test.has_value());
  for (const Split split : {kValid, kTest}) {
    if (const std::optional<double> by_rate = report.item_rate_auc[split]) {
      summary += fmt::format("the item's rate so far alone: {} auc {:.4f}\n", kSplitNames[split], *by_rate);
    } else if (const std::optional<double> area = report.popularity_auc[split]) {
      summary += fmt::format("item popularity alone: {} auc {:.4f}\n", kSplitNames[split], *area);
    }
  }
  return report.ranking ? summary + summarise_ranking(*report.ranking) : summary;
}

}  // namespace

std::string run_training(Config config, const RunOptions& options, Device& device) {
  Team& team = *device.team;
  const bool trains = !options.dry_run && !options.show_batch;
  config.data.cache.keeps = trains;
  if (!trains && !options.resume.empty())
    log_warning("--resume has no effect with --dry-run or --show-batch, which describe a fresh run.");
  std::optional<RunFolder> folder;  // on rank 0
  if (trains) team.lead([&] { folder.emplace(options, config); });
  const Index start = team.largest(folder ? folder->start() : 0);
  if (start == RunFolder::kFinished) {
    team.lead([&] { require_rows_of_finished_run(*folder, config); });
    return fmt::format("{} is finished, so there is nothing to resume\n", options.output);
  }

  if (start == RunFolder::kFromCheckpoint) {
    const std::optional<Config> stored = folder ? config_of_checkpoints(folder->path()) : std::nullopt;
    const auto of_rank_0 = [&]<class Enum>(Enum own) {
      return static_cast<Enum>(team.largest(folder ? static_cast<Index>(own) : 0));
    };
    const InputRules rules = stored ? input_rules_of(*stored) : InputRules();
    inherit_input_rules(config, {of_rank_0(rules.ids), of_rank_0(rules.outliers)});
    inherit_split(config, of_rank_0(stored && stored->log ? stored->log->split : Splitter::kAuto));
    if (team.largest(stored && stored->model.sampling_correction == 0 ? 1 : 0) > 0) forgo_sampling_correction(config);
  }
  std::optional<Job> job;
  load_job(config, device, job);
  std::string input;
  if (trains || team.size() > 1) {
    team.together([&] { input = describe_input(*job); });
    require_ranks_agree(config, input, team);
  }
  if (!trains) return (options.dry_run ? describe_job(*job) : "") + (options.show_batch ? show_batch(*job) : "");
  for (const Report::Table& table : job->tables.reports) log_info("{}", describe(table));

  const StopSignals signals;
  team.lead([&] { folder->begin(); });
  const Path path = folder ? folder->path() : Path();
  if (options.on_folder) options.on_folder(path);
  const Report report = train_into(folder, config, *job, input, start == RunFolder::kFromCheckpoint);
  return summarise_run(report, path);
}

void write_synthetic_rows(const Config& config, const Path& folder) {
  if (!config.data.is_synthetic()) {
    throw InputError(
        fmt::format("{}: \"data.format\" must be \"synthetic\".\n  Start from synthetic.json.", config.file));
  }
  const auto refuse = [&] {
    throw InputError(fmt::format("{}: exists already.\n  Give --output a new or empty folder.", folder.string()));
  };
  if (fs::exists(folder) && !fs::is_directory(folder)) refuse();
  const FolderLock lock(folder);
  if (!std::all_of(fs::directory_iterator(folder), {}, is_draft_or_lock)) refuse();
  Publication publication(folder);
  for (const Split split : kSplits) {
    if (!config.data.has(split)) continue;
    const auto source = open_synthetic(config.data.synthetic, kSplitNames[split], config.data.synthetic_rows(split));
    OutputFile file(publication.add(fmt::format("{}.tsv", kSplitNames[split])));
    for (TextBlock block; source->next(block);) file.write(block.text);
    file.commit();
  }
  write_file(publication.add("config.json"), config_for_written_rows(config));
  publication.commit();
}

}  // namespace din
