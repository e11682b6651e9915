#include "io/text.h"

#include <iconv.h>
#include <simdjson.h>
#include <strings.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "core/errors.h"
#include "core/log.h"
#include "io/bytes.h"

namespace din {
namespace {

Index count_lines(std::string_view text) {
  Index lines = 0;
  for (std::size_t at = 0; (at = text.find('\n', at)) != text.npos; ++at) ++lines;  // faster than std::count
  return lines;
}

/// Throws InputError if `start` has the signature of a format that is no text.
void refuse_other_formats(const std::string& name, std::string_view start) {
  using namespace std::string_view_literals;
  struct Signature {
    std::string_view bytes;
    const char* format;
    const char* way_out;
  };
  for (const auto& [bytes, format, way_out] : {
           Signature{"PAR1\x15", "Parquet",
                     "Give it the extension .parquet, or add --format parquet or set data.format."},
           Signature{"\x93NUMPY", "a NumPy array", "Save it as CSV, JSON Lines or Parquet."},
           Signature{"ARROW1\0\0"sv, "an Arrow or Feather table", "Save it as Parquet."},
           Signature{"BZh91AY&SY", "compressed with bzip2", "Unpack it with bunzip2. din reads gzip and zstd."},
           Signature{"\xFD\x37zXZ", "compressed with xz", "Unpack it with unxz. din reads gzip and zstd."},
           Signature{"PK\x03\x04", "a zip archive, as an .xlsx or .npz file is too",
                     "Unzip it, or save the table as CSV."},
       }) {
    std::string head(start.substr(0, bytes.size()));
    if (head.starts_with("BZh") && head.size() > 3) head[3] = '9';  // That digit is bzip2's level.
    if (head == bytes) throw InputError(fmt::format("{}: the file is not text, but {}.\n  {}", name, format, way_out));
  }
}

class TextFile : public TextSource {
 public:
  TextFile(const Path& path, std::string encoding)
      : bytes_(open_bytes(path)), name_(bytes_->name()), encoding_(std::move(encoding)) {
    if (strcasecmp(encoding_.c_str(), "utf-8") != 0) {
      iconv_t converter = iconv_open("UTF-8", encoding_.c_str());
      if (reinterpret_cast<std::intptr_t>(converter) == -1) {
        throw InputError(
            fmt::format("{}: unknown encoding {}.\n  `iconv -l` lists the names.", name_, quote(encoding_)));
      }
      converter_.reset(converter);
    }
  }

  std::string name() const override { return name_; }

  bool next(TextBlock& block) override {
    std::string& text = block.text;
    text.assign(unfinished_line_);
    for (std::size_t searched = 0; !ended_ && text.find('\n', searched) == text.npos;) {
      if (text.size() > kLongestLine) {
        throw InputError(fmt::format("{}:{}: the line is longer than the limit of {}.\n  Lines end in LF or CRLF.",
                                     name_, line_, describe_bytes(kLongestLine)));
      }
      searched = text.size();
      append_more(text);
    }
    if (line_ == 1 && text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
    if (ended_ && !text.empty() && text.back() != '\n') text += '\n';
    unfinished_line_.assign(text, text.rfind('\n') + 1);
    text.resize(text.size() - unfinished_line_.size());
    if (!is_text(text)) refuse_first_bad_line(text);
    block.first_line = std::exchange(line_, line_ + count_lines(text));
    return !text.empty();
  }

 private:
  [[noreturn]] void refuse_line(Index line) const {
    throw InputError(
        fmt::format("{}:{}: the line is not {} text.\n  Save the file as UTF-8, or name its encoding, such "
                    "as latin1 or utf-16, in data.encoding or --encoding.",
                    name_, line, converter_ ? encoding_ : "UTF-8"));
  }

  [[noreturn]] void refuse_first_bad_line(std::string_view text) const {
    Index line = line_;
    for (; is_text(text.substr(0, text.find('\n'))); ++line) text.remove_prefix(text.find('\n') + 1);
    refuse_line(line);
  }

  void append_more(std::string& text) {
    std::string& bytes = converter_ ? undecoded_ : text;
    const std::size_t before = bytes.size();
    bytes.resize(before + kBlockBytes);
    const std::size_t count = bytes_->read({bytes.data() + before, kBlockBytes});
    bytes.resize(before + count);
    ended_ = count == 0;
    if (!std::exchange(has_begun_, true)) refuse_other_formats(name_, bytes);
    if (converter_) decode_into(text);
  }

  void decode_into(std::string& text) {
    char* source = undecoded_.data();
    std::size_t unread = undecoded_.size();
    std::size_t room = 4 * unread;
    text.resize(text.size() + room);
    char* target = text.data() + text.size() - room;
    const bool stopped = iconv(converter_.get(), &source, &unread, &target, &room) == static_cast<std::size_t>(-1);
    const bool awaits_more = errno == EINVAL && !ended_;
    text.resize(text.size() - room);
    if (stopped && !awaits_more) refuse_line(line_ + count_lines(text));
    undecoded_.erase(0, undecoded_.size() - unread);
  }

  std::unique_ptr<ByteStream> bytes_;
  std::string name_;
  std::string encoding_;

  std::unique_ptr<void, int (*)(iconv_t)> converter_{nullptr, iconv_close};
  std::string undecoded_;
  std::string unfinished_line_;
  Index line_ = 1;
  bool has_begun_ = false;
  bool ended_ = false;
};

}  // namespace

// UTF-16 without a byte order mark is valid UTF-8, but for its zero bytes.
bool is_text(std::string_view bytes) { return simdjson::validate_utf8(bytes) && bytes.find('\0') == bytes.npos; }

std::unique_ptr<TextSource> open_text(const Path& path, const std::string& encoding) {
  return std::make_unique<TextFile>(path, encoding);
}

}  // namespace din
