#include "train/state.h"

#include "core/errors.h"
#include "core/log.h"
#include "io/checksum.h"
#include "io/drafts.h"

namespace din {
namespace {

constexpr const char* kStateVersionKey = "din.state.version";
constexpr const char* kStateVersion = "1";
constexpr const char* kStepsKey = "din.steps";
constexpr const char* kRowsKey = "din.rows";
constexpr const char* kOwnRowsKey = "din.own_rows";
constexpr const char* kFirstRowsKey = "din.first_rows";
constexpr const char* kModelKey = "din.model";

Path ledger_path(const Path& folder, const TableSpec& table) { return folder / "ids" / (table.name + ".tsv"); }
std::string ledger_key(const TableSpec& table) { return "din.ids." + table.name; }

Path state_path(const Path& run) {
  settle_abandoned_drafts(run);  // That run may have been killed between putting the two in place.
  for (const Path& needed : {run / "model" / kWeightsFile, run / "state" / kStateFile}) {
    if (std::filesystem::exists(needed)) continue;
    throw InputError(
        fmt::format("{}: no such file.\n  train.warm_start names the --output folder of a finished run, with its "
                    "model/ and state/.",
                    needed.string()));
  }
  return run / "state" / kStateFile;
}

Config& with_rules_of(const SavedModel& model, Config& config) {
  inherit_input_rules(config, input_rules_of(model.config));
  return config;
}

}  // namespace

StateDraft::StateDraft(Path folder, const Config& config, const std::vector<std::string>& ledgers,
                       const Experience& experience)
    : folder_(std::move(folder)),
      metadata_{{kStateVersionKey, kStateVersion},
                {kRowsKey, std::to_string(experience.rows)},
                {kOwnRowsKey, std::to_string(experience.own_rows)},
                {kFirstRowsKey, experience.first_rows}} {
  make_folder(folder_ / "ids");
  for (std::size_t table = 0; table < ledgers.size(); ++table) {
    if (config.tables[table].hashed()) continue;
    write_file(ledger_path(folder_, config.tables[table]), ledgers[table]);
    metadata_[ledger_key(config.tables[table])] = checksum(ledgers[table]);
  }
}

void StateDraft::write(const std::vector<TensorSource>& tensors, Index steps, const std::string& model_checksum) {
  metadata_[kStepsKey] = std::to_string(steps);
  metadata_[kModelKey] = model_checksum;
  write_safetensors(path(), tensors, metadata_);
}

EarlierRun::EarlierRun(Config& config)
    : state(state_path(config.train.warm_start)),
      model(config.train.warm_start),
      warm_start(with_rules_of(model, config), model) {
  state.require_version(kStateVersionKey, kStateVersion, "state");
  if (state.metadata(kModelKey) != model.file.stored_checksum()) {
    throw InputError(
        fmt::format("{}: the state belongs to other weights than {}.\n  Copy model/ and state/ from one run.",
                    state.path().string(), model.file.path().string()));
  }
}

Index EarlierRun::steps() const { return std::stoll(state.metadata(kStepsKey)); }

Index EarlierRun::rows() const {
  const TrainSpec& train = model.config.train;
  const std::string stored = state.metadata(kRowsKey);  // The states of the first releases have only their steps.
  return stored.empty() ? steps() * train.batch_size / train.epochs : std::stoll(stored);
}

Index EarlierRun::shared_rows(const std::string& first_rows, Index own_rows) const {
  return state.metadata(kFirstRowsKey) == first_rows
             ? std::min<Index>(std::stoll(state.metadata(kOwnRowsKey)), own_rows)
             : 0;
}

std::string EarlierRun::ledger(const TableSpec& table) const {
  const Path path = ledger_path(state.path().parent_path(), table);
  std::string text = read_file(path);
  if (checksum(text) == state.metadata(ledger_key(table))) return text;
  throw InputError(fmt::format(
      "{}: the file is damaged: its checksum does not match.\n  Copy state/ again from its source.", path.string()));
}

}  // namespace din
