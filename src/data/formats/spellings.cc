#include "data/formats/spellings.h"

#include <absl/time/time.h>

#include <algorithm>
#include <charconv>

namespace din {
namespace {

bool is_decimal_digit(char letter) { return letter >= '0' && letter <= '9'; }

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = {text.begin(), std::find_if_not(text.begin(), text.end(), is_decimal_digit)};
  text.remove_prefix(digits.size());
  return digits;
}

bool take_letter(std::string_view& text, std::string_view letters) {
  if (text.empty() || letters.find(text[0]) == letters.npos) return false;
  text.remove_prefix(1);
  return true;
}

std::optional<std::string> id_of_number(std::string_view text) {
  const std::optional<PlainDecimal> number = plain_decimal(text);
  if (!number) return std::nullopt;
  if (!number->fraction.empty()) {
    // Without an exponent it stays as it is, since the versions 1.1 and 1.10 are not one id.
    if (text.find_first_of("eE") == text.npos || !number->whole.ends_with('0') || number->whole.size() > 2)
      return std::nullopt;
    return number->whole + "." + number->fraction;
  }
  // A spreadsheet shows six digits of a long number, and a float32 holds up to nine.
  constexpr std::string_view kTwoToThe53 = "9007199254740992";
  const std::string_view digits = std::string_view(number->whole).substr(number->whole.starts_with('-') ? 1 : 0);
  const bool fits_a_double =
      digits.size() < kTwoToThe53.size() || (digits.size() == kTwoToThe53.size() && digits < kTwoToThe53);
  const bool has_all_digits = number->implied_zeros == 0 || digits.size() <= 7 || number->written_digits > 9;
  if (text.find('.') == text.npos || !fits_a_double || !has_all_digits) return std::nullopt;
  return digits == "0" ? "0" : number->whole;
}

std::optional<std::string> id_of_time(std::string_view text) {
  if (text.size() < 19 || text[4] != '-' || text[7] != '-' || (text[10] != 'T' && text[10] != ' ')) return std::nullopt;
  std::string written(text);
  written[10] = 'T';
  absl::Time time;
  if (!absl::ParseTime("%Y-%m-%dT%H:%M:%E*S%Ez", written, &time, nullptr) &&
      !absl::ParseTime("%Y-%m-%dT%H:%M:%E*S", written, &time, nullptr))
    return std::nullopt;
  const std::string id = absl::FormatTime("%E4Y-%m-%dT%H:%M:%E*SZ", time, absl::UTCTimeZone());
  return id.ends_with("T00:00:00Z") ? id.substr(0, id.find('T')) : id;
}

}  // namespace

std::optional<PlainDecimal> plain_decimal(std::string_view text) {
  constexpr int kMostPlaces = 40;
  const std::string sign = take_letter(text, "-") ? "-" : "";
  const std::string_view whole = take_digits(text);
  const bool has_point = take_letter(text, ".");
  const std::string_view fraction = take_digits(text);
  if (whole.empty() || (whole.size() > 1 && whole[0] == '0') || has_point == fraction.empty()) return std::nullopt;
  int exponent = 0;
  if (take_letter(text, "eE")) {
    const bool is_negative = text.starts_with('-');
    const bool has_sign = take_letter(text, "+-");
    const std::string_view power = take_digits(text);
    if (whole.size() > 1 || (!has_point && !has_sign) ||
        std::from_chars(power.data(), power.data() + power.size(), exponent).ec != std::errc() ||
        exponent > kMostPlaces)
      return std::nullopt;
    if (is_negative) exponent = -exponent;
  } else if (!has_point) {
    return std::nullopt;
  }
  if (!text.empty()) return std::nullopt;

  std::string digits = std::string(whole).append(fraction);
  const auto written = static_cast<int>(digits.size() - std::min(digits.find_first_not_of('0'), digits.size()));
  const int implied_zeros = std::max(0, exponent - static_cast<int>(fraction.size()));
  const int leading_zeros = std::max(0, -exponent);
  digits.append(implied_zeros, '0').insert(0, leading_zeros, '0');
  const std::size_t point = static_cast<int>(whole.size()) + exponent + leading_zeros;
  std::string after = digits.substr(point);
  after.erase(after.find_last_not_of('0') + 1);
  const std::size_t first = std::min(digits.find_first_not_of('0'), point - 1);
  return PlainDecimal{sign + digits.substr(first, point - first), after, written, implied_zeros};
}

std::optional<std::string> id_of_value(std::string_view text) {
  if (text == "True" || text == "TRUE") return "true";
  if (text == "False" || text == "FALSE") return "false";
  if (text.size() < 3 || (text[0] != '-' && (text[0] < '0' || text[0] > '9'))) return std::nullopt;
  if (std::all_of(text.begin(), text.end(), is_decimal_digit)) return std::nullopt;
  if (std::optional<std::string> id = id_of_number(text)) return id;
  return id_of_time(text);
}

}  // namespace din
