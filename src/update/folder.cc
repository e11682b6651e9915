#include "update/folder.h"

#include <charconv>
#include <set>

#include "core/log.h"
#include "train/run_files.h"
#include "update/page.h"

namespace din {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCurrentLink = "current";
constexpr std::string_view kModelPrefix = "models/";

/// Returns 7 for "models/000007", and 0 for what is no such name.
Index number_of_model(std::string_view model) {
  if (!model.starts_with(kModelPrefix)) return 0;
  Index number = 0;
  const char* end = model.data() + model.size();
  return std::from_chars(model.data() + kModelPrefix.size(), end, number).ptr == end ? number : 0;
}

Path checked_folder(Path path) {
  if (fs::exists(path) && !fs::is_directory(path))
    throw InputError(fmt::format("{}: --output names a file, and must name a folder.", path.string()));
  return path;
}

}  // namespace

UpdateFolder::UpdateFolder(Path path, Index kept_models)
    : path_(std::move(path)),
      kept_models_(kept_models),
      lock_(checked_folder(path_)),
      history_(path_ / "history.jsonl") {
  const Path link = path_ / kCurrentLink;
  if (fs::exists(link) && !fs::is_symlink(link)) refuse_foreign_path(link);
  if (const std::string start = read_start(path_ / kReportFile, 1024);
      !start.empty() && start.find("<title>din updates</title>") == start.npos)
    refuse_foreign_path(path_ / kReportFile);
  fs::remove_all(workshop(path_));
  if (fs::is_symlink(link) && number_of_model(fs::read_symlink(link).string()) > 0)
    current_ = fs::read_symlink(link).string();
  if (current_.empty() && !history().empty())
    throw InputError(fmt::format(
        "{}: it is no link to a model of this folder.\n  Link it to {} again, or start anew in another --output.",
        link.string(), history().back()["model"].get<std::string>()));
  const std::string recorded = history().empty() ? "" : history().back()["model"];
  if (recorded == current_) return;
  has_finished_rollback_ = number_of_model(current_) < number_of_model(recorded);
  record(has_finished_rollback_ ? line_of_rollback(recorded) : lineage_of(current_).line);
}

UpdateFolder::~UpdateFolder() {
  std::error_code ignored;
  fs::remove_all(workshop(path_), ignored);
}

Lineage UpdateFolder::lineage_of(const std::string& model) const {
  return Lineage::from_text(lineage_text(model), (path_ / model / kLineageFile).string());
}

Json UpdateFolder::promote(const Path& run, Lineage lineage) {
  Index last = 0;
  for (const Json& line : history()) last = std::max(last, number_of_model(line["model"].get<std::string>()));
  const std::string model = fmt::format("{}{:06}", kModelPrefix, last + 1);
  lineage.previous = current_;
  lineage.line["model"] = model;
  write_file(run / kLineageFile, lineage.to_text());
  if (fs::exists(path_ / model)) {  // A killed call has left it.
    if (!fs::exists(path_ / model / kLineageFile)) refuse_foreign_path(path_ / model);
    fs::rename(path_ / model, workshop(path_) / "abandoned");
  }
  make_folder(path_ / kModelPrefix);
  fs::rename(run, path_ / model);
  flush_folder(path_ / kModelPrefix);
  move_link(model);
  record(lineage.line);
  return lineage.line;
}

Json UpdateFolder::line_of_rollback(const std::string& undone) const {
  Json line = history_line(lineage_of(current_).line["as_of"], current_, "rolled_back",
                           fmt::format("{} was taken out of service", undone));
  if (fs::exists(path_ / undone / kLineageFile)) line["undone_until"] = time_text(lineage_of(undone).until);
  return line;
}

Json UpdateFolder::roll_back() {
  if (has_finished_rollback_) return history().back();
  if (current_.empty()) throw InputError(fmt::format("{}: no model is in service.\n  Check --output.", path_.string()));
  const std::string undone = current_;
  const std::string previous = lineage_of(undone).previous;
  if (previous.empty() || !fs::exists(path_ / previous / kLineageFile))
    throw InputError(
        fmt::format("{}: there is no model before {}{}", path_.string(), undone,
                    previous.empty() ? ", which is the first." : " any more.\n  Raise --keep to have more."));
  move_link(previous);
  record(line_of_rollback(undone));
  return history().back();
}

void UpdateFolder::move_link(const std::string& model) {
  make_folder(workshop(path_));
  fs::create_symlink(model, workshop(path_) / kCurrentLink);
  fs::rename(workshop(path_) / kCurrentLink, path_ / kCurrentLink);
  flush_folder(path_);
  current_ = model;
}

void UpdateFolder::record(const Json& line) {
  history_.append(line);
  write_file(path_ / kReportFile, update_page(fs::absolute(path_ / "").parent_path().filename().string(), history()));
  prune();
}

void UpdateFolder::prune() const {
  std::set<Index, std::greater<>> numbers;
  for (const Path& entry : fs::directory_iterator(path_ / kModelPrefix)) {
    if (fs::exists(entry / kLineageFile))
      numbers.insert(number_of_model(std::string(kModelPrefix) + entry.filename().string()));
  }
  numbers.erase(0);
  numbers.erase(number_of_model(current_));
  Index kept = 1;
  for (const Index number : numbers) {
    if (++kept <= kept_models_) continue;
    make_folder(workshop(path_));
    // It leaves in one step, so that a kill never leaves half a model.
    fs::rename(path_ / fmt::format("{}{:06}", kModelPrefix, number), workshop(path_) / std::to_string(number));
  }
}

}  // namespace din
