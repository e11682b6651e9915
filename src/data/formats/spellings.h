// Writers spell one value in several ways. These functions choose one spelling for each, and change nothing else.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace din {

/// A number that was written with a decimal point or an exponent, with that exponent worked in.
struct PlainDecimal {
  std::string whole;     // with its sign
  std::string fraction;  // without zeros at its end
  int written_digits;    // from the first that is not zero
  int implied_zeros;     // at the end of `whole`, for which only the exponent stood
};

/// Takes 111.000, 1.23e+02 or 1e-05, but neither 007.0 nor 1e3: no program prints a float in those ways.
std::optional<PlainDecimal> plain_decimal(std::string_view text);

/// Returns the id of the value that `text` spells, if that is other text:
///
///   111.000000, 1.11e+02                 111, unless digits may have been lost
///   1e-05                                0.00001
///   True, TRUE                           true, and likewise false
///   2024-01-01 10:00:00+00:00            2024-01-01T10:00:00Z, or at midnight 2024-01-01
std::optional<std::string> id_of_value(std::string_view text);

}  // namespace din
