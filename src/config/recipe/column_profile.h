// What the first rows of a file show of its columns.
#pragma once

#include <array>
#include <map>

#include "config/recipe/recipe.h"
#include "data/rows/list_checks.h"
#include "data/rows/vocabulary.h"

namespace din {

struct ColumnProfile {
  Index cells = 0;  // that are not empty
  Index lists = 0;
  Index values = 0;  // in those cells, with each list's items counted
  Index fractions = 0;
  Index fractions_in_lists = 0;
  Index with_commas = 0;  // numbers such as 11,62, in a file whose decimal mark is the point
  Index amounts = 0;      // numbers with a currency or a percent sign
  Index padded = 0;       // with a space at either end
  Index grouped = 0;      // numbers that have marks for thousands, or may have
  std::array<Index, 2> bits{};
  Index number_count = 0;  // with the words for a missing number, such as NA
  Index missing_numbers = 0;
  std::string odd_cell;    // the first that is no number
  std::string odd_place;   // its file and line
  std::string odd_advice;  // the way out, if naming the decimal mark makes it a number
  Vocabulary distinct;
  PaddingCounts padding;
  std::string unreadable;  // the reason

  bool looks_numeric() const { return number_count == cells && cells > 0; }
  /// Returns whether some cells are no numbers, though most cells or nearly all distinct values are.
  bool is_mostly_numeric() const;
  void add(Record& record, std::size_t column);
};

struct FileProfile {
  Index rows = 0;
  bool is_whole = true;  // If not, the file has more rows than those.
  std::map<std::string, ColumnProfile> columns;
};

/// Throws InputError for a fault of the file itself or of its `keys`. A column that cannot be read costs no other its
/// place.
FileProfile profile_file(const std::string& path, const ReadOptions& options, const std::vector<WantedColumn>& keys,
                         const Names& columns);

}  // namespace din
