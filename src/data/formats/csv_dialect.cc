#include "data/formats/csv_dialect.h"

#include <utility>

namespace din {
namespace {

/// Splits the usual row, which has no quote, backslash or lone CR, and ends in a newline. For any other it returns
/// false, and leaves the text as it is.
bool take_simple_row(std::string_view& text, char separator, std::vector<std::string_view>& cells) {
  const char* cell = text.data();
  const char* end = cell + text.size();
  for (const char* letter = cell; letter < end; ++letter) {
    if (*letter == separator) {
      if (cells.size() + 1 == kMostCells) return false;
      cells.emplace_back(std::exchange(cell, letter + 1), letter);
    } else if (static_cast<unsigned char>(*letter) <= '"' || *letter == '\\') {
      const char* newline = *letter == '\r' && letter + 1 < end ? letter + 1 : letter;
      if (*newline == '\n') {
        cells.emplace_back(cell, letter);
        text = {newline + 1, end};
        return true;
      }
      if (*letter == '"' || *letter == '\\' || *letter == '\r') return false;
    }
  }
  return false;
}

}  // namespace

bool CsvSplitter::ends_cell(std::string_view text, std::size_t at) const {
  return at == text.size() || text[at] == '\n' || text[at] == '\r' || text.substr(at).starts_with(dialect_.separator);
}

// Any other backslash is text, as in \N or in a Windows path.
bool CsvSplitter::is_escape(std::string_view text, std::size_t at) const {
  if (dialect_.quotes != Quotes::kBackslash || text[at] != '\\' || at + 1 == text.size()) return false;
  return text[at + 1] == '"' || text[at + 1] == '\\' || text[at + 1] == dialect_.separator[0];
}

void CsvSplitter::add_cell(std::string_view written, bool has_escapes) {
  if (!has_escapes) return cells_.push_back(written);
  std::string& cell = unescaped_.emplace_back();
  for (std::size_t at = 0; at < written.size(); ++at) {
    if (is_escape(written, at) || (dialect_.quotes == Quotes::kDouble && written[at] == '"')) ++at;
    cell += written[at];
  }
  cells_.emplace_back(cell);
}

CsvSplitter::Outcome CsvSplitter::take_plain(std::string_view text, std::size_t& at) {
  const std::size_t begin = at;
  const char separator = dialect_.separator[0];
  bool has_escapes = false;
  for (; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter != separator && letter != '\n' && letter != '\r' && letter != '"' && letter != '\\') continue;
    if (ends_cell(text, at)) break;
    if (is_escape(text, at)) {
      has_escapes = true;
      ++at;
    } else if (letter == '"' && dialect_.quotes == Quotes::kDouble && !dialect_.allows_bare_quotes()) {
      return text[at - 1] == '\\' ? kEscapedQuote : kStrayQuote;
    }
  }
  add_cell(text.substr(begin, at - begin), has_escapes);
  return kRow;
}

CsvSplitter::Outcome CsvSplitter::take_quoted(std::string_view text, std::size_t& at) {
  const bool doubles = dialect_.quotes == Quotes::kDouble;
  bool has_escapes = false;
  for (std::size_t end = at + 1;
       (end = doubles ? text.find('"', end) : text.find_first_of("\"\\", end)) != text.npos;) {
    if (is_escape(text, end) || (doubles && text.substr(end).starts_with("\"\""))) {
      has_escapes = true;
      end += 2;
    } else if (text[end] == '\\') {
      ++end;
    } else if (ends_cell(text, end + 1)) {
      add_cell(text.substr(at + 1, end - at - 1), has_escapes);
      at = end + 1;
      return kRow;
    } else if (doubles && text.substr(at, end + 1 - at).find("\\\"") != text.npos) {
      return kEscapedQuote;
    } else {
      return text.substr(at, end - at).find('\n') == text.npos ? kStrayQuote : kBadlyClosedQuote;
    }
  }
  return kOpenQuote;
}

CsvSplitter::Outcome CsvSplitter::take_row(std::string_view& text) {
  cells_.clear();
  if (dialect_.separator.size() == 1 && !dialect_.spaced && take_simple_row(text, dialect_.separator[0], cells_))
    return kRow;
  cells_.clear();
  unescaped_.clear();
  std::size_t at = 0;
  for (;;) {
    if (cells_.size() == kMostCells) return kTooManyCells;
    const bool is_quoted = dialect_.quotes != Quotes::kNone && text.substr(at).starts_with('"');
    Outcome outcome = is_quoted ? take_quoted(text, at) : take_plain(text, at);
    const bool may_be_bare =
        outcome == kStrayQuote || outcome == kBadlyClosedQuote || (outcome == kOpenQuote && !more_may_follow_);
    if (may_be_bare && dialect_.allows_bare_quotes()) outcome = take_plain(text, at);
    if (outcome != kRow) return outcome;
    if (!text.substr(at).starts_with(dialect_.separator)) break;
    at += dialect_.separator.size();
    if (dialect_.spaced && text.substr(at).starts_with(' ')) ++at;
  }
  // Some writers on Windows end a line in two CRs and a LF.
  const std::size_t past_returns = std::min(text.find_first_not_of('\r', at), text.size());
  text.remove_prefix(past_returns + (text.substr(past_returns).starts_with('\n') ? 1 : 0));
  return kRow;
}

}  // namespace din
