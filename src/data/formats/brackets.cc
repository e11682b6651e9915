#include "data/formats/brackets.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "core/log.h"

namespace din {
namespace {

void append_utf8(std::uint32_t code, std::string& text) {
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(std::array{0U, 0xC0U, 0xE0U, 0xF0U}[more] | code >> 6 * more);
  for (int byte = more - 1; byte >= 0; --byte) text += static_cast<char>(0x80 | (code >> 6 * byte & 0x3F));
}

bool is_null_word(std::string_view word) {
  return word == "None" || word == "nan" || word == "NaN" || word == "null" || word == "<NA>";
}

class BracketParser {
 public:
  BracketParser(Record& record, std::size_t column, std::string_view text)
      : record_(record), column_(column), rest_(text) {}

  std::optional<Cell> parse() {
    const Cell cell = list(1);
    return !failed_ && trimmed(rest_).empty() ? std::optional(cell) : std::nullopt;
  }

  [[noreturn]] void refuse(std::string_view what) const {
    record_.refuse(fmt::format("{} has a list {}", record_.name(column_), what),
                   "Export the column again with whole lists: joined by |, or as JSON Lines or Parquet.");
  }

 private:
  bool take(std::string_view start) {
    if (!rest_.starts_with(start)) return false;
    rest_.remove_prefix(start.size());
    return true;
  }
  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  Cell list(int depth) {
    take("[");
    Cells items;
    for (skip_spaces(); !failed_ && !take("]"); skip_spaces()) {
      record_.require_within_limits(column_, items.size(), depth);
      failed_ = rest_.empty();
      items.push_back(value(depth));
      skip_spaces();
      if (take(",") && rest_.starts_with(" ]")) items.emplace_back();  // Spark's empty last item
    }
    return record_.keep_list(items, column_);
  }

  Cell value(int depth) {
    record_.require_within_limits(column_, 0, depth);
    if (rest_.starts_with('[')) return list(depth + 1);
    if (rest_.starts_with('\'') || rest_.starts_with('"')) return Cell(quoted());
    const bool calls_numpy = rest_.starts_with("np.") && rest_.substr(0, 12).find('(') != rest_.npos;
    if (!calls_numpy && !rest_.starts_with("array(") && !rest_.starts_with("list(")) return bare();
    skip_past('(');
    const Cell inner = rest_.find_first_of("['\"") == 0 ? value(depth + 1) : word(rest_.find(')'));
    skip_past(')');  // and so past a dtype
    return inner;
  }

  void skip_past(char letter) {
    const std::size_t at = rest_.find(letter);
    failed_ |= at == rest_.npos;
    rest_.remove_prefix(failed_ ? rest_.size() : at + 1);
  }

  /// NumPy parts its numbers by spaces alone. Spark leaves text, with its spaces, unquoted.
  Cell bare() {
    const std::string_view first = rest_.substr(0, rest_.find_first_of(" \t\r\n,]"));
    const std::size_t next = rest_.find_first_not_of(" \t\r\n", first.size());
    const bool text_goes_on = next != rest_.npos && std::isalpha(static_cast<unsigned char>(rest_[next])) != 0 &&
                              rest_.substr(next, 3) != "nan" && !is_null_word(first);
    const bool is_number = first.find_first_not_of("0123456789+-.e") == first.npos;
    return word((is_number || is_null_word(first)) && !text_goes_on ? first.size() : rest_.find_first_of(",]"));
  }

  Cell word(std::size_t length) {
    std::string_view text = trimmed(rest_.substr(0, length));
    rest_.remove_prefix(std::min(length, rest_.size()));
    if (text == "...") refuse("shortened with \"...\", so some of its items are lost");
    if (text.ends_with('.') && text.find_first_not_of("-0123456789") == text.size() - 1)
      text.remove_suffix(1);  // NumPy's 7.
    return is_null_word(text) ? Cell() : Cell(text);
  }

  std::string_view quoted() {
    const std::string_view mark = rest_.substr(0, 1);
    take(mark);
    std::string text;
    while (!take(mark)) {
      if (rest_.empty()) {
        failed_ = true;
        break;
      }
      if (take("\\") && !rest_.empty()) {
        append_escape(text);
      } else if (!rest_.empty()) {
        text += rest_[0];
        rest_.remove_prefix(1);
      }
    }
    return record_.keep(text);
  }

  std::uint32_t hexadecimal(std::size_t count) {
    const std::string_view digits = rest_.substr(0, count);
    std::uint32_t code = 0;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr - digits.data() !=
        static_cast<Index>(count))
      refuse("with a broken escape");
    rest_.remove_prefix(count);
    return code;
  }

  /// Python's and JSON's.
  void append_escape(std::string& text) {
    const char letter = rest_[0];
    rest_.remove_prefix(1);
    if (letter != 'x' && letter != 'u' && letter != 'U') {
      const std::size_t control = std::string_view("nrtbf").find(letter);
      text += control != std::string_view::npos ? "\n\r\t\b\f"[control] : letter;
      return;
    }
    std::uint32_t code = hexadecimal(letter == 'x' ? 2 : letter == 'u' ? 4 : 8);
    if (code >> 10 == 0xD800 >> 10 && take("\\u")) code = 0x10000 + ((code & 0x3FF) << 10) + (hexadecimal(4) & 0x3FF);
    if (code > 0x10FFFF || code >> 11 == 0xD800 >> 11) refuse("with a broken escape");
    append_utf8(code, text);
  }

  Record& record_;
  std::size_t column_;
  std::string_view rest_;
  bool failed_ = false;
};

}  // namespace

std::optional<Cell> parse_brackets(Record& record, std::size_t column, std::string_view text) {
  BracketParser parser(record, column, text);
  const std::optional<Cell> list = parser.parse();
  const bool opens_like_a_list = text.find_first_of("['\"", 1) == 1 || text.find(']') == text.npos;
  if (!list && opens_like_a_list && text.find(kEventSeparator) == text.npos)
    parser.refuse("that is cut off or not closed");
  return list;
}

}  // namespace din
