#include "train/run_files.h"

#include <fnmatch.h>

#include <algorithm>

#include "io/drafts.h"
#include "score/saved_model.h"

namespace din {
namespace {

namespace fs = std::filesystem;

bool holds(const std::string& text, const std::string& part) { return text.find(part) != text.npos; }

/// Returns the header of a safetensors file, or as much of it as there is.
std::string tensor_header(const Path& path) {
  std::uint64_t size = 0;
  read_start(path, sizeof size).copy(reinterpret_cast<char*>(&size), sizeof size);
  return read_start(path, sizeof size + std::min<std::uint64_t>(size, 100'000'000));
}

bool has_checkpoint_header(const Path& path) { return holds(tensor_header(path), "\"din.checkpoint.version\""); }

/// The first two fields of an ONNX file give its version and its producer.
bool is_exported_graph(const Path& path) {
  return read_start(path, 7).ends_with(
      "\x12\x03"
      "din");
}

/// Either of a model's two main files vouches for the other, since one may be damaged or edited.
class ModelProof {
 public:
  explicit ModelProof(const Path& run)
      : model_(run / "model"),
        config_(read_start(model_ / "config.json", 100'000'000)),
        weights_(tensor_header(model_ / kWeightsFile)),
        state_(tensor_header(run / "state" / kStateFile)) {}

  bool has_own_model() const {
    return holds(weights_, "\"din.checksum\"") ||
           (holds(config_, "\"version\"") && holds(config_, "\"tables\"") && holds(config_, "\"optimizer\""));
  }

  /// `path` starts in the run's folder.
  bool vouches_for(const Path& path) const {
    const Path folder = path.parent_path();
    const std::string stem = path.stem().string();
    const auto names_table = [&] {
      return holds(weights_, "\"din.vocab." + stem + '"') || holds(config_, '"' + stem + "\": {");
    };
    if (path == "model/config.json" || path == Path("model") / kWeightsFile) return has_own_model();
    if (path == Path("state") / kStateFile) return has_own_model() || holds(state_, "\"din.state.version\"");
    if (folder == "model/vocab") return path.extension() == ".txt" && names_table();
    if (folder == "model/forests")
      return has_own_model() && stem.starts_with("features.") && path.extension() == ".json";
    if (folder == "state/ids")
      return path.extension() == ".tsv" && (names_table() || holds(state_, "\"din.ids." + stem + '"'));
    return folder == "model" &&
           is_exported_graph(model_ / (path.extension() == ".data" ? path.stem() : path.filename()));
  }

 private:
  Path model_;
  std::string config_;
  std::string weights_;
  std::string state_;
};

void add_foreign(const Path& run, const Path& path, const ModelProof& proof, std::vector<Path>& foreign) {
  const bool is_own_folder =
      path == "model" || path == "state" || path == "model/vocab" || path == "model/forests" || path == "state/ids";
  if (is_own_folder && fs::is_directory(run / path)) {
    for (const Path& entry : fs::directory_iterator(run / path))
      add_foreign(run, path / entry.filename(), proof, foreign);
  } else if (fs::exists(run / path) && !is_draft_or_lock(path) && !proof.vouches_for(path)) {
    foreign.push_back(path);
  }
}

}  // namespace

std::vector<Path> list_checkpoints(const Path& run) {
  constexpr std::size_t kOwnLength = std::string_view("step-000000000001").size();
  std::vector<Path> found;
  std::error_code absent;
  for (const Path& path : fs::directory_iterator(run / "checkpoints", absent)) {
    if (fnmatch("step-+([0-9]).safetensors", path.filename().c_str(), FNM_EXTMATCH) != 0) continue;
    if (path.stem().native().size() == kOwnLength || has_checkpoint_header(path)) found.push_back(path);
  }
  std::sort(found.begin(), found.end());
  return found;
}

std::vector<Path> foreign_model_files(const Path& run) {
  const ModelProof proof(run);
  std::vector<Path> foreign;
  for (const char* folder : {"model", "state"}) add_foreign(run, folder, proof, foreign);
  std::sort(foreign.begin(), foreign.end());
  return foreign;
}

void require_only_own_files(const Path& run) {
  for (const Path& folder : {run, run / kBestSoFarFolder}) {
    if (const std::vector<Path> foreign = foreign_model_files(folder); !foreign.empty())
      refuse_foreign_path(folder / foreign.front());
  }
  for (const auto& [name, mark] :
       {std::pair(kMetricsFile, "\"bytes_sent_per_step\""), std::pair(kReportFile, "<title>din report</title>"),
        std::pair(kJournalFile, R"({"version":1,"event":"start")")}) {
    const std::string start = read_start(run / name, 1024);
    if (!start.empty() && !holds(start, mark)) refuse_foreign_path(run / name);
  }
  // A damaged checkpoint has no header to go by, so there the run around it is the proof.
  if (fs::exists(run / kUnfinishedMark) || ModelProof(run).has_own_model()) return;
  for (const Path& checkpoint : list_checkpoints(run)) {
    if (!has_checkpoint_header(checkpoint)) refuse_foreign_path(checkpoint);
  }
}

}  // namespace din
