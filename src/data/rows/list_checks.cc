#include "data/rows/list_checks.h"

#include <algorithm>
#include <unordered_set>

#include "core/log.h"
#include "data/formats/readers.h"
#include "data/rows/leaks.h"
#include "data/rows/order.h"

namespace din {
namespace {

/// One column's lists in a sample of the training rows.
struct SampledLists {
  const InputColumn& column;
  const Vocabulary& ids;
  const Dataset::List& lists;
  Index field;
  std::vector<std::uint32_t> numbers;  // among `lists`

  std::uint32_t code(Index list, Index place) const { return lists.words(list)[place * lists.fields + field]; }
  std::string_view id(Index list, Index place) const { return code(list, place) > 0 ? ids.id(code(list, place)) : ""; }
  bool were_split() const {
    return std::ranges::any_of(numbers, [&](Index list) { return lists.length(list) > 1; });
  }
};

bool has_setting_for(const std::vector<ColumnSetting>& settings, const InputColumn& column) {
  return std::ranges::any_of(settings,
                             [&](const ColumnSetting& own) { return names_one_column(own.column, column.name); });
}

void require_no_padding(const DataSpec& data, const SampledLists& sample) {
  if (sample.column.padding.empty() && has_setting_for(data.paddings, sample.column)) return;
  PaddingCounts counts;
  for (const Index list : sample.numbers)
    counts.add(sample.lists.length(list), [&](Index place) { return sample.id(list, place); });
  const std::string_view filler = counts.likely_filler();
  if (filler.empty()) return;
  throw InputError(fmt::format(
      "{0}: {1} seems to be padded with {2}: many of its lists start or end with a run of it.\n  To leave "
      "the padding out, set data.padding to {{\"{1}\": \"{2}\"}}.\n  If {2} is an id like any other, set it "
      "to {{\"{1}\": \"{3}\"}}.",
      data.files[kTrain].string(), sample.column.name, filler, kNoPadding));
}

/// With the wrong separator, each history is one long id, which is never a target.
char likely_separator_of_history(const SampledLists& sample, const std::unordered_set<std::uint32_t>& targets) {
  for (const char separator : std::string_view("^ ,;:/#~|")) {
    const Index joined = std::ranges::count_if(sample.numbers, [&](Index list) {
      return sample.lists.length(list) > 0 && sample.id(list, 0).find(separator) != std::string_view::npos &&
             !targets.contains(sample.code(list, 0));
    });
    if (joined >= 3 && 10 * joined >= 3 * std::ssize(sample.numbers)) return separator;
  }
  return 0;
}

char likely_separator_of_bags(const SampledLists& sample) {
  Vocabulary cells;
  for (const Index list : sample.numbers) {
    if (sample.lists.length(list) > 0) cells.code_of(sample.id(list, 0));
  }
  return likely_separator_in(cells);
}

void refuse_separator(const DataSpec& data, const InputColumn& column, char separator) {
  if (separator == 0 || has_setting_for(data.read.lists, column)) return;
  throw InputError(fmt::format(
      "{0}: no list has more than one id in {1}, and many of those hold \"{2}\".\n  If that parts their ids, set "
      "data.list_separator to it, or for this column alone data.list to {{\"{1}\": \"{2}\"}}.\n  If each cell is one "
      "id, "
      "set data.list to {{\"{1}\": \"{3}\"}}.",
      data.files[kTrain].string(), column.name, separator, separator == '|' ? '^' : '|'));
}

}  // namespace

std::string_view PaddingCounts::likely_filler() const {
  for (std::size_t filler = 0; filler < kFillers.size(); ++filler) {
    const Counts& own = counts_[filler];
    const bool is_frequent = own.padded_lists >= 3 && (own.have_one_length ? 20 : 2) * own.padded_lists >= lists_;
    if (is_frequent && own.at_ends > 2 * own.between) return kFillers[filler];
  }
  return "";
}

// The pieces of joined ids recur, on their own and in other company. The words of names and places seldom do. Those
// that do, as in "red shirt" and "blue shirt", keep their places, whereas a list's ids come both first and later.
char likely_separator_in(const Vocabulary& cells) {
  for (const char separator : std::string_view("^,;| ")) {
    Vocabulary pieces;
    std::array<std::unordered_set<std::uint32_t>, 2> by_place;  // the pieces that come first, and those that come later
    Index joined = 0;
    for (Index code = 1; code <= cells.size(); ++code) {
      std::string_view id = cells.id(code);
      if (id.find(separator) != id.npos) ++joined;
      for (std::size_t place = 0; !id.empty(); place = 1) {
        const std::string_view piece = id.substr(0, id.find(separator));
        id.remove_prefix(std::min(id.size(), piece.size() + 1));
        if (!trimmed(piece).empty()) by_place[place].insert(pieces.add(trimmed(piece)));
      }
    }
    const Index in_both_places = std::ssize(by_place[0]) + std::ssize(by_place[1]) - pieces.size();
    if (separator == ' ' && 3 * in_both_places < pieces.size()) continue;
    if (joined >= 3 && 3 * joined >= cells.size() && 10 * pieces.size() <= 8 * cells.size()) return separator;
  }
  return 0;
}

void require_plain_lists(const DataSpec& data, const Schema& schema, const Splits& splits, bool has_histories_by_din) {
  const Dataset& rows = splits.train();
  const std::vector<std::uint32_t> sample = sample_rows(rows.rows(), kCheckedRows);
  const InputColumns row_features = schema.row_features();
  for (Index place = 0; place < std::ssize(row_features); ++place) {
    const InputColumn& column = row_features[place];
    if (!column.is_bag()) continue;
    SampledLists bags{column, splits.dictionaries[column.table], rows.bags[column.table], 0, {}};
    for (const Index row : sample) bags.numbers.push_back(rows.row_features_of(row)[place]);
    require_no_padding(data, bags);
    // din_init and din_prepare have asked about the separators of their files.
    if (!has_histories_by_din && !bags.were_split()) refuse_separator(data, column, likely_separator_of_bags(bags));
  }
  for (std::size_t history = 0; history < schema.histories.size() && !has_histories_by_din; ++history) {
    const InputColumns& events = schema.histories[history].events;
    const Index field = item_column(events, splits.training_ids);
    if (field < 0) continue;
    const SampledLists items{events[field], splits.dictionaries[events[field].table], rows.lists[history], field,
                             sample};
    require_no_padding(data, items);
    if (items.were_split()) continue;
    std::unordered_set<std::uint32_t> targets;
    for (const Index row : sample) targets.insert(rows.row_features_of(row)[schema.first_target(history) + field]);
    refuse_separator(data, events[field], likely_separator_of_history(items, targets));
  }
}

}  // namespace din
