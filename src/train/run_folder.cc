#include "train/run_folder.h"

#include <unistd.h>

#include <array>
#include <ctime>

#include "config/difference.h"
#include "config/document.h"
#include "core/log.h"
#include "io/json_depth.h"
#include "train/identity.h"
#include "train/page.h"
#include "train/run_files.h"

namespace din {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFinishedRunAdvice =
    "--resume leaves a finished run as it is. To train it further, name it in train.warm_start.";

Path new_run_folder(const Config& config) {
  const std::time_t now = std::time(nullptr);
  std::array<char, 32> stamp{};
  std::tm local{};
  std::strftime(stamp.data(), stamp.size(), "%Y%m%d-%H%M%S", localtime_r(&now, &local));
  const std::string name = fmt::format("runs/{}-{}", Path(config.file).stem().string(), stamp.data());
  make_folder("runs");
  Path folder = name;
  for (int twin = 2; !fs::create_directory(folder); ++twin) folder = fmt::format("{}-{}", name, twin);
  return folder;
}

Json read_metrics(const Path& folder) {
  const Path file = folder / kMetricsFile;
  Json metrics = Json::parse(shallow_json(read_file(file), file.string()), nullptr, false);
  if (metrics.is_object()) return metrics;
  throw InputError(fmt::format("{}: the file is damaged: it is not a JSON object.\n  Copy it again from its source.",
                               file.string()));
}

/// The model's own config will not do where metrics.json has the run's: there, half-lives have become shares of a step,
/// and multihash tables have the sizes that they came to have.
std::string config_of_finished_run(const Path& folder) {
  const SavedModel model(folder);
  const Json metrics = read_metrics(folder);
  return metrics.contains("config") ? metrics["config"].dump() : model.config.resolved;
}

void remove_best_so_far(const Path& run) {
  const Path folder = run / kBestSoFarFolder;
  if (!foreign_model_files(folder).empty()) return;
  for (const char* name : {"model", "state"}) fs::remove_all(folder / name);
  rmdir(folder.c_str());
}

}  // namespace

RunFolder::RunFolder(const FolderOptions& options, const Config& config)
    : options_(options), config_(config), path_(options.output) {
  if (path_.empty() && !options.resume.empty())
    throw InputError("--resume needs --output, the folder of the run to go on with.");
  if (path_.empty()) return;
  if (fs::exists(path_) && !fs::is_directory(path_))
    throw InputError(fmt::format("{}: --output names a file, and must name a folder.", options.output));
  try {
    lock_.emplace(path_);
  } catch (const RunError&) {
    if (look() != kFinished) throw;  // A finished run may be read-only.
  }
  start_ = look();
  if (start_ == kFinished) {
    std::vector<std::string> inherited{"/data/ids", "/data/outliers", "/data/split"};
    if (!config.names_sampling_correction) inherited.emplace_back("/model/sampling_correction");
    require_same_training(config, config_of_finished_run(path_), "in the finished run " + path_.string(),
                          kFinishedRunAdvice, inherited);
  }
  if (start_ != kAfresh && options.force)
    log_warning("--force has no effect: --resume goes on with the run that is there.");
  if (start_ == kAfresh && !options.resume.empty())
    log_info("{} has no checkpoint, so the run starts afresh", options.output);
}

RunFolder::Start RunFolder::look() const {
  const auto refuse = [&](std::string_view complaint) {
    throw InputError(fmt::format("{}: {}", path_.string(), complaint));
  };
  const bool has_model = fs::exists(path_ / "model");
  const bool unfinished = fs::exists(path_ / kUnfinishedMark);
  const bool has_checkpoints = !list_checkpoints(path_).empty();
  const bool resumes = !options_.resume.empty();
  if (resumes && has_model && !unfinished && fs::exists(path_ / kMetricsFile)) return kFinished;
  if (resumes && !has_checkpoints && options_.resume != "auto")
    refuse(
        "there is no checkpoint to resume from.\n  Check --output, or use --resume=auto to start afresh in that case.");
  require_only_own_files(path_);
  if (!resumes && !options_.force && has_checkpoints && (unfinished || !has_model))
    refuse(
        "the folder holds an unfinished run.\n  Add --resume to go on with it, or --force to discard its checkpoints.");
  if (has_model && !options_.force && !(resumes && unfinished))
    refuse("the folder holds a model already.\n  Choose another --output, or add --force to replace it.");
  return resumes && has_checkpoints ? kFromCheckpoint : kAfresh;
}

bool RunFolder::is_warm_start() const {
  std::error_code absent;
  return fs::equivalent(config_.train.warm_start, path_, absent);
}

void RunFolder::require_same_rows(const std::function<std::string()>& describe) const {
  const Json metrics = read_metrics(path_);
  std::string input;
  try {
    if (metrics.contains("input")) input = describe();
  } catch (const InputError& error) {
    const std::string_view message = error.what();
    log_warning("the rows cannot be compared with those of the finished run: {}",
                message.substr(0, message.find('\n')));
    return;
  }
  if (input.empty()) {  // An earlier release has left only the paths to go by.
    if (const auto found = first_difference(config_.resolved, config_of_finished_run(path_), {"/data/*"},
                                            {"/data/ids", "/data/outliers"}))
      log_warning("{} is {}, but {} in the finished run.\n  {}", quote(found->key), found->ours, found->theirs,
                  kFinishedRunAdvice);
    return;
  }
  Json ours = Json::parse(input);
  Json theirs = metrics["input"];
  if (is_warm_start() && theirs.is_object()) {  // The tables that it began with are gone.
    ours = ours["data"];
    theirs = theirs["data"];
  }
  require_same_input(ours.dump(), theirs.dump(), "in the finished run " + path_.string(), kFinishedRunAdvice);
}

void RunFolder::begin() {
  if (path_.empty()) lock_.emplace(path_ = new_run_folder(config_));
  make_folder(path_ / "checkpoints");
  write_file(path_ / kUnfinishedMark, "");
  if (start_ != kAfresh) return;
  for (const Path& earlier : list_checkpoints(path_)) fs::remove(earlier);
  remove_best_so_far(path_);
  fs::remove(path_ / kJournalFile);
}

void RunFolder::finish(BestModelSaver& best_model, const Report& report) const {
  const Path journal = path_ / kJournalFile;
  Publication& publication = best_model.publication();
  write_file(publication.add(kReportFile),
             report_page(config_, report, fs::is_regular_file(journal) ? read_file(journal) : ""));
  write_file(publication.add(kMetricsFile), to_json(report));
  publication.remove_on_commit(kUnfinishedMark);
  best_model.commit();
  remove_best_so_far(path_);
}

Path RunFolder::leave_best_so_far(BestModelSaver& best_model) const {
  const bool has_earlier_model =
      fs::exists(path_ / "model") && (start_ == kAfresh || fs::exists(path_ / kMetricsFile) || is_warm_start());
  const Path subfolder = has_earlier_model ? kBestSoFarFolder : "";
  best_model.commit(subfolder);
  return path_ / subfolder / "model";
}

}  // namespace din
