#include "config/recipe/rating_scale.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "data/formats/expressions.h"
#include "data/formats/numbers.h"

namespace din {

std::string is_rated_sql(const Recipe& recipe) {
  const std::string rating = sql_name(recipe.rating);
  // To SQLite any text, such as NA, is greater than every number.
  std::string is_number = fmt::format("typeof({}) <> 'text'", rating);
  if (recipe.lowest_rating.empty()) return is_number;
  return fmt::format("{} AND {} >= {}", is_number, rating, parse_number(recipe.lowest_rating, false).value);
}

std::string is_liked_sql(const Recipe& recipe) {
  return fmt::format("CASE WHEN {} THEN {} >= {} END", is_rated_sql(recipe), sql_name(recipe.rating),
                     recipe.min_rating);
}

void require_one_scale(const EventStore& store, const Recipe& recipe) {
  if (recipe.rating.empty() || !recipe.lowest_rating.empty()) return;
  const EventTable& log = store.log(kMainLog);
  const WordReader word = store.reader({ValueSource::kLine, {recipe.rating, StoredColumn::kNumber}}, log);
  std::array<Index, 2> doubtful{};  // how many are 0, and how many -1
  float least_positive = INFINITY;
  for (Index event = 0; event < log.size(); ++event) {
    const float rating = number_in(word(log.line(event)));
    if (rating < -1 || rating > 100 || 2 * rating > std::floor(2 * rating)) return;  // These are no stars.
    if (rating == 0 || rating == -1) ++doubtful[rating == 0 ? 0 : 1];
    if (rating > 0) least_positive = std::min(least_positive, rating);
  }
  // Where all other ratings are liked, those are the only dislikes, and so they are ratings.
  if (least_positive >= recipe.min_rating || doubtful[0] + doubtful[1] == 0) return;
  const int lowest = doubtful[1] > 0 ? -1 : 0;
  throw InputError(fmt::format(
      "{0}: {1} is {2} in {3} lines, which may be the worst rating or may mean that the item was not rated.\n  If it "
      "is a rating, add --lowest-rating {2}. If it means not rated, add --lowest-rating {4}.",
      store.spec().logs[kMainLog].path.string(), recipe.rating, lowest, doubtful[-lowest],
      lowest < 0 && doubtful[0] > 0 ? 0 : least_positive));
}

}  // namespace din
