#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace din {

enum class Quotes { kDouble, kBackslash, kNone };

inline constexpr std::size_t kMostCells = 100'000;

struct CsvDialect {
  std::string separator = ",";
  Quotes quotes = Quotes::kDouble;
  bool spaced = false;  // As in the header, a space follows each separator and is no part of the cell.

  /// Whether a quote that cannot be a cell's own is plain text. Writers that part cells by a TAB or by several letters
  /// seldom quote, and a stray quote cannot hide such a separator as it can a comma.
  bool allows_bare_quotes() const { return separator == "\t" || separator.size() > 1; }
};

/// Takes the rows off a text, one by one. A row ends in LF, CRLF or CR.
class CsvSplitter {
 public:
  enum Outcome { kRow, kStrayQuote, kEscapedQuote, kBadlyClosedQuote, kOpenQuote, kTooManyCells };

  /// If `more_may_follow`, an open quote at the end of the text is never taken for a bare one.
  explicit CsvSplitter(CsvDialect dialect, bool more_may_follow = false)
      : dialect_(std::move(dialect)), more_may_follow_(more_may_follow) {}

  /// Removes a row from `text`, which must not be empty. After any other outcome than kRow, `text` is as it was.
  Outcome take_row(std::string_view& text);
  /// The cells of that row. They last as long as the text, and until the next call.
  const std::vector<std::string_view>& cells() const { return cells_; }

 private:
  /// Both move `at` past the cell, to its separator or to the end of its row.
  Outcome take_plain(std::string_view text, std::size_t& at);
  Outcome take_quoted(std::string_view text, std::size_t& at);
  bool ends_cell(std::string_view text, std::size_t at) const;
  bool is_escape(std::string_view text, std::size_t at) const;
  void add_cell(std::string_view written, bool has_escapes);

  CsvDialect dialect_;
  bool more_may_follow_;
  std::vector<std::string_view> cells_;
  std::deque<std::string> unescaped_;
};

}  // namespace din
