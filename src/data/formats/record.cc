#include "data/formats/record.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

#include "core/log.h"
#include "data/formats/brackets.h"
#include "data/formats/numbers.h"
#include "data/formats/spellings.h"

namespace din {
namespace {

bool all_digits(std::string_view text) {
  return !text.empty() &&
         std::all_of(text.begin(), text.end(), [](char letter) { return letter >= '0' && letter <= '9'; });
}

std::string_view without_minus(std::string_view text) { return text.substr(text.starts_with('-') ? 1 : 0); }

/// As Python, Java and spreadsheets print a large float: 4.1e+18, 1e+16, 1.2345678E7. Not 1e3, and not 12e345.
bool is_large_float(std::string_view id) {
  id = without_minus(id);
  if (id.ends_with(kRoundedMark)) return all_digits(id.substr(0, id.size() - kRoundedMark.size()));
  if (!all_digits(id.substr(0, 1)) || all_digits(id)) return false;
  const std::size_t mark = id.find_first_of("eE");
  if (mark == id.npos) return false;
  const bool has_fraction = id[1] == '.' && all_digits(id.substr(2, mark - 2));
  const bool has_plus = id.substr(mark + 1).starts_with('+');
  const std::string_view exponent = id.substr(mark + (has_plus ? 2 : 1));
  int power = 0;
  std::from_chars(exponent.data(), exponent.data() + exponent.size(), power);
  return (has_fraction || (mark == 1 && has_plus)) && all_digits(exponent) && power >= 7;
}

/// A bit for each of the first 64 bytes that is `one` or `other`. A branch at each byte would be mispredicted at each
/// id.
std::uint64_t places_of(char one, char other, std::string_view text) {
  std::array<char, 64> bytes{};
  std::memcpy(bytes.data(), text.data(), std::min(text.size(), bytes.size()));
  for (char& byte : bytes) byte = static_cast<char>(static_cast<int>(byte == one) | static_cast<int>(byte == other));
  const auto found = std::bit_cast<std::array<std::uint64_t, 8>>(bytes);
  std::uint64_t places = 0;
  for (std::size_t word = 0; word < found.size(); ++word) places |= found[word] * 0x0102040810204080 >> 56 << 8 * word;
  return text.size() < 64 ? places & ~(~std::uint64_t{0} << text.size()) : places;
}

[[noreturn]] void refuse_rounded(const Record& record, std::size_t column, std::string_view id) {
  record.refuse(fmt::format("{} has {}, an id that was rounded to a float", record.name(column), quote(id)),
                "Its last digits may be lost. Export the column again as text or as integers (in pandas, Int64).");
}

std::string written_form(Cell cell) {
  return cell.is_number() ? fmt::to_string(cell.number()) : std::string(cell.text());
}

}  // namespace

std::string_view canonical_id(std::string_view id) {
  if (!id.ends_with(".0")) return id;
  const std::string_view whole = id.substr(0, id.size() - 2);
  const std::string_view digits = without_minus(whole);
  return all_digits(digits) && (digits[0] != '0' || whole == "0") ? whole : id;
}

std::string id_of_text(std::string_view text, IdRule rule) {
  const std::string id(canonical_id(text));
  return rule == IdRule::kByValue ? id_of_value(id).value_or(id) : id;
}

std::string_view trimmed(std::string_view text) {
  const auto is_space = [](char letter) { return letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n'; };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

std::string FileSyntax::advice_on_marks(std::string_view text) const {
  if (decimal_setting.empty()) return "";
  std::vector<std::string> readings;
  for (const auto& [mark, word] : {std::pair(DecimalMark::kPoint, "point"), std::pair(DecimalMark::kComma, "comma")}) {
    const ParsedNumber number = parse_number(text, mark);
    if (number.fault == ParsedNumber::kNone)
      readings.push_back(fmt::format("{} {} reads it as {}", decimal_setting, word, number.value));
  }
  return readings.empty() ? "" : fmt::format("Name the file's decimal mark: {}.", fmt::join(readings, ", and "));
}

void Record::start(Index line) {
  line_ = line;
  memory_.release();
  std::fill(cells.begin(), cells.end(), Cell());
}

std::string_view Record::keep(std::string_view text) {
  auto* kept = static_cast<char*>(memory_.allocate(text.size(), 1));
  std::copy(text.begin(), text.end(), kept);
  return {kept, text.size()};
}

std::span<Cell> Record::new_list(std::size_t length, std::size_t column) {
  require_within_limits(column, length, 0);
  return {static_cast<Cell*>(memory_.allocate(length * sizeof(Cell), alignof(Cell))), length};
}

Cell Record::keep_list(std::span<const Cell> items, std::size_t column) {
  const std::span<Cell> kept = new_list(items.size(), column);
  std::copy(items.begin(), items.end(), kept.begin());
  return Cell::list(kept);
}

void Record::refuse(std::string_view cause, std::string_view way_out) const {
  throw InputError(
      fmt::format("{}:{}{}: {}.\n  {}", syntax_.name, syntax_.has_lines ? "" : " row ", line_, cause, way_out));
}

void Record::require_within_limits(std::size_t column, std::size_t length, int depth) const {
  if (length > kLongestList)
    refuse(fmt::format("{} has a list longer than the limit of {}", name(column), kLongestList),
           "Keep its newest items.");
  if (depth > kDeepestList)
    refuse(fmt::format("{} has lists nested deeper than the limit of {}", name(column), kDeepestList), "Flatten them.");
}

void Record::refuse_list(std::size_t column) const {
  if (syntax_.columns[column].holds_numbers) {
    refuse(
        fmt::format("{} has a list where one number is expected", name(column)),
        "Give each component of a vector a column of its own or, if it belongs to an item, use a table's \"vectors\".");
  }
  refuse(fmt::format("{} has a list where one value is expected", name(column)),
         "If the column holds several ids, give its feature or field \"pool\": \"sum\" or \"mean\".");
}

std::string_view Record::id_with_point(std::size_t column, std::string_view written) const {
  const std::string_view whole = canonical_id(written);
  constexpr std::string_view kTwoToThe53 = "9007199254740992";
  const std::string_view digits = without_minus(whole);
  if (whole != written && digits.size() == kTwoToThe53.size() && digits >= kTwoToThe53)
    refuse_rounded(*this, column, written);
  return whole;
}

std::string_view Record::respelt(std::string_view id) {
  const std::optional<std::string> other = syntax_.ids == IdRule::kByValue ? id_of_value(id) : std::nullopt;
  return other ? keep(*other) : id;
}

std::string_view Record::exact_id(std::size_t column, std::string_view id) {
  id = respelt(id);
  if (is_large_float(id)) refuse_rounded(*this, column, id);
  return id;
}

double Record::number(std::size_t column, Cell cell) const {
  if (cell.is_number()) return cell.number();
  const std::string_view written = text(column, cell);
  const ParsedNumber parsed = parse_number(is_null_text(written) ? "" : written, syntax_.decimal_mark);
  if (parsed.fault == ParsedNumber::kNone) return parsed.value;
  const std::string advice = syntax_.advice_on_marks(written);
  if (parsed.fault == ParsedNumber::kAmbiguous) {
    refuse(fmt::format("{} is {}, where the mark may be decimal or may group thousands", name(column), quote(written)),
           advice.empty() ? "Write the file's numbers with a decimal point, and without marks for thousands." : advice);
  }
  refuse(fmt::format("{} is {}, and must be a finite number", name(column), quote(written)),
         advice.empty()
             ? "Write digits, without units or marks for thousands. Leave the cell empty where the value is missing."
             : advice);
}

float Record::weight(std::size_t column) const {
  if (const double weight = number(column, cells[column]); weight >= 0) return static_cast<float>(weight);
  refuse(fmt::format("{} is {}, and a weight must be 0 or more", name(column), quote(written_form(cells[column]))),
         "Give every row a weight: 1 is the usual.");
}

float Record::label(std::size_t column, bool may_be_empty) const {
  const Cell cell = cells[column];
  ParsedNumber parsed;
  if (cell.is_number()) {
    parsed.value = cell.number();
  } else if (const std::string_view digit = text(column, cell); digit == "0" || digit == "1") {
    return digit == "1" ? 1 : 0;
  } else {
    parsed = parse_number(digit, syntax_.decimal_mark);
  }
  if (parsed.fault == ParsedNumber::kNone && (parsed.value == 0 || parsed.value == 1)) return parsed.value == 1 ? 1 : 0;
  if (parsed.fault == ParsedNumber::kNone && std::isnan(parsed.value) && may_be_empty) return NAN;
  const std::string written = written_form(cell);
  std::string_view way_out = "Write 1 for a click and 0 for none.";
  if (may_be_empty) way_out = "Write 0 or 1, or leave the cell empty where the label is unknown.";
  if (syntax_.list_separator.empty() && line_ == 1 && written.size() > 3)
    way_out =
        "If this line is a header, name the format: csv, in data.format or --format. If it is a title, remove it.";
  if (written.starts_with('"')) way_out = "Save the file without quotes around its cells.";
  refuse(fmt::format("{} is {}, and must be 0 or 1", name(column), quote(written)), way_out);
}

std::span<const Cell> Record::items(std::size_t column, Cell cell, Cells& storage) {
  const WantedColumn& own = syntax_.columns[column];
  const bool uses_own = !own.list_separator.empty() && (!own.may_use_usual_separator || cell.is_list() ||
                                                        cell.text().find(own.list_separator) != std::string_view::npos);
  return split(column, cell, uses_own ? own.list_separator : syntax_.list_separator, storage);
}

std::span<const Cell> Record::lists(std::size_t column, Cell cell, Cells& storage) {
  return split(column, cell, "", storage);
}

std::span<const Cell> Record::split(std::size_t column, Cell cell, std::string_view separator, Cells& storage) {
  if (cell.is_list()) return cell.items();
  const std::string_view written = cell.text();
  if (written.empty() || is_null_text(written)) return {};
  if (written[0] == '[' && !syntax_.list_separator.empty()) {
    if (const std::optional<Cell> list = parse_brackets(*this, column, written)) return list->items();
  }
  storage.clear();
  const char first = separator.empty() ? kEventSeparator : separator[0];
  const char* item = written.data();
  const char* end = item + written.size();
  for (const char* piece = item; piece < end; piece += std::min<Index>(64, end - piece)) {
    for (std::uint64_t marks = places_of(kEventSeparator, first, {piece, end}); marks != 0; marks &= marks - 1) {
      const char* mark = piece + std::countr_zero(marks);
      const std::size_t length = separator.size() > 1 && *mark != kEventSeparator ? separator.size() : 1;
      if (mark < item || (length > 1 && !std::string_view(mark, end).starts_with(separator))) continue;
      storage.emplace_back(std::string_view(item, mark));
      item = mark + length;
    }
    if (storage.size() >= kLongestList) require_within_limits(column, kLongestList + 1, 0);
  }
  storage.emplace_back(std::string_view(item, end));
  return storage;
}

}  // namespace din
