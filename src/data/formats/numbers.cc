#include "data/formats/numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <string>

#include "data/formats/record.h"

namespace din {
namespace {

bool may_group_thousands(std::string_view text, char mark) {
  if (text.starts_with('-')) text.remove_prefix(1);
  const std::size_t at = text.find(mark);
  return at >= 1 && at <= 3 && text.size() == at + 4 && text[0] != '0' && text.find_first_of("eE") == text.npos;
}

template <std::size_t kCount>
bool is_among(std::string_view text, const std::array<const char*, kCount>& words) {
  return std::find(words.begin(), words.end(), text) != words.end();
}

}  // namespace

ParsedNumber parse_number(std::string_view text, bool decimal_comma) {
  text = trimmed(text);
  if (text.starts_with('+') && text.size() > 1 && text[1] != '-') text.remove_prefix(1);
  std::string with_point;
  std::string_view digits = text;
  if (const std::size_t comma = text.find(','); comma != text.npos)
    digits = with_point.assign(text).replace(comma, 1, ".");
  double value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error == std::errc() && end == digits.data() + digits.size()) {
    if (std::abs(value) > std::numeric_limits<float>::max()) return {0, ParsedNumber::kNotANumber};
    return {value,
            may_group_thousands(text, decimal_comma ? '.' : ',') ? ParsedNumber::kAmbiguous : ParsedNumber::kNone};
  }
  if (is_among(text, std::array{"", "NA", "N/A", "n/a", "#N/A", "<NA>", "None", "null", "NULL", "\\N"})) return {NAN};
  if (is_among(text, std::array{"#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"})) return {NAN};
  if (is_among(text, std::array{"True", "true", "TRUE"})) return {1};
  return {0, is_among(text, std::array{"False", "false", "FALSE"}) ? ParsedNumber::kNone : ParsedNumber::kNotANumber};
}

ParsedNumber parse_number(std::string_view text, DecimalMark mark) {
  const bool decimal_comma = mark == DecimalMark::kUsuallyComma || mark == DecimalMark::kComma;
  const ParsedNumber number = parse_number(text, decimal_comma);
  if (number.fault == ParsedNumber::kNone) return mark == DecimalMark::kUnclear ? parse_number(text, true) : number;
  if (mark != DecimalMark::kPoint && mark != DecimalMark::kComma) return number;
  const std::optional<std::string> plain = without_thousands(text, decimal_comma ? ',' : '.');
  return plain ? parse_number(*plain, decimal_comma) : number;
}

std::optional<std::string> without_thousands(std::string_view text, char decimal_mark) {
  constexpr std::string_view kDigits = "0123456789";
  text = trimmed(text);
  const std::size_t first = text.starts_with('-') || text.starts_with('+') ? 1 : 0;
  const std::size_t end = text.find_first_not_of(kDigits, first);
  if (end == text.npos || end == first || end > first + 3 || text[first] == '0') return std::nullopt;
  std::string plain(text.substr(0, end));
  text.remove_prefix(end);
  const std::string_view mark = text.substr(0, text.find_first_of(kDigits));
  if (!is_among(mark, std::array{decimal_mark == '.' ? "," : ".", " ", "\u00A0", "\u202F", "'", "\u2019"}))
    return std::nullopt;
  while (text.starts_with(mark)) {
    text.remove_prefix(mark.size());
    if (std::min(text.find_first_not_of(kDigits), text.size()) != 3) return std::nullopt;
    plain += text.substr(0, 3);
    text.remove_prefix(3);
  }
  if (!text.empty() && (text[0] != decimal_mark || text.find_first_not_of(kDigits, 1) != text.npos))
    return std::nullopt;
  return plain.append(text);
}

}  // namespace din
