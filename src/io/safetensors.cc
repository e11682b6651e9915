#include "io/safetensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/errors.h"
#include "core/log.h"
#include "core/random.h"

namespace din {
namespace {

static_assert(std::endian::native == std::endian::little);

using Entries = std::map<std::string, SafetensorsFile::Entry>;

constexpr const char* kMetadataKey = "__metadata__";
constexpr const char* kVersionKey = "din.version";
constexpr const char* kChecksumKey = "din.checksum";
constexpr const char* kVersion = "1";

/// Covers each tensor's name, shape and values, and the other metadata, whatever their order in the file.
std::string content_checksum(const Entries& tensors, const Metadata& metadata) {
  std::string summary;
  for (const auto& [name, entry] : tensors) {
    summary += fmt::format("{} {} {}\n", name, fmt::join(entry.shape, "x"), checksum(entry.bytes));
  }
  for (const auto& [key, value] : metadata) {
    if (key != kChecksumKey) summary += fmt::format("{}={}\n", key, value);
  }
  return checksum(summary);
}

}  // namespace

std::string checksum(std::string_view bytes) { return fmt::format("{:016x}", stable_hash(bytes)); }

void write_safetensors(const Path& path, const std::vector<HostTensor>& tensors, const Metadata& metadata) {
  Entries entries;
  for (const HostTensor& tensor : tensors) {
    entries[tensor.name] = {
        tensor.shape, {reinterpret_cast<const char*>(tensor.values.data()), tensor.values.size() * sizeof(float)}};
  }
  Metadata stamped = metadata;
  stamped[kVersionKey] = kVersion;
  stamped[kChecksumKey] = content_checksum(entries, stamped);

  nlohmann::json header = {{kMetadataKey, stamped}};
  std::size_t offset = 0;
  for (const auto& [name, entry] : entries) {
    header[name] = {{"dtype", "F32"}, {"shape", entry.shape}, {"data_offsets", {offset, offset + entry.bytes.size()}}};
    offset += entry.bytes.size();
  }
  std::string text = header.dump();
  text.resize(round_up(std::ssize(text), 8), ' ');
  const std::uint64_t size = text.size();

  OutputFile file(path);
  file.write({reinterpret_cast<const char*>(&size), sizeof size});
  file.write(text);
  for (const auto& [name, entry] : entries) file.write(entry.bytes);
  file.commit();
}

SafetensorsFile::SafetensorsFile(const Path& path) : path_(path), contents_(read_file(path)) {
  try {
    parse();
  } catch (const nlohmann::json::exception&) {
    refuse("its header is not that of a safetensors file");
  }
  verify();
}

void SafetensorsFile::refuse(std::string_view cause) const {
  throw InputError(
      fmt::format("{}: the file is damaged: {}.\n  Copy the model again from its source, or train it again.",
                  path_.string(), cause));
}

void SafetensorsFile::parse() {
  std::string_view data = contents_;
  std::uint64_t header_size = 0;
  if (data.size() < sizeof header_size) refuse("it is too short to have a header");
  std::memcpy(&header_size, data.data(), sizeof header_size);
  data.remove_prefix(sizeof header_size);
  if (header_size > data.size()) refuse("it ends within its header");
  const nlohmann::json header = nlohmann::json::parse(data.substr(0, header_size));
  data.remove_prefix(header_size);

  std::size_t covered = 0;
  for (const auto& [name, fields] : header.get_ref<const nlohmann::json::object_t&>()) {
    if (name == kMetadataKey) {
      fields.get_to(metadata_);
      continue;
    }
    if (const std::string type = fields.at("dtype"); type != "F32") {
      throw InputError(fmt::format("{}: tensor {} has the type {}.\n  Save every tensor as float32.", path_.string(),
                                   quote(name), quote(type)));
    }
    const std::size_t begin = fields.at("data_offsets").at(0);
    const std::size_t end = fields.at("data_offsets").at(1);
    if (begin > end || end > data.size()) refuse(fmt::format("it ends within tensor {}", quote(name)));
    const Entry entry{fields.at("shape"), data.substr(begin, end - begin)};
    double bytes = sizeof(float);
    for (const Index extent : entry.shape) bytes *= static_cast<double>(extent);
    if (bytes != static_cast<double>(end - begin)) refuse(fmt::format("tensor {} does not fit its shape", quote(name)));
    tensors_[name] = entry;
    covered += end - begin;
  }
  if (covered != data.size()) refuse("it holds bytes that belong to no tensor");
}

void SafetensorsFile::verify() const {
  const auto version = metadata_.find(kVersionKey);
  const auto stored = metadata_.find(kChecksumKey);
  if (version == metadata_.end() && stored == metadata_.end()) return;
  if (version != metadata_.end() && version->second != kVersion) {
    throw InputError(fmt::format("{}: the file has format version {}, and this din reads version {}.\n  Upgrade din.",
                                 path_.string(), quote(version->second), kVersion));
  }
  if (stored == metadata_.end() || stored->second != content_checksum(tensors_, metadata_)) {
    refuse("its checksum does not match (if you edited it on purpose, save it without metadata)");
  }
}

}  // namespace din
