#include "data/formats/encoders.h"

#include <csv.h>

#include <nlohmann/json.hpp>
#include <set>

#include "core/log.h"
#include "data/formats/readers.h"
#include "io/compression.h"

namespace din {
namespace {

bool runs_as_formula(std::string_view text) {
  if (text.find_first_of("=+-@\t\r") != 0) return false;
  const bool is_negative_number =
      text.size() > 1 && text[0] == '-' && text.find_first_not_of("0123456789.", 1) == text.npos;
  return !is_negative_number;
}

class CsvEncoder : public Encoder {
 public:
  CsvEncoder(ResultColumns columns, bool raw) : columns_(std::move(columns)), raw_(raw) {
    for (const ResultColumn& column : columns_) {
      append_text(column.name, header_);
      header_ += &column == &columns_.back() ? '\n' : ',';
    }
  }

  void add(std::string_view cells, std::string& bytes) override {
    bytes += std::exchange(header_, "");
    while (!cells.empty()) {
      for (const ResultColumn& column : columns_) {
        const std::string_view text = PackedCell::take_from(cells).text;
        column.kind == ResultColumn::kText ? append_text(std::string(text), bytes) : void(bytes += text);
        bytes += &column == &columns_.back() ? '\n' : ',';
      }
    }
  }

 private:
  void append_text(std::string text, std::string& bytes) const {
    if (!raw_ && runs_as_formula(text)) text.insert(text.begin(), '\'');
    if (text.find_first_of(",;\t\"\r\n") == text.npos) return void(bytes += text);
    const std::size_t start = bytes.size();
    bytes.resize(start + csv_write(nullptr, 0, text.data(), text.size()));
    csv_write(&bytes[start], bytes.size() - start, text.data(), text.size());
  }

  ResultColumns columns_;
  bool raw_;
  std::string header_;
};

class JsonLinesEncoder : public Encoder {
 public:
  explicit JsonLinesEncoder(const ResultColumns& columns) {
    for (const ResultColumn& column : columns)
      keys_.push_back({(keys_.empty() ? "{" : ",") + lenient_json_string(column.name) + ":", column.kind});
  }

  void add(std::string_view cells, std::string& bytes) override {
    while (!cells.empty()) {
      for (const ResultColumn& key : keys_) {
        const auto [text, is_list] = PackedCell::take_from(cells);
        bytes += key.name;
        bytes += text.empty()                                  ? "null"
                 : key.kind == ResultColumn::kText && !is_list ? lenient_json_string(text)
                                                               : std::string(text);
      }
      bytes += "}\n";
    }
  }

 private:
  ResultColumns keys_;
};

class CompressingEncoder : public Encoder {
 public:
  CompressingEncoder(std::unique_ptr<Encoder> encoder, std::unique_ptr<Compressor> compressor)
      : encoder_(std::move(encoder)), compressor_(std::move(compressor)) {}

  void add(std::string_view cells, std::string& bytes) override {
    std::string plain;
    encoder_->add(cells, plain);
    compressor_->add(plain, false, bytes);
  }

  void finish(std::string& bytes) override {
    std::string plain;
    encoder_->finish(plain);
    compressor_->add(plain, true, bytes);
  }

 private:
  std::unique_ptr<Encoder> encoder_;
  std::unique_ptr<Compressor> compressor_;
};

std::unique_ptr<Encoder> encoder_of_format(const std::string& file, const std::string& format,
                                           const ResultColumns& columns, bool raw) {
  if (format == "csv") return std::make_unique<CsvEncoder>(columns, raw);
  if (format == "jsonl") return std::make_unique<JsonLinesEncoder>(columns);
  if (format == "parquet") return make_parquet_encoder(file, columns);
  throw InputError(fmt::format("{}: unknown output format {}.{}", file, quote(format),
                               suggest(format, {"csv", "jsonl", "parquet"})));
}

}  // namespace

std::string lenient_json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::unique_ptr<Encoder> make_encoder(const std::string& file, std::string format, const ResultColumns& columns,
                                      bool raw) {
  std::set<std::string_view> names;
  for (const ResultColumn& column : columns) {
    if (!names.insert(column.name).second)
      throw InputError(fmt::format("{}: two columns would be named {}.\n  Keep it once, or rename it in the input.",
                                   file, quote(column.name)));
  }
  const Path name = lower_case(Path(file).filename().string());
  std::unique_ptr<Compressor> compressor = compressor_for(name.extension().string());
  const std::string extension = (compressor ? name.stem() : name).extension().string();
  if (format.empty()) format = extension == ".jsonl" || extension == ".parquet" ? extension.substr(1) : "csv";
  if (raw && format != "csv") log_warning("--raw has no effect: the output is not CSV.");
  std::unique_ptr<Encoder> encoder = encoder_of_format(file, format, columns, raw);
  if (!compressor) return encoder;
  return std::make_unique<CompressingEncoder>(std::move(encoder), std::move(compressor));
}

}  // namespace din
