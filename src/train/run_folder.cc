#include "train/run_folder.h"

#include <fnmatch.h>
#include <sys/file.h>

#include <array>
#include <cstring>
#include <ctime>

#include "config/document.h"
#include "core/log.h"
#include "train/checkpoints.h"
#include "train/identity.h"
#include "train/page.h"
#include "train/progress.h"

namespace din {
namespace {

namespace fs = std::filesystem;

constexpr const char* kMetricsFile = "metrics.json";
constexpr const char* kLockFile = "checkpoints/.lock";
constexpr const char* kUnfinishedMark =
    "checkpoints/.unfinished";  // so that an earlier run's model is not taken for this one's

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

void require_own_folders(const Path& folder) {
  for (const Path& mark : {folder / "model" / kWeightsFile, folder / "state" / kStateFile}) {
    if (fs::exists(mark) || !fs::exists(mark.parent_path()) || fs::is_empty(mark.parent_path())) continue;
    throw InputError(fmt::format("{}: this is no {} of din's, so din will not delete it.\n  Choose another --output.",
                                 mark.parent_path().string(), mark.parent_path().filename().string()));
  }
}

/// The model's own config will not do where metrics.json has the run's: there, half-lives have become shares of a step,
/// and multihash tables have the sizes that they came to have.
void require_same_finished_run(const Config& config, const Path& folder) {
  const SavedModel model(folder);
  const Json metrics = Json::parse(read_file(folder / kMetricsFile), nullptr, false);
  if (!metrics.is_object())
    throw InputError(fmt::format("{}: the file is damaged: it is not a JSON object.\n  Copy it again from its source.",
                                 (folder / kMetricsFile).string()));
  require_same_training(config, metrics.contains("config") ? metrics["config"].dump() : model.config.resolved,
                        "in the finished run " + folder.string(),
                        "--resume leaves a finished run as it is. To train it further, name it in train.warm_start.");
}

void remove_drafts(const Path& folder, const char* pattern) {
  for (const Path& entry : std::vector<Path>(fs::directory_iterator(folder), {})) {
    if (fnmatch(pattern, entry.filename().c_str(), FNM_EXTMATCH) == 0) fs::remove_all(entry);
  }
}

}  // namespace

RunFolder::RunFolder(const FolderOptions& options, const Config& config)
    : options_(options), config_(config), path_(options.output) {
  if (path_.empty() && !options.resume.empty())
    throw InputError("--resume needs --output, the folder of the run to go on with.");
  if (fs::exists(path_) && !fs::is_directory(path_))
    throw InputError(fmt::format("{}: --output names a file, and must name a folder.", options.output));
  if (!path_.empty() && fs::exists(path_ / kUnfinishedMark)) lock();
  start_ = path_.empty() ? kAfresh : look();
  if (start_ == kFinished) require_same_finished_run(config, path_);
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
  if (!resumes && !options_.force && has_checkpoints && (unfinished || !has_model))
    refuse(
        "the folder holds an unfinished run.\n  Add --resume to go on with it, or --force to discard its checkpoints.");
  if (has_model && !options_.force && !(resumes && unfinished))
    refuse("the folder holds a model already.\n  Choose another --output, or add --force to replace it.");
  require_own_folders(path_);
  return resumes && has_checkpoints ? kFromCheckpoint : kAfresh;
}

void RunFolder::lock() {
  const Path file = path_ / kLockFile;
  lock_.reset(std::fopen(file.c_str(), "ae"));
  if (lock_ && flock(fileno(lock_.get()), LOCK_EX | LOCK_NB) == 0) return;
  if (errno == EWOULDBLOCK)
    throw InputError(fmt::format(
        "{}: another run is using the folder.\n  Wait for it to end, or choose another --output.", path_.string()));
  throw RunError(fmt::format(
      "{}: cannot write and lock: {}.\n  Check the folder's permissions, and that its file system has locks.",
      file.string(), std::strerror(errno)));
}

void RunFolder::begin() {
  if (path_.empty()) path_ = new_run_folder(config_);
  make_folder(path_);
  make_folder(path_ / "checkpoints");
  if (!lock_) {
    lock();
    if (look() != start_)
      throw InputError(
          fmt::format("{}: another run has used the folder meanwhile.\n  Start this one again.", path_.string()));
  }
  remove_drafts(path_, ".@(model|state|metrics.json|report.html).draft-*");
  remove_drafts(path_ / "checkpoints", ".*.draft-*");
  for (const Path& earlier : start_ == kAfresh ? list_checkpoints(path_) : std::vector<Path>()) fs::remove(earlier);
  if (start_ == kAfresh) fs::remove(path_ / kJournalFile);
  write_file(path_ / kUnfinishedMark, "");
}

void RunFolder::finish(const Report& report) const {
  const Path journal = path_ / kJournalFile;
  write_file(path_ / kMetricsFile, to_json(report));
  write_file(path_ / "report.html",
             report_page(config_, report, fs::is_regular_file(journal) ? read_file(journal) : ""));
  fs::remove(path_ / kUnfinishedMark);
}

}  // namespace din
