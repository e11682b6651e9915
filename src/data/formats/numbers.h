#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace din {

struct ParsedNumber {
  enum Fault { kNone, kNotANumber, kAmbiguous };

  double value = 0;  // NaN if it is missing
  Fault fault = kNone;
};

/// A number as data frames and spreadsheets write it, within the range of a float. True and false are 1 and 0.
/// `decimal_comma` is the file's usual mark. The other one is read too, unless it could group thousands, as in 1,234.
ParsedNumber parse_number(std::string_view text, bool decimal_comma);

/// What is known of a file's decimal mark.
enum class DecimalMark {
  kUsuallyPoint,  // Its cells suggest these two.
  kUsuallyComma,
  kUnclear,  // Both 1.234 and 1,234 are ambiguous.
  kPoint,    // The user has named these two, so other marks may group thousands.
  kComma,
};

ParsedNumber parse_number(std::string_view text, DecimalMark mark);

/// Returns a number such as 1,234.5 or 1 234.5 without its marks for thousands, or nothing if `text` is no such number.
std::optional<std::string> without_thousands(std::string_view text, char decimal_mark);

}  // namespace din
