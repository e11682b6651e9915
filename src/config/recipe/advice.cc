#include "config/recipe/advice.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <regex>

#include "core/log.h"
#include "data/formats/numbers.h"
#include "data/formats/readers.h"

namespace din {
namespace {

/// Returns whether one of the words of a name such as play_ms or viewCount is among `words`.
bool has_word(std::string_view name, std::initializer_list<std::string_view> words) {
  std::string spaced = " ";
  for (std::size_t at = 0; at < name.size(); ++at) {
    const auto letter = static_cast<unsigned char>(name[at]);
    if (at > 0 && std::isupper(letter) != 0 && std::islower(static_cast<unsigned char>(name[at - 1])) != 0)
      spaced += ' ';
    spaced += std::isalpha(letter) != 0 ? static_cast<char>(std::tolower(letter)) : ' ';
  }
  spaced += ' ';
  return std::any_of(words.begin(), words.end(),
                     [&](std::string_view word) { return spaced.find(fmt::format(" {} ", word)) != spaced.npos; });
}

void require_known_padding(const std::string& path, const std::string& column, const ColumnProfile& found,
                           const Recipe& recipe) {
  const std::string_view filler = found.padding.likely_filler();
  const auto is_own = [&](const std::string& padding) {
    return is_named({padding.substr(0, padding.find('='))}, column);
  };
  // A list with fractions is a vector, whose zeros are numbers.
  if (filler.empty() || found.fractions_in_lists > 0 || std::ranges::any_of(recipe.paddings, is_own)) return;
  throw InputError(fmt::format(
      "{0}: {1} seems to be padded with {2}: many of its lists start or end with a run of it.\n  To leave the padding "
      "out, add --padding '{1}={2}'.\n  If {2} is an id like any other, add --padding '{1}={3}'.",
      path, column, filler, kNoPadding));
}

void require_no_joined_ids(const std::string& path, const std::string& column, const ColumnProfile& found,
                           const Recipe& recipe) {
  const auto refuse = [&](const std::string& finding, const std::string& as_lists) {
    throw InputError(
        fmt::format("{0}: the column {1} {2}.\n  If it holds lists, add {3}.\n  If each cell is one id, add --id {4}.",
                    path, quote(column), finding, as_lists, column));
  };
  if (10 * found.lists > found.cells) refuse("has cells with several ids", "--list " + column);
  if (2 * found.amounts > found.cells || type_in_name(column) == "token") return;
  if (found.with_commas > 0) {
    refuse("holds digits with commas between",
           fmt::format("--list '{0}=,'. If it holds numbers with a decimal comma, add --number {0}", column));
  }
  const char separator = likely_separator_in(found.distinct);
  if (separator != 0 && recipe.list_separator != std::string(1, separator))
    refuse(fmt::format("seems to join several ids by \"{}\"", separator),
           fmt::format("--list '{}={}'", column, separator));
}

/// Returns whether a column's name and its many values suggest counts, durations or prices.
bool looks_like_a_quantity(const std::string& column, const ColumnProfile& found) {
  if (found.distinct.size() < 8 || has_word(column, {"id", "code", "type", "range", "level", "bucket"})) return false;
  return has_word(column, {"duration", "length", "ms",        "sec",   "secs",   "seconds", "minutes",
                           "days",     "count",  "cnt",       "num",   "total",  "views",   "likes",
                           "plays",    "clicks", "followers", "price", "amount", "width",   "height"});
}

}  // namespace

ColumnReading judge_column(const std::string& name, const ColumnProfile& found) {
  const std::string_view type = type_in_name(name);
  ColumnReading reading;
  if (!found.unreadable.empty() || found.cells == 0) return reading;
  const bool holds_floats = type == "float_seq" || 2 * found.fractions_in_lists > found.values;
  if (found.values > found.cells && found.values % found.cells == 0 && holds_floats) {
    reading.kind = ColumnReading::kVector;
    reading.width = found.values / found.cells;
  } else if (type != "float" && found.with_commas > 0 && !looks_like_a_quantity(name, found)) {
    return reading;  // 11,62 may be two ids, so advise_on_input() asks.
  } else if (type == "float" || (found.looks_numeric() && found.fractions > 0)) {
    reading.kind = ColumnReading::kNumber;
  } else if (found.looks_numeric() && looks_like_a_quantity(name, found)) {
    reading.kind = ColumnReading::kNumber;
    reading.assumption = "assumed from its name; --id says otherwise";
  } else if ((found.looks_numeric() || found.is_mostly_numeric()) && found.distinct.size() >= 8) {
    reading.assumption = "assumed of its whole numbers; --number says otherwise";
  }
  return reading;
}

bool holds_dates(const ColumnProfile& found, const std::string& time_format) {
  constexpr Index kMostTried = 100;
  constexpr Time kEarliest = 600'000'000 * kSecond;  // in 1989
  constexpr Time kLatest = 2'500'000'000 * kSecond;  // in 2049
  const Index count = std::min(found.distinct.size(), kMostTried);
  Index dates = 0;
  for (Index code = 1; code <= count; ++code) {
    const Time time = TimeParser(time_format).parse(found.distinct.id(code)).value_or(0);
    dates += time > kEarliest && time < kLatest ? 1 : 0;
  }
  return count > 0 && 2 * dates >= count;
}

bool may_hold_times(const std::string& name, const ColumnProfile& found) {
  static const std::regex kDate(
      R"(\d{1,4}[-/.]\w{1,9}[-/.]\d{2,4}\b.*|(19|20)\d\d[01]\d[0-3]\d(\d{6})?|.*\d:\d\d:\d\d.*)");
  const bool has_date =
      found.distinct.size() > 0 && std::regex_match(std::string(found.distinct.id(1).substr(0, 64)), kDate);
  return has_date || lower_case(name).find("stamp") != std::string::npos ||
         has_word(name,
                  {"time", "date", "datetime", "ts", "dt", "day", "at", "when", "order", "sequence", "seq", "step"});
}

void require_numbers_or_ids(const std::string& name, const ColumnProfile& found, InputTable table) {
  const bool are_amounts = 2 * found.amounts > found.cells;
  const bool are_numbers = found.is_mostly_numeric() && (found.fractions > 0 || looks_like_a_quantity(name, found));
  const bool are_grouped = found.grouped > 0 && 10 * (found.grouped + found.number_count) > 9 * found.cells;
  if (!found.unreadable.empty() || (!are_amounts && !are_numbers && !are_grouped)) return;
  const std::string derive = flag_prefix(table) + "derive";
  std::string as_numbers =
      fmt::format("mend such cells, or add --null {} to take them as missing", quote(found.odd_cell));
  // That expression would make 1.2345 of 1.234,5.
  const bool has_plain_point = without_thousands(found.odd_cell, '.') || !without_thousands(found.odd_cell, ',');
  if (!has_plain_point)
    as_numbers = "take the marks for thousands off";
  else if (are_amounts || found.odd_cell.find_first_not_of("0123456789,.-$% ") == std::string::npos)
    as_numbers = fmt::format(
        "take signs and marks for thousands off, as with {0} \"{1}=replace(trim({1}, '$%'), ',', '')\"", derive, name);
  throw InputError(
      fmt::format("{0}: {1} is {2}, which is no plain number, though the column looks like numbers.\n  If it holds "
                  "numbers, {3}.{4}\n  If it holds ids, add --id {1}, or for lists of them --list {1}=SEP.",
                  found.odd_place, name, quote(found.odd_cell), as_numbers,
                  found.odd_advice.empty() ? "" : "\n  " + found.odd_advice));
}

void advise_on_input(const std::string& path, const std::string& column, const FileProfile& file,
                     const Recipe& recipe) {
  const ColumnProfile& found = file.columns.at(column);
  if (!found.unreadable.empty() || file.rows == 0) return;
  if (found.cells == 0) {
    log_warning("the column {} is empty in {}.\n  Check the step that wrote the file, or leave the column out.",
                quote(column), file.is_whole ? "every row" : fmt::format("all of the first {} rows", file.rows));
  } else if (is_named(recipe.lists, column) && found.lists > 0) {
    require_known_padding(path, column, found, recipe);
  } else if (!is_named(recipe.numbers, column) && !is_named(recipe.id_columns, column)) {
    require_no_joined_ids(path, column, found, recipe);
  }
}

void advise_on_hidden_label(const std::string& path, const std::string& column, const ColumnProfile& found,
                            bool has_role) {
  if (!has_role && found.bits[0] > 0 && found.bits[1] > 0 && found.bits[0] + found.bits[1] >= found.cells) {
    throw InputError(fmt::format(
        "{0}: the column {1} holds only 0 and 1, but there is no --label, so every line would be a click.\n  "
        "If it says which were clicked, add --label {2}.\n  If every line is a click, add --drop {2}.",
        path, quote(column), column));
  }
  if (found.distinct.size() < 2 || found.distinct.size() > 12) return;
  std::vector<std::string> kinds;
  for (Index code = 1; code <= found.distinct.size(); ++code) kinds.emplace_back(found.distinct.id(code));
  const auto is_unclicked = [](const std::string& kind) {
    return has_word(kind, {"impression", "show", "shown", "skip"});
  };
  const auto is_click = [](const std::string& kind) { return has_word(kind, {"click", "clicked"}); };
  const auto is_kind_of_event = [&](const std::string& kind) {
    return is_unclicked(kind) || is_click(kind) ||
           has_word(kind, {"view", "pv", "cart", "addtocart", "buy", "purchase", "transaction", "fav"});
  };
  if (std::ranges::count_if(kinds, is_kind_of_event) < 2) return;
  // Views, carts and purchases all show interest, so they may be clicks for a user who has named their column.
  if (has_role && std::ranges::none_of(kinds, is_unclicked)) return;
  const auto click = std::ranges::find_if(kinds, is_click);
  throw InputError(fmt::format(
      "{0}: the column {1} names kinds of event ({3}), and every one of them would be a click.\n  To keep one kind, "
      "add "
      "--where \"{2} = '{4}'\".\n  To learn one kind against the others, add --derive \"click={2} = '{4}'\" --label "
      "click.\n  If every line is a click, add --drop {2}.",
      path, quote(column), column, fmt::join(kinds, ", "), click != kinds.end() ? *click : kinds[0]));
}

}  // namespace din
