// One row of a file, whatever its format.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <memory_resource>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/errors.h"
#include "core/tensor.h"
#include "data/formats/numbers.h"

namespace din {

/// Text, or a list of cells. A null is empty text. A number is its text too, unless its WantedColumn asks for typed
/// numbers. A cell owns nothing.
class Cell {
 public:
  Cell() = default;
  explicit Cell(std::string_view text) : data_(text.data()), size_(static_cast<std::uint32_t>(text.size())) {}
  /// A source that knows it says whether the list `repeats` that of its column in the line before.
  static Cell list(std::span<const Cell> items, bool repeats = false) {
    Cell cell;
    cell.data_ = items.data();
    cell.size_ = static_cast<std::uint32_t>(items.size());
    cell.kind_ = kList;
    cell.repeats_ = repeats;
    return cell;
  }

  /// `value` lies within the range of a float.
  static Cell typed_number(double value) {
    Cell cell;
    cell.number_ = value;
    cell.kind_ = kNumber;
    return cell;
  }

  bool is_list() const { return kind_ == kList; }
  bool repeats() const { return repeats_; }
  bool is_number() const { return kind_ == kNumber; }
  bool is_null() const { return size_ == 0 && kind_ == kText; }
  std::string_view text() const { return {static_cast<const char*>(data_), size_}; }
  std::span<const Cell> items() const { return {static_cast<const Cell*>(data_), size_}; }
  double number() const { return number_; }

 private:
  enum Kind : std::uint8_t { kText, kList, kNumber };

  union {
    const void* data_ = nullptr;
    double number_;
  };
  std::uint32_t size_ = 0;
  Kind kind_ = kText;
  bool repeats_ = false;
};

using Cells = std::vector<Cell>;

inline constexpr char kEventSeparator = '\x02';
inline constexpr std::size_t kLongestList = 4'000'000;
inline constexpr int kDeepestList = 8;
/// Ends the digits of a float32 that is too large to be an exact integer. It is the same number, but no id.
inline constexpr std::string_view kRoundedMark = "e+00";

struct WantedColumn {
  std::string name;
  bool required = true;
  bool holds_numbers = false;
  bool widens_floats = false;            // a float32 gets the digits of the same value as a float64
  std::string list_separator;            // its own, if it has one
  bool may_use_usual_separator = false;  // in a cell that does not hold its own
  int depth_of_typed_numbers = -1;       // At this depth of lists, a source that has numbers may give them as they are.
  bool is_item = false;                  // If its path leads through an empty list, the row gives no event.
  bool may_come_and_go = false;          // If not, all parts must have it once the first does.
};

/// Models that were trained before ids went by value keep them as they were written, but for a final ".0".
enum class IdRule { kByValue, kAsWritten };

/// What the rows of one file have in common.
struct FileSyntax {
  std::string name;
  std::vector<WantedColumn> columns;
  std::string list_separator;  // empty in the dien layout, which has no brackets either
  DecimalMark decimal_mark = DecimalMark::kUsuallyPoint;
  bool has_lines = true;  // if not, messages count rows
  std::vector<std::string> nulls;
  IdRule ids = IdRule::kByValue;
  std::string decimal_setting;  // What the user calls the setting that names the mark. Only CSV has one.

  /// Returns the way out for a number that has, or may have, marks for thousands, or nothing for any other text.
  std::string advice_on_marks(std::string_view text) const;

  /// Texts for missing values, such as -1, can be found only in text.
  bool takes_typed_numbers(std::size_t column, int depth) const {
    return columns[column].depth_of_typed_numbers == depth && nulls.empty();
  }
};

/// Prints a number below 10^8 to `text`, which has room for eight letters. Ids differ in length from one to the next,
/// so a loop over their digits would mispredict once for each. This splits all digits at once, in the lanes of one
/// word.
inline std::string_view write_short_number(std::uint32_t value, char* text) {
  static_assert(std::endian::native == std::endian::little);
  const std::uint64_t fours = value / 10'000 | std::uint64_t{value % 10'000} << 32;
  const std::uint64_t hundreds = (fours * 10'486 >> 20) & 0x0000007F0000007F;
  const std::uint64_t pairs = hundreds | (fours - 100 * hundreds) << 16;
  const std::uint64_t tens = (pairs * 103 >> 10) & 0x000F000F000F000F;
  const std::uint64_t digits = tens | (pairs - 10 * tens) << 8;
  const int zeros = std::countr_zero(digits | std::uint64_t{1} << 56) / 8;
  const std::uint64_t letters = (digits + 0x3030303030303030) >> 8 * zeros;
  std::memcpy(text, &letters, sizeof letters);
  return {text, static_cast<std::size_t>(8 - zeros)};
}

/// The cells that were asked for, and the rules for reading them. Every failure throws InputError with the row's place
/// and the column. `cell` is that column's cell, or an item of it.
class Record {
 public:
  explicit Record(const FileSyntax& syntax) : cells(syntax.columns.size()), syntax_(syntax) {}

  /// Forgets the row before, and all that was kept for it.
  void start(Index line);
  std::string_view keep(std::string_view text);
  template <std::integral Integer>
  std::string_view keep_digits(Integer value) {
    constexpr std::size_t kMostLetters = 20;
    auto* text = static_cast<char*>(memory_.allocate(kMostLetters, 1));
    if (std::cmp_greater_equal(value, 0) && std::cmp_less(value, 100'000'000))
      return write_short_number(static_cast<std::uint32_t>(value), text);
    return {text, std::to_chars(text, text + kMostLetters, value).ptr};
  }
  std::span<Cell> new_list(std::size_t length, std::size_t column);
  Cell keep_list(std::span<const Cell> items, std::size_t column);

  std::string_view text(std::size_t column, Cell cell) const {
    if (cell.is_list()) refuse_list(column);
    return cell.text();
  }
  bool is_null_text(std::string_view text) const {
    return !syntax_.nulls.empty() && std::find(syntax_.nulls.begin(), syntax_.nulls.end(), text) != syntax_.nulls.end();
  }
  /// The same, as an id, but for the rarer spellings: 7.0 is 7. It is quick, and enough to find an id that is known.
  [[gnu::always_inline]] std::string_view id(std::size_t column, Cell cell) const {
    const std::string_view written = text(column, cell);
    if (is_null_text(written)) return {};
    return written.size() > 2 && written[written.size() - 2] == '.' ? id_with_point(column, written) : written;
  }
  /// Returns the one spelling of what id() gave; see id_of_value().
  std::string_view respelt(std::string_view id);
  /// Does the same, and refuses an id that a data frame or a spreadsheet has rounded.
  std::string_view exact_id(std::size_t column, std::string_view id);
  /// NaN if it is missing.
  double number(std::size_t column, Cell cell) const;
  /// 0 or more.
  float weight(std::size_t column) const;
  /// 0 or 1, or NaN if it is empty.
  float label(std::size_t column, bool may_be_empty = false) const;

  /// A list's items, or text split into `storage`.
  std::span<const Cell> items(std::size_t column, Cell cell, Cells& storage);
  /// The same for a list whose items are lists: there the list separator is left for the inner ones.
  std::span<const Cell> lists(std::size_t column, Cell cell, Cells& storage);

  const std::string& name(std::size_t column) const { return syntax_.columns[column].name; }
  const FileSyntax& syntax() const { return syntax_; }
  Index line() const { return line_; }
  [[noreturn]] void refuse(std::string_view cause, std::string_view way_out) const;
  void require_within_limits(std::size_t column, std::size_t length, int depth) const;

  Cells cells;  // as FileSyntax::columns

 private:
  std::string_view id_with_point(std::size_t column, std::string_view written) const;
  std::span<const Cell> split(std::size_t column, Cell cell, std::string_view separator, Cells& storage);
  [[noreturn]] void refuse_list(std::size_t column) const;

  const FileSyntax& syntax_;
  Index line_ = 0;
  std::array<std::byte, 8192> first_memory_;
  std::pmr::monotonic_buffer_resource memory_{first_memory_.data(), first_memory_.size()};
};

/// A data frame writes the integer 7 as "7.0" once its column has a gap. "007.0" was never an integer.
std::string_view canonical_id(std::string_view id);
/// Returns the id that a cell with this text gives under that rule.
std::string id_of_text(std::string_view text, IdRule rule);

std::string_view trimmed(std::string_view text);

}  // namespace din
