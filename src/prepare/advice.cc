#include "prepare/advice.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/log.h"
#include "data/leaks.h"
#include "formats/readers.h"
#include "prepare/columns.h"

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

}  // namespace

bool looks_like_a_quantity(const std::string& column, const ColumnProfile& found) {
  if (found.distinct.size() < 8 || has_word(column, {"id", "code", "type", "range", "level", "bucket"})) return false;
  return has_word(column, {"duration", "length", "ms",        "sec",   "secs",   "seconds", "minutes",
                           "days",     "count",  "cnt",       "num",   "total",  "views",   "likes",
                           "plays",    "clicks", "followers", "price", "amount", "width",   "height"});
}

void advise_on_input(const std::string& column, const FileProfile& file, const Recipe& recipe) {
  const ColumnProfile& found = file.columns.at(column);
  const std::string name = quote(column);
  const bool is_list = is_named(recipe.lists, column) && found.lists > 0;
  if (!found.unreadable.empty() || file.rows == 0 || is_list) return;
  if (found.cells == 0) {
    log_warning("the column {} is empty in {}.\n  Check the step that wrote the file, or leave the column out.", name,
                file.is_whole ? "every row" : fmt::format("all of the first {} rows", file.rows));
  } else if (found.with_commas > 0) {
    log_warning(
        "the column {0} holds digits with commas between, and is taken as {2}.\n  If those are lists of ids, use "
        "--list '{1}=,' or --list-separator ','{3}",
        name, column, is_named(recipe.numbers, column) ? "numbers with a decimal comma" : "single ids",
        is_named(recipe.numbers, column) ? " and not --number." : ".");
  } else if (is_named(recipe.numbers, column)) {
    return;
  } else if (2 * found.amounts > found.cells) {
    log_warning(
        "the column {0} holds amounts such as {2}, and is taken as ids.\n  If they are numbers, take the sign off with "
        "--derive or --items-derive, as in \"{1}=trim({1}, '$%')\", and add --number {1}.",
        name, column, quote(found.distinct.id(1)));
  } else if ((found.looks_numeric() || found.is_mostly_numeric()) &&
             (found.fractions > 0 || looks_like_a_quantity(column, found))) {
    log_warning("the column {} holds {}, and is taken as ids.\n  If they are numbers, add --number {}.", name,
                found.fractions > 0 ? "fractions" : "what look like counts or durations", column);
  } else if (const char separator = found.likely_separator()) {
    log_warning(
        "the column {0} seems to join several ids by \"{2}\", and each whole cell is taken as one id.\n  If it holds "
        "lists, add --list '{1}={2}', or set --list-separator.",
        name, column, separator);
  }
}

void advise_on_hidden_label(const std::string& path, const std::string& column, const ColumnProfile& found,
                            bool is_filtered) {
  if (found.bits[0] > 0 && found.bits[1] > 0 && found.bits[0] + found.bits[1] >= found.cells) {
    log_warning(
        "{}: the column {} holds only 0 and 1, but there is no --label, so every row is taken for a click.\n  If it "
        "says which were clicked, add --label {}.",
        path, quote(column), column);
    return;
  }
  if (is_filtered || found.distinct.size() < 2 || found.distinct.size() > 12) return;
  std::vector<std::string> kinds;
  for (Index code = 1; code <= found.distinct.size(); ++code) kinds.emplace_back(found.distinct.id(code));
  const auto is_kind_of_event = [](const std::string& kind) {
    return has_word(kind, {"impression", "show", "shown", "view", "pv", "click", "clicked", "skip", "cart", "addtocart",
                           "buy", "purchase", "transaction", "fav"});
  };
  const auto click = std::find_if(kinds.begin(), kinds.end(), [](const std::string& kind) {
    return has_word(kind, {"click", "clicked"});
  });
  if (std::count_if(kinds.begin(), kinds.end(), is_kind_of_event) < 2) return;
  log_warning(
      "{0}: the column {1} names kinds of event ({3}), and every one of them is taken for a click.\n  To keep one "
      "kind, add --where \"{2} = '{4}'\". To learn one kind against the others, add --derive \"click={2} = '{4}'\" "
      "--label click.",
      path, quote(column), column, fmt::join(kinds, ", "), click != kinds.end() ? *click : kinds[0]);
}

void advise_on_giveaway(const std::string& path, const std::string& column, const ColumnProfile& found,
                        const std::vector<float>& clicked, const Recipe& recipe) {
  if (!found.looks_numeric() || found.numbers.size() != clicked.size() || is_named(recipe.known_before, column)) return;
  const std::string doubt =
      check_for_giveaway(path, {.name = column}, {.numbers = found.numbers}, "the label", clicked);
  if (!doubt.empty()) log_warning("{}", doubt);
}

}  // namespace din
