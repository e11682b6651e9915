#include "data/formats/journal_parts.h"

#include <fmt/core.h>
#include <simdjson.h>

#include <charconv>

#include "data/formats/parts.h"
#include "io/bytes.h"

namespace din {
namespace {

constexpr std::string_view kRequestGoesOn = "{\t";

/// Returns the end of the last line that has its newline and ends a request.
std::size_t end_of_last_request(std::string_view text) {
  text = text.substr(0, text.rfind('\n') + 1);
  while (!text.empty()) {
    const std::size_t start = text.substr(0, text.size() - 1).rfind('\n') + 1;
    if (!text.substr(start).starts_with(kRequestGoesOn)) break;
    text = text.substr(0, start);
  }
  return text.size();
}

class WholeRequests : public TextSource {
 public:
  WholeRequests(const Path& path, std::size_t most_bytes) : bytes_(open_bytes(path)) {
    if (!bytes_->is_compressed()) unread_ = most_bytes;
  }

  std::string name() const override { return bytes_->name(); }

  bool next(TextBlock& block) override {
    std::size_t whole = 0;
    while (whole == 0 && unread_ > 0) {
      const std::size_t before = held_.size();
      const std::size_t wanted = std::min(std::max(kBlockBytes, before), unread_);
      held_.resize(before + wanted);
      const std::size_t count = bytes_->read({held_.data() + before, wanted});
      held_.resize(before + count);
      unread_ = count > 0 ? unread_ - count : 0;
      whole = unread_ > 0 ? end_of_last_request(held_) : size_of_whole_requests(held_);
    }
    block.text.assign(held_, 0, whole);
    held_.erase(0, whole);
    if (whole > 0 && block.text.back() != '\n') block.text += '\n';
    if (line_ == 1 && block.text.starts_with("\xEF\xBB\xBF")) block.text.erase(0, 3);
    if (!is_text(block.text)) refuse_damaged_file(name(), fmt::format("it is not UTF-8 text after line {}", line_ - 1));
    block.first_line = line_;
    line_ += std::ranges::count(block.text, '\n');
    return whole > 0;
  }

 private:
  std::unique_ptr<ByteStream> bytes_;
  std::size_t unread_ = std::numeric_limits<std::size_t>::max();
  std::string held_;  // It has been read, and ends no request yet.
  Index line_ = 1;
};

}  // namespace

std::string journal_part_name(Index number) { return fmt::format("{}{:08}.jsonl", kJournalPrefix, number); }

Index journal_part_number(const Path& path) {
  const bool is_compressed = path.extension() == ".gz" || path.extension() == ".zst";
  const std::string name = (is_compressed ? path.stem() : path.filename()).string();
  if (!name.starts_with(std::string(kJournalPrefix) + '0')) return 0;
  Index number = 0;
  std::from_chars(name.data() + kJournalPrefix.size(), name.data() + name.size(), number);
  return name == journal_part_name(number) ? number : 0;
}

std::string as_one_request(std::string_view lines) {
  std::string marked;
  while (!lines.empty()) {
    const std::string_view line = take_line(lines);
    marked.append(lines.empty() ? "{" : kRequestGoesOn).append(line.substr(1)) += '\n';
  }
  return marked;
}

std::size_t size_of_whole_requests(std::string_view text) {
  const std::string_view last = text.substr(text.rfind('\n') + 1);
  simdjson::dom::parser parser;
  const bool ends_a_request = last.starts_with('{') && !last.starts_with(kRequestGoesOn) &&
                              parser.parse(last.data(), last.size()).error() == simdjson::SUCCESS;
  return ends_a_request ? text.size() : end_of_last_request(text);
}

std::unique_ptr<TextSource> open_whole_requests(const Path& path, std::size_t most_bytes) {
  return std::make_unique<WholeRequests>(path, most_bytes);
}

}  // namespace din
