#include "update/candidates.h"

#include "train/identity.h"
#include "train/trainer.h"

namespace din {
namespace {

/// Has `work` train the job, and leaves its model and its state in `run`.
void train_in_workshop(const Job& job, const Path& run, const std::function<void(Trainer&)>& work) {
  Team& team = *job.device.team;
  if (team.size() > 1) {
    std::string input;
    team.together([&] { input = describe_input(job); });
    require_ranks_agree(job.config, input, team);
  }
  BestModelSaver best_model(run, job.config, job.tables, job.experience);
  std::optional<Trainer> trainer;
  team.together([&] { trainer.emplace(job, best_model); });
  work(*trainer);
  team.lead([&] { best_model.commit(); });
}

}  // namespace

Candidate Workshop::update(const Config& config, std::optional<JobRows> rows) {
  std::optional<Job> job;
  if (rows) {
    device_.team->together([&] { job.emplace(config, device_, std::move(rows)); });
  } else {
    load_job(config, device_, job);
  }
  const Path run = next_run();
  Forecast forecast;
  train_in_workshop(*job, run, [&](Trainer& trainer) { forecast = trainer.update(); });
  return {run, {job->config, *job->splits.rows(kValid), job->held_out, std::move(forecast)}};
}

Candidate Workshop::train(const Config& config, std::optional<Time> compared_from) {
  const Path chosen = next_run();
  {
    std::optional<Job> job;
    load_job(config, device_, job);
    train_in_workshop(*job, chosen, [](Trainer& trainer) { trainer.choose_model(); });
  }
  return update(config_of_update(config, chosen, {.cut = compared_from}));
}

}  // namespace din
