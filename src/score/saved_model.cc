#include "score/saved_model.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "config/log.h"
#include "core/errors.h"
#include "core/log.h"
#include "io/checksum.h"
#include "io/json_depth.h"

namespace din {
namespace {

Path vocabulary_path(const Path& folder, const TableSpec& table) { return folder / "vocab" / (table.name + ".txt"); }

/// The weights' metadata holds each vocabulary's checksum, since a changed line would give an id another's row.
std::string vocabulary_key(const TableSpec& table) { return "din.vocab." + table.name; }

/// And the sizes of a multihash table's parts, for the same reason.
std::string sizes_key(const TableSpec& table) { return "din.sizes." + table.name; }
std::string sizes_text(const TableIndex& table) { return fmt::format("[{}]", fmt::join(table.sizes, ", ")); }

/// The config holds a checksum of all in it that bears on a score, and then that of its weights. The layout of its
/// text, the paths of the rows and the way of training are left out.
std::string config_checksum(nlohmann::json config) {
  nlohmann::json scoring = nlohmann::json::object();
  for (const char* key : {"features", "histories", "model", "prepare", "tasks"}) scoring[key] = config[key];
  for (nlohmann::json& feature : scoring["features"]) feature.erase("forest");  // Its own checksum stays.
  for (const auto& [name, table] : config["tables"].items()) {
    for (const char* key : {"type", "rows", "parts", "combine"}) scoring["tables"][name][key] = table[key];
  }
  for (const char* key : {"negative_rate", "ids", "list_separator", "list", "derive"})
    scoring[key] = config["data"][key];
  if (config["data"].contains("events")) {
    for (const char* key : {"user", "item", "time", "gap", "seed", "outcomes", "drop_repeats"})
      scoring["log"][key] = config["data"][key];
    for (const char* key : {"join", "known_at"}) {
      if (config["data"].contains(key)) scoring["log"][key] = config["data"][key];
    }
    for (const char* file : {"items", "users", "earlier"}) {
      if (config["data"][file].is_object()) config["data"][file].erase("file");
      if (config["data"][file].contains("vectors")) config["data"][file]["vectors"].erase("file");
      scoring["log"][file] = config["data"][file];
    }
  }
  scoring = scoring.flatten();
  for (nlohmann::json& value : scoring) {
    if (value.is_number()) value = value.get<double>();  // Other tools write 1.0 as 1.
  }
  return checksum(scoring.dump());
}

void require_own_config(const SavedModel& model) {
  const nlohmann::json config = nlohmann::json::parse(shallow_json(read_file(model.config.file), model.config.file));
  if (!config.contains("checksum")) return;
  const std::string stored = config["checksum"].is_string() ? config["checksum"] : "";
  // Weights that were edited on purpose have an empty checksum, which passes here.
  if (stored.starts_with(config_checksum(config)) && stored.ends_with(model.file.stored_checksum())) return;
  throw InputError(
      fmt::format("{}: the config is not the one that {} was saved with: its checksum does not match.\n  Copy the "
                  "model again from its source. If "
                  "you edited it on purpose, remove its key \"checksum\".",
                  model.config.file, kWeightsFile));
}

Path model_folder(const Path& given) {
  if (std::filesystem::exists(given / "model" / kConfigFile)) return given / "model";
  if (std::filesystem::exists(given / kConfigFile)) return given;
  throw InputError(
      fmt::format("{}: no such file.\n  Name the model/ folder of a finished run.", (given / kConfigFile).string()));
}

Vocabulary read_vocabulary(const SavedModel& model, const TableSpec& table) {
  if (table.hashed()) return {};
  const Path path = vocabulary_path(model.folder, table);
  const std::string text = read_file(path);
  Vocabulary vocabulary = Vocabulary::from_text(text, path.string(), table.has_quotients());
  const std::string stored = model.file.metadata(vocabulary_key(table));
  if (stored.empty() || stored == checksum(text.empty() || text.ends_with('\n') ? text : text + '\n'))
    return vocabulary;
  throw InputError(
      fmt::format("{}: the vocabulary is not the one that {} was saved with.\n  Copy the model again "
                  "from its source, unchanged: line ends count too.",
                  path.string(), kWeightsFile));
}

[[noreturn]] void refuse_tensor(const SafetensorsFile& file, const std::string& name, std::string_view complaint) {
  throw InputError(fmt::format("{}: tensor {} {}.\n  The weights, {} and vocab/ must come from one sound run.",
                               file.path().string(), quote(name), complaint, kConfigFile));
}

std::vector<bool> place_for_scoring(const TableLayout& layout, Backends backends) {
  return choose_placement(layout, backends, [&](const std::vector<bool>& on_host) {
    std::size_t bytes = 0;
    for (std::size_t table = 0; table < on_host.size(); ++table) {
      const TableSpec& spec = layout.tables[table].spec;
      if (!on_host[table]) bytes += float_bytes(layout.tables[table].rows * words_of_row(spec.width(), spec.bits));
    }
    return bytes;
  });
}

}  // namespace

ModelDraft::ModelDraft(Path folder, const Config& config, const TableIndexes& tables)
    : folder_(std::move(folder)), config_(config_for_model(config, tables)) {
  make_folder(folder_ / "vocab");
  for (const TableIndex& table : tables) {
    if (table.spec.hashed()) continue;
    const std::string text = table.vocabulary.to_text();
    write_file(vocabulary_path(folder_, table.spec), text);
    metadata_[vocabulary_key(table.spec)] = checksum(text);
    if (table.spec.has_quotients()) metadata_[sizes_key(table.spec)] = sizes_text(table);
  }
  for (const InputColumn& column : config.schema.features) {
    if (!column.forest || column.forest_word > 0) continue;
    make_folder(folder_ / kForestFolder);
    write_file(folder_ / kForestFolder / column.forest->file_name(), column.forest->stored);
  }
}

std::string ModelDraft::write(const std::vector<TensorSource>& tensors) {
  OutputFile config_file(folder_ / kConfigFile);  // It is opened first, so that little can fail after the weights.
  std::string of_weights = write_safetensors(weights_path(), tensors, metadata_);
  nlohmann::ordered_json config = nlohmann::ordered_json::parse(config_);
  config["checksum"] = config_checksum(config) + "-" + of_weights;
  config_file.write(config.dump(2) + "\n");
  config_file.commit();
  return of_weights;
}

void ModelDraft::shift_logits(const std::map<Index, double>& by_task) const {
  nlohmann::ordered_json config = nlohmann::ordered_json::parse(read_file(folder_ / kConfigFile));
  for (const auto& [task, shift] : by_task)
    config["tasks"][task]["logit_shift"] = config["tasks"][task].value("logit_shift", 0.0) + shift;
  const std::string sums = config["checksum"];
  config["checksum"] = config_checksum(config) + sums.substr(sums.find('-'));
  write_file(folder_ / kConfigFile, config.dump(2) + "\n");
}

SavedModel::SavedModel(const Path& given_folder, bool defers)
    : folder(model_folder(given_folder)),
      config(
          load_config({.file = (folder / kConfigFile).string(), .forests = folder / kForestFolder, .is_stored = true})),
      file(folder / kWeightsFile, defers ? LoadedModel::kLargeBytes : SIZE_MAX) {
  config.model.shares_prefixes = false;
  for (TableSpec& spec : config.tables) {
    if (const auto tensor = file.tensors().find(Weights::tensor_name(spec)); tensor != file.tensors().end())
      spec.bits = tensor->second.bits;
    const TableIndex& table = tables.emplace_back(spec, read_vocabulary(*this, spec), config.file);
    const std::string stored = file.metadata(sizes_key(spec));
    if (stored.empty() || stored == sizes_text(table)) continue;
    refuse_tensor(file, Weights::tensor_name(spec),
                  fmt::format("has parts of {} rows, and the config calls for {}", stored, sizes_text(table)));
  }
}

const TableIndex* SavedModel::table_named(const std::string& name) const {
  const auto comes_before = [](const TableIndex& table, const std::string& other) { return table.spec.name < other; };
  const auto found = std::lower_bound(tables.begin(), tables.end(), name, comes_before);
  return found != tables.end() && found->spec.name == name ? &*found : nullptr;
}

LoadedModel::LoadedModel(const Path& given_folder, Backends backends, bool defers, bool gathers_vectors)
    : SavedModel(given_folder, defers),
      network((gathers_vectors ? gather_item_vectors(config) : config).schema, tables, config.model),
      on_host(place_for_scoring(network.tables(), backends)),
      weights(network, backends, on_host, map_tables(backends)) {
  weights.load_model(
      [&](const std::string& name, const std::vector<Index>& shape) { return checked_tensor(file, name, shape); });
  std::set<std::string> wanted;
  for (const TensorSource& tensor : weights.model_tensors()) wanted.insert(tensor.name);
  for (const auto& [name, tensor] : file.tensors()) {
    if (!wanted.contains(name)) refuse_tensor(file, name, "is no part of the model that the config describes");
  }
  require_own_config(*this);  // It comes last, since the checks above can say more of what is wrong.
  weights.prepare_for_scoring();
  if (network.correction()) {
    const TensorSource& tensor = file.tensors().at(Network::Correction::kName);
    corrections.resize(tensor.size());
    tensor.read(0, corrections);
  }
  if (!defers) check_mapped_tables();
}

std::vector<const float*> LoadedModel::map_tables(Backends backends) {
  std::vector<const float*> mapped;
  for (const TableIndex& table : tables) {
    const std::string name = Weights::tensor_name(table.spec);
    const bool is_large =
        float_bytes(tensor_of_shape(file, name, {table.rows(), table.spec.width()}).stored().size()) >= kLargeBytes;
    const bool maps =
        is_large && (backends.are_one() || on_host[mapped.size()]) && file.place_of(name) % sizeof(float) == 0;
    if (maps && !mapping) mapping.emplace(file.file());
    mapped.push_back(maps ? reinterpret_cast<const float*>(&mapping->bytes()[file.place_of(name)]) : nullptr);
  }
  return mapped;
}

void LoadedModel::check_mapped_tables() const {
  for (std::size_t index = 0; index < tables.size(); ++index) {
    const TableIndex& table = tables[index];
    if (weights.tables().is_borrowed(index))
      checked_tensor(file, Weights::tensor_name(table.spec), {table.rows(), table.spec.width()});
  }
}

void LoadedModel::verify() const {
  if (file.file().size() >= kLargeBytes) file.verify();
  check_mapped_tables();
}

std::unique_ptr<LoadedModel> load_model(const Path& folder, Backends backends, bool defers) {
  for (;;) {
    // While the config is open, no other file can have its inode.
    const InputFile config(model_folder(folder) / kConfigFile);
    const auto is_replaced = [&] {
      struct stat opened {};
      struct stat named {};
      return fstat(config.descriptor(), &opened) == 0 && stat(config.path().c_str(), &named) == 0 &&
             (opened.st_ino != named.st_ino || opened.st_dev != named.st_dev);
    };
    try {
      auto model = std::make_unique<LoadedModel>(folder, backends, defers);
      if (!is_replaced()) return model;
    } catch (const InputError&) {
      if (!is_replaced()) throw;
    }
  }
}

const TensorSource& tensor_of_shape(const SafetensorsFile& file, const std::string& name,
                                    const std::vector<Index>& shape) {
  if (!file.tensors().contains(name)) refuse_tensor(file, name, "is missing");
  const TensorSource& tensor = file.tensors().at(name);
  if (tensor.shape != shape) {
    refuse_tensor(file, name,
                  fmt::format("has the shape [{}], and the config and vocabularies call for [{}]",
                              fmt::join(tensor.shape, ", "), fmt::join(shape, ", ")));
  }
  return tensor;
}

const TensorSource& checked_tensor(const SafetensorsFile& file, const std::string& name,
                                   const std::vector<Index>& shape) {
  const TensorSource& tensor = tensor_of_shape(file, name, shape);
  if (!tensor.is_finite()) refuse_tensor(file, name, "holds NaN or an infinity");
  return tensor;
}

}  // namespace din
