#include "score/saved_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "core/errors.h"
#include "core/log.h"

namespace din {
namespace {

constexpr const char* kConfigFile = "config.json";
constexpr const char* kWeightsFile = "weights.safetensors";

Path vocabulary_path(const Path& folder, const TableSpec& table) { return folder / "vocab" / (table.name + ".txt"); }

/// The weights' metadata holds each vocabulary's checksum, since a changed line would give an id another's row.
std::string vocabulary_key(const TableSpec& table) { return "din.vocab." + table.name; }

bool all_finite(const void* floats, std::size_t bytes) {
  constexpr std::uint32_t kExponent = 0x7F800000;
  std::uint32_t bad = 0;
  for (std::size_t at = 0; at < bytes; at += sizeof(float)) {
    std::uint32_t bits = 0;
    std::memcpy(&bits, static_cast<const char*>(floats) + at, sizeof bits);
    bad |= (bits & kExponent) == kExponent ? 1 : 0;
  }
  return bad == 0;
}

Path model_folder(const Path& given) {
  if (std::filesystem::exists(given / "model" / kConfigFile)) return given / "model";
  if (std::filesystem::exists(given / kConfigFile)) return given;
  throw InputError(
      fmt::format("{}: no such file.\n  Name the model/ folder of a finished run.", (given / kConfigFile).string()));
}

Vocabularies read_vocabularies(const Path& folder, const Config& config) {
  Vocabularies vocabularies;
  for (const TableSpec& table : config.tables) {
    const Path path = vocabulary_path(folder, table);
    vocabularies.push_back(Vocabulary::from_text(read_file(path), path.string()));
  }
  return vocabularies;
}

void check_vocabularies(const LoadedModel& model, const SafetensorsFile& file) {
  for (std::size_t index = 0; index < model.config.tables.size(); ++index) {
    const TableSpec& table = model.config.tables[index];
    const auto stored = file.metadata().find(vocabulary_key(table));
    if (stored == file.metadata().end() || stored->second == checksum(model.vocabularies[index].to_text())) continue;
    throw InputError(
        fmt::format("{}: the vocabulary is not the one that {} was saved with.\n  Copy the model again "
                    "from its source, unchanged: line ends count too.",
                    vocabulary_path(model.folder, table).string(), kWeightsFile));
  }
}

}  // namespace

void save_model(const Path& folder, const Config& config, const Vocabularies& vocabularies,
                const std::vector<HostTensor>& tensors) {
  OutputFolder output(folder);
  make_folder(output.draft() / "vocab");
  Metadata metadata;
  for (std::size_t index = 0; index < config.tables.size(); ++index) {
    const std::string text = vocabularies[index].to_text();
    write_file(vocabulary_path(output.draft(), config.tables[index]), text);
    metadata[vocabulary_key(config.tables[index])] = checksum(text);
  }
  write_safetensors(output.draft() / kWeightsFile, tensors, metadata);
  write_file(output.draft() / kConfigFile, config.resolved);
  output.commit();
}

LoadedModel::LoadedModel(const Path& given_folder, Backend& backend)
    : folder(model_folder(given_folder)),
      config(load_config({(folder / kConfigFile).string(), "", {}})),
      vocabularies(read_vocabularies(folder, config)),
      network(config.schema, config.tables, vocabularies, config.model),
      weights(network, backend) {
  const SafetensorsFile file(folder / kWeightsFile);
  check_vocabularies(*this, file);
  const auto refuse = [&](const std::string& name, std::string_view complaint) {
    throw InputError(fmt::format("{}: tensor {} {}.\n  The weights, {} and vocab/ must come from one sound run.",
                                 (folder / kWeightsFile).string(), quote(name), complaint, kConfigFile));
  };
  std::map<std::string, SafetensorsFile::Entry> unread = file.tensors();
  for (const Weights::Tensor& tensor : weights.tensors()) {
    const auto node = unread.extract(tensor.name);
    if (node.empty()) refuse(tensor.name, "is missing");
    const SafetensorsFile::Entry& entry = node.mapped();
    if (entry.shape != tensor.shape) {
      refuse(tensor.name, fmt::format("has the shape [{}], and the config and vocabularies call for [{}]",
                                      fmt::join(entry.shape, ", "), fmt::join(tensor.shape, ", ")));
    }
    if (!all_finite(entry.bytes.data(), entry.bytes.size())) refuse(tensor.name, "holds NaN or an infinity");
    backend.upload(tensor.data, entry.bytes.data(), entry.bytes.size());
  }
  if (!unread.empty()) refuse(unread.begin()->first, "is no part of the model that the config describes");
}

const HostTensor* first_not_finite(const std::vector<HostTensor>& tensors) {
  const auto found = std::find_if(tensors.begin(), tensors.end(), [](const HostTensor& tensor) {
    return !all_finite(tensor.values.data(), float_bytes(std::ssize(tensor.values)));
  });
  return found != tensors.end() ? &*found : nullptr;
}

}  // namespace din
