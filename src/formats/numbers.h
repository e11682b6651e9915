#pragma once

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

}  // namespace din
