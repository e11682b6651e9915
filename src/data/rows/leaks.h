// Inputs that hold the answer, because they were recorded after the click.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "data/rows/splits.h"

namespace din {

/// The checks of training rows read up to so many.
inline constexpr Index kCheckedRows = 100'000;

/// One column's values in some rows. Either member may be empty.
struct ColumnSample {
  std::vector<std::uint32_t> ids;  // Equal ids, or equal lists, have equal codes.
  std::vector<float> numbers;      // A missing one is NaN.
  bool is_from_own_rows = false;   // The user has built the rows, and has listed the column as a feature.

  /// Sets `numbers` if all of `ids`, as codes of that dictionary, are numbers. A duration or a count may have been
  /// taken for ids, of which each occurs too seldom to show anything.
  void read_ids_as_numbers(const Vocabulary& dictionary);
};

/// Returns whether `column` needs no check: it is the user's or the item's id, or din has made it from earlier events
/// or from the time, or `known_before` names it.
bool is_known_before(const InputColumn& column, const std::vector<std::string>& known_before);

/// Throws InputError, naming `file`, if `column` alone tells the rows with the label 1 from those with 0. If the rows
/// are too few to be sure, or the column is a category in the user's own rows, it returns that as a warning, and
/// otherwise nothing. `labels` has NaN where a row has none.
std::string check_for_giveaway(const std::string& file, const InputColumn& column, const ColumnSample& sample,
                               const std::string& label, std::span<const float> labels);

/// Where the training rows come from, which decides what can be wrong with them.
struct RowOrigin {
  bool has_histories_by_din = false;
  bool has_drawn_negatives = false;
};

/// Throws InputError for a column that gives a task's label away, and for a target that has leaked into its history,
/// unless data.known_before names the column. Returns warnings where the evidence is weaker.
std::vector<std::string> check_for_leaks(const DataSpec& data, const Schema& schema, const Splits& splits,
                                         RowOrigin origin);

}  // namespace din
