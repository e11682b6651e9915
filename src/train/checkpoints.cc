#include "train/checkpoints.h"

#include <algorithm>
#include <deque>
#include <nlohmann/json.hpp>

#include "core/log.h"
#include "io/json_depth.h"
#include "train/identity.h"
#include "train/run_files.h"

namespace din {
namespace {

constexpr const char* kCheckpointVersionKey = "din.checkpoint.version";
constexpr const char* kCheckpointVersion = "1";
constexpr std::string_view kBestModel = "best.model.";
constexpr std::string_view kBestState = "best.state.";

std::vector<TensorSource> tensors_under(std::string_view prefix, const SafetensorsFile& file) {
  std::vector<TensorSource> found;
  for (const auto& [name, tensor] : file.tensors()) {
    if (name.starts_with(prefix)) found.push_back({name.substr(prefix.size()), tensor.shape, tensor.read});
  }
  return found;
}

/// It is read again, so that it has the keys that later releases add.
Config config_in(const SafetensorsFile& file) {
  return load_config({.file = file.path().string(), .text = file.metadata("din.config"), .is_stored = true});
}

/// Returns the keys by which `now` ends the run sooner than `before`.
std::vector<std::string> lowered_limits(const TrainSpec& now, const TrainSpec& before) {
  const auto is_lower = [](std::optional<Index> ours, std::optional<Index> theirs) {
    return ours && (!theirs || ours < theirs);
  };
  std::vector<std::string> keys;
  if (now.epochs < before.epochs) keys.emplace_back("/train/epochs");
  if (is_lower(now.steps, before.steps)) keys.emplace_back("/train/steps");
  if (is_lower(now.patience, before.patience)) keys.emplace_back("/train/patience");
  return keys;
}

/// The list starts with the sum of the total, that of the helpers, and the rows. The entries' own sums follow. Earlier
/// releases wrote only those of named tasks there, and their runs had at most one helper.
std::string text_of_losses(const Losses& losses, const LossFigures& figures) {
  double of_helpers = 0;
  for (const auto& [name, mean] : figures.helpers) of_helpers += mean * losses.rows;
  std::vector<double> numbers{figures.total * losses.rows, of_helpers, losses.rows};
  numbers.insert(numbers.end(), losses.sums.begin(), losses.sums.end());
  return nlohmann::json(numbers).dump();
}

Losses losses_from_text(const std::string& text) {
  const std::vector<double> numbers = nlohmann::json::parse(text);
  Losses losses{.rows = numbers.at(2), .sums = {numbers.begin() + 3, numbers.end()}};
  if (losses.sums.empty()) losses.sums.push_back(numbers[0]);
  losses.sums.push_back(numbers[1]);
  return losses;
}

}  // namespace

std::optional<Config> config_of_checkpoints(const Path& run) {
  for (const Path& path : list_checkpoints(run)) {
    try {
      return config_in(SafetensorsFile(path, 0));
    } catch (const InputError&) {
      continue;  // Loading will say what is wrong with it.
    }
  }
  return std::nullopt;
}

std::unique_ptr<SafetensorsFile> Checkpoints::open_newest() {
  for (std::vector<Path> paths = list_checkpoints(run_); !paths.empty(); paths.pop_back()) {
    try {
      auto file = std::make_unique<SafetensorsFile>(paths.back());
      if (!file->stored_checksum().empty()) return file;
      throw InputError(fmt::format("{}: the file is damaged: it has no checksum.", paths.back().string()));
    } catch (const InputError& error) {
      const std::string_view message = error.what();
      log_warning("{}{}", message.substr(0, message.find('\n')),
                  paths.size() > 1 ? "\n  Falling back to the checkpoint before it." : "");
      damaged_.push_back(paths.back());
    }
  }
  throw InputError(fmt::format(
      "{}: no checkpoint is sound.\n  Copy one from a backup, or start afresh with --force in place of --resume.",
      (run_ / "checkpoints").string()));
}

ResumeState Checkpoints::load(TrainingState& state, BestModelSaver& best_model) {
  Weights& weights = state.weights;
  Team& team = weights.backends().team;
  std::unique_ptr<SafetensorsFile> file;
  team.lead([&] {
    file = open_newest();
    const std::string name = file->path().string();
    file->require_version(kCheckpointVersionKey, kCheckpointVersion, "checkpoint");
    const char* way_out =
        "--resume goes on with the same run. Change it back, or start another run in another --output.";
    const Config stored = config_in(*file);
    require_same_training(config_, stored.resolved, "in " + name, way_out, lowered_limits(config_.train, stored.train));
    for (const char* key : {"din.input", "din.losses", "din.report"}) shallow_json(file->metadata(key), name);
    require_same_input(input_, file->metadata("din.input"), "in " + name, way_out);
    log_info("resuming from {}", name);
  });
  const auto stored = [&](const char* key) { return team.all_gather(file ? file->metadata(key) : "")[0]; };
  const Losses losses = losses_from_text(stored("din.losses"));
  ResumeState resume_state{history_from_json(stored("din.report")), losses};
  const Report& report = resume_state.report;
  weights.set_step(report.steps);
  state.load_exact(broadcast_tensors(file.get(), team));
  weights.lead([&] {
    if (report.best_step == report.steps)
      return best_model.keep(weights.model_tensors(), state.optimizer_tensors(), report.steps);
    if (report.best_step > 0)
      best_model.keep(tensors_under(kBestModel, *file), tensors_under(kBestState, *file), report.best_step);
  });
  return resume_state;
}

void Checkpoints::save(const ResumeState& resume_state, const TrainingState& state, const BestModelSaver& best_model) {
  const auto& [report, losses] = resume_state;
  std::vector<TensorSource> tensors = state.exact_tensors();
  std::deque<SafetensorsFile> best;
  const auto add_best = [&](std::string_view prefix, const Path& path) {
    for (const auto& [name, tensor] : best.emplace_back(path).tensors())
      tensors.push_back({std::string(prefix) + name, tensor.shape, tensor.read});
  };
  if (best_model.holds_a_model() && report.best_step != report.steps) {
    add_best(kBestModel, best_model.model_path());
    add_best(kBestState, best_model.state_path());
  }
  const Path path = run_ / fmt::format("checkpoints/step-{:012}.safetensors", report.steps);
  write_safetensors(path, tensors,
                    {{kCheckpointVersionKey, kCheckpointVersion},
                     {"din.config", config_.resolved},
                     {"din.input", input_},
                     {"din.report", to_json(report)},
                     {"din.losses", text_of_losses(losses, report.epochs.back().losses)}});
  for (const Path& damaged : std::exchange(damaged_, {})) {
    if (damaged != path) std::filesystem::remove(damaged);
  }
  const std::vector<Path> all = list_checkpoints(run_);
  for (Index old = 0; old < std::ssize(all) - config_.train.keep_checkpoints; ++old) std::filesystem::remove(all[old]);
}

}  // namespace din
