#include "io/safetensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>
#include <numeric>
#include <sstream>

#include "core/errors.h"
#include "core/log.h"
#include "core/raw_bytes.h"
#include "io/checksum.h"
#include "io/drafts.h"
#include "io/json_depth.h"

namespace din {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr const char* kMetadataKey = "__metadata__";
constexpr const char* kVersionKey = "din.version";
constexpr const char* kChecksumKey = "din.checksum";
constexpr const char* kVersion = "1";
constexpr const char* kPackedVersion = "2";  // It adds packed rows, and only a file that has some is given it.
constexpr const char* kPackedType = "U32";

/// The metadata says how a tensor is packed, as its bits and its width.
std::string packing_key(const std::string& tensor) { return "din.packed." + tensor; }

/// Returns the matrix of that width whose packed rows are `words`.
TensorSource unpacked(const TensorSource& words, Index width, Index bits) {
  const auto read = [words, width, bits](Index first_row, std::span<float> rows) {
    const Index count = std::ssize(rows) / width;
    std::vector<float> packed(count * words.shape[1]);
    words.read(first_row, packed);
    for (Index row = 0; row < count; ++row) {
      for (Index column = 0; column < width; ++column)
        rows[row * width + column] = unpack_number(&packed[row * words.shape[1]], bits, column);
    }
  };
  return {words.name, {words.shape[0], width}, read, bits, words.read};
}

/// A file's checksum is that of a summary: a line for each tensor and then for each other key, both in order of name.
/// This returns a tensor's line, and writes its values to `copy`, if there is one.
std::string summarise(const TensorSource& tensor, OutputFile* copy) {
  Checksum values;
  tensor.stored().for_pieces([&](std::span<const float> piece) {
    const std::string_view bytes = raw_bytes(piece);
    values.add(bytes);
    if (copy != nullptr) copy->write(bytes);
  });
  return fmt::format("{} {} {}\n", tensor.name, fmt::join(tensor.shape, "x"), values.digits());
}

std::string content_checksum(std::string summary, const Metadata& metadata) {
  for (const auto& [key, value] : metadata) {
    if (key != kChecksumKey) summary += fmt::format("{}={}\n", key, value);
  }
  return checksum(summary);
}

std::string header_for(const std::vector<TensorSource>& tensors, const Metadata& metadata) {
  nlohmann::json header = {{kMetadataKey, metadata}};
  std::size_t offset = 0;
  for (const TensorSource& tensor : tensors) {
    const std::size_t begin = std::exchange(offset, offset + float_bytes(tensor.stored().size()));
    header[tensor.name] = {{"dtype", tensor.bits == kFloatBits ? "F32" : kPackedType},
                           {"shape", tensor.stored().shape},
                           {"data_offsets", {begin, offset}}};
  }
  std::string text = header.dump();
  text.resize(round_up(std::ssize(text), 8), ' ');
  const std::uint64_t size = text.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + text;
}

}  // namespace

Index TensorSource::size() const { return std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies()); }

TensorSource TensorSource::stored() const {
  if (bits == kFloatBits) return *this;
  return {name, {shape[0], words_of_row(shape[1], bits)}, read_packed};
}

TensorSource TensorSource::packed(Index packed_bits) const {
  const Index width = shape[1];
  const Index words = words_of_row(width, packed_bits);
  const auto pack = [read_numbers = read, width, words, packed_bits](Index first_row, std::span<float> rows) {
    const Index count = std::ssize(rows) / words;
    std::vector<float> numbers(count * width);
    read_numbers(first_row, numbers);
    for (Index row = 0; row < count; ++row)
      pack_row(std::span(numbers).subspan(row * width, width), packed_bits, &rows[row * words]);
  };
  return unpacked({name, {shape[0], words}, pack}, width, packed_bits);
}

void TensorSource::for_pieces(const std::function<void(std::span<const float>)>& visit) const {
  if (size() == 0) return;
  const Index width = shape.empty() ? 1 : shape.back();
  const Index rows_at_a_time = ceil_div(Index{1} << 18, width);
  std::vector<float> piece;
  for (Index row = 0; row < size() / width; row += rows_at_a_time) {
    piece.resize(std::min(rows_at_a_time, size() / width - row) * width);
    read(row, piece);
    visit(piece);
  }
}

bool TensorSource::is_finite() const {
  constexpr std::uint32_t kExponent = 0x7F800000;
  std::uint32_t bad = 0;
  for_pieces([&](std::span<const float> piece) {
    for (const float value : piece) bad |= (std::bit_cast<std::uint32_t>(value) & kExponent) == kExponent ? 1 : 0;
  });
  return bad == 0;
}

std::string write_safetensors(const Path& path, std::vector<TensorSource> tensors, Metadata metadata) {
  std::sort(tensors.begin(), tensors.end(), [](const auto& a, const auto& b) { return a.name < b.name; });
  metadata[kVersionKey] = kVersion;
  for (const TensorSource& tensor : tensors) {
    if (tensor.bits == kFloatBits) continue;
    metadata[kVersionKey] = kPackedVersion;
    metadata[packing_key(tensor.name)] = fmt::format("{} {}", tensor.bits, tensor.shape[1]);
  }
  metadata[kChecksumKey] = checksum("");  // holds the place
  OutputFile file(path);
  file.write(header_for(tensors, metadata));
  std::string summary;
  for (const TensorSource& tensor : tensors) summary += summarise(tensor, &file);
  metadata[kChecksumKey] = content_checksum(summary, metadata);
  file.rewind();
  file.write(header_for(tensors, metadata));
  file.commit();
  return metadata[kChecksumKey];
}

SafetensorsFile::SafetensorsFile(const Path& path, std::size_t defers_from) : file_(path) {
  try {
    parse();
  } catch (const nlohmann::json::exception&) {
    refuse("its header is not that of a safetensors file");
  }
  if (metadata_.contains(kVersionKey) && metadata(kVersionKey) != kVersion)
    require_version(kVersionKey, kPackedVersion, "file");
  if (file_.size() < defers_from) verify();
}

std::string SafetensorsFile::metadata(const std::string& key) const {
  return metadata_.contains(key) ? metadata_.at(key) : "";
}

std::string SafetensorsFile::stored_checksum() const { return metadata(kChecksumKey); }

void SafetensorsFile::require_version(const std::string& key, std::string_view version, std::string_view what) const {
  if (metadata(key) == version) return;
  throw InputError(fmt::format("{}: the {} has format version {}, and this din reads version {}.\n  Upgrade din.",
                               path().string(), what, quote(metadata(key)), version));
}

void SafetensorsFile::refuse(std::string_view cause) const {
  throw InputError(
      fmt::format("{}: the file is damaged: {}.\n  Copy the model again from its source, or train it again.",
                  path().string(), cause));
}

void SafetensorsFile::parse() {
  constexpr std::uint64_t kLongestHeader = 100'000'000;  // the format's own limit
  std::uint64_t header_size = 0;
  if (file_.size() < sizeof header_size) refuse("it is too short to have a header");
  file_.read(0, std::as_writable_bytes(std::span(&header_size, 1)));
  if (header_size > std::min(kLongestHeader, file_.size() - sizeof header_size)) refuse("it ends within its header");
  std::string text(header_size, ' ');
  file_.read(sizeof header_size, std::as_writable_bytes(std::span(text)));
  const nlohmann::json header = nlohmann::json::parse(shallow_json(text, path().string()));
  const std::size_t data_start = sizeof header_size + header_size;
  const std::size_t data_size = file_.size() - data_start;

  if (header.contains(kMetadataKey)) header[kMetadataKey].get_to(metadata_);
  std::size_t covered = 0;
  for (const auto& [name, fields] : header.get_ref<const nlohmann::json::object_t&>()) {
    if (name == kMetadataKey) continue;
    const bool is_packed = metadata_.contains(packing_key(name));
    if (const std::string type = fields.at("dtype"); type != (is_packed ? kPackedType : "F32")) {
      throw InputError(fmt::format("{}: tensor {} has the type {}.\n  Save every tensor as float32.", path().string(),
                                   quote(name), quote(type)));
    }
    const std::size_t begin = fields.at("data_offsets").at(0);
    const std::size_t end = fields.at("data_offsets").at(1);
    if (begin > end || end > data_size) refuse(fmt::format("it ends within tensor {}", quote(name)));
    const std::vector<Index> shape = fields.at("shape");
    double bytes = sizeof(float);
    for (const Index extent : shape) bytes *= extent < 0 ? std::nan("") : static_cast<double>(extent);
    if (bytes != static_cast<double>(end - begin)) refuse(fmt::format("tensor {} does not fit its shape", quote(name)));
    const auto read = [this, start = data_start + begin, width = shape.empty() ? 1 : shape.back()](
                          Index first_row, std::span<float> rows) {
      file_.read(start + float_bytes(first_row * width), std::as_writable_bytes(rows));
    };
    tensors_[name] = {name, shape, read};
    if (is_packed) unpack(tensors_[name]);
    places_[name] = data_start + begin;
    covered += end - begin;
  }
  if (covered != data_size) refuse("it holds bytes that belong to no tensor");
}

void SafetensorsFile::unpack(TensorSource& tensor) const {
  Index bits = 0;
  std::int32_t width = 0;
  std::istringstream(metadata(packing_key(tensor.name))) >> bits >> width;
  if ((bits != 8 && bits != 16) || width < 1 || tensor.shape.size() != 2 ||
      tensor.shape[1] != words_of_row(width, bits))
    refuse(fmt::format("tensor {} is not packed as its metadata says", quote(tensor.name)));
  tensor = unpacked(tensor, width, bits);
}

void SafetensorsFile::verify() const {
  if (!metadata_.contains(kVersionKey) && !metadata_.contains(kChecksumKey)) return;
  std::string summary;
  for (const auto& [name, tensor] : tensors_) summary += summarise(tensor, nullptr);
  if (stored_checksum() != content_checksum(summary, metadata_)) {
    refuse("its checksum does not match (if you edited it on purpose, save it without metadata)");
  }
}

}  // namespace din
