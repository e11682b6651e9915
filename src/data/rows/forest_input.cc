#include "data/rows/forest_input.h"

#include <fmt/format.h>

#include <cmath>

#include "data/formats/numbers.h"

namespace din {
namespace {

std::optional<bool> flag_in(std::string_view text) {
  if (text == "true" || text == "True" || text == "TRUE") return true;
  return text == "false" || text == "False" || text == "FALSE" ? std::optional(false) : std::nullopt;
}

}  // namespace

double flag_or_number(const Record& record, std::size_t column, Cell cell) {
  const std::optional<bool> flag = cell.is_number() ? std::nullopt : flag_in(record.text(column, cell));
  return flag ? static_cast<double>(*flag) : record.number(column, cell);
}

double category_number(const Forest::Column& column, std::string_view text, std::string_view id) {
  if (text.empty()) return NAN;
  const std::optional<bool> flag = flag_in(text);
  for (const std::string_view name : {text, flag ? (*flag ? "true" : "false") : id}) {
    if (const auto found = column.categories.find(name); found != column.categories.end())
      return static_cast<double>(found->second);
  }
  // A library names a category as it prints the value: 1e-05 for 0.00001, and perhaps 1 for true.
  const ParsedNumber number = parse_number(text, false);
  const bool is_printed_otherwise = number.fault == ParsedNumber::kNone && (flag || text.find('.') != text.npos);
  const auto found = column.categories.find(is_printed_otherwise ? fmt::to_string(number.value) : "");
  return is_printed_otherwise && found != column.categories.end() ? static_cast<double>(found->second) : column.unknown;
}

}  // namespace din
