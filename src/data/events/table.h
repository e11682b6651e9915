#pragma once

#include <bit>
#include <cstring>

#include "core/random.h"
#include "core/thread_pool.h"
#include "data/events/spec.h"
#include "data/rows/vocabulary.h"
#include "io/paged_array.h"

namespace din {

/// Returns where a column's first word lies among the words of those columns.
Index offset_of(const std::vector<StoredColumn>& columns, const StoredColumn& column);
Index width_of(const std::vector<StoredColumn>& columns);

/// So many lines of a pass over a table are one thread's task.
inline constexpr Index kLinesATask = Index{1} << 16;

/// Returns a hash of each id by its code, and 0 for the empty one.
template <class Hash = std::uint64_t>
LargeVector<Hash> hashes_of_ids(const Vocabulary& ids, ThreadPool& pool, std::uint64_t seed = 0) {
  LargeVector<Hash> hashes(ids.size() + 1);
  pool.run_ranges(ids.size(), kLinesATask, [&](Index begin, Index end, int) {
    for (Index code = begin + 1; code <= end; ++code) hashes[code] = static_cast<Hash>(stable_hash(ids.id(code), seed));
  });
  return hashes;
}

/// Events, or rows that are made from them. Each is a line of words: those below, and then its columns'.
struct EventTable {
  static constexpr Index kUserWord = 2;  // The time takes the two before.
  static constexpr Index kItemWord = 3;
  static constexpr Index kFirstColumn = 4;

  explicit EventTable(std::vector<StoredColumn> stored = {})
      : columns(std::move(stored)), width(kFirstColumn + width_of(columns)) {}

  static Time time_in(const std::uint32_t* line) {
    Time time = 0;
    std::memcpy(&time, line, sizeof time);
    return time;
  }

  Index size() const { return std::ssize(words) / width; }
  std::uint32_t* line(Index index) const { return words.data() + index * width; }
  Time time(Index index) const { return time_in(line(index)); }
  std::uint32_t user(Index index) const { return line(index)[kUserWord]; }
  std::uint32_t item(Index index) const { return line(index)[kItemWord]; }

  Index impression_of(Index index) const { return impressions.empty() ? index : impressions[index]; }

  /// For lines in order of time: returns how many of them there are up to the first time for which `holds` is false.
  template <class Holds>
  Index count_before(const Holds& holds) const {
    return count_before(holds, 0, size());
  }
  /// Does the same, given that the result lies from `count` to `limit`.
  template <class Holds>
  Index count_before(const Holds& holds, Index count, Index limit) const {
    while (count < limit) {
      const Index middle = count + (limit - count) / 2;
      if (holds(time(middle))) {
        count = middle + 1;
      } else {
        limit = middle;
      }
    }
    return count;
  }

  std::vector<StoredColumn> columns;
  Index width;
  PagedArray<std::uint32_t> words;
  PagedArray<std::uint32_t> impressions;  // If some lines are updates, the line of each one's impression, or its own.
  Names absent;                           // the columns that are not required, and that the file lacks
};

inline double double_in(const std::uint32_t* words) { return std::bit_cast<double>(std::array{words[0], words[1]}); }

/// Returns a line of a table with those columns, in which all values are missing.
std::vector<std::uint32_t> blank_line(const std::vector<StoredColumn>& columns);

/// Returns whether a posted `line` is the same event as `original`. It may lack values that the original has.
bool is_copy_of(const std::uint32_t* original, const std::uint32_t* line, const EventTable& table);
/// Gives `original` the keys that only its copy has, so that later lines can join it.
void take_keys_of_copy(std::uint32_t* original, const std::uint32_t* line, const EventTable& table);

/// Appends the columns to those that are wanted of a file.
void want_columns(const std::vector<StoredColumn>& columns, std::vector<WantedColumn>& wanted);
/// Writes the words of one of the record's cells. Throws InputError if it is not of the column's kind.
void store_cell(Record& record, std::size_t cell, const StoredColumn& column, Vocabulary& dictionary,
                std::uint32_t* words);

/// Calls `visit(id)` for each id in the text of a list.
template <class Visit>
void for_ids_of_list(std::string_view text, const Visit& visit) {
  for (std::size_t end = text.find(kEventSeparator); end != text.npos; end = text.find(kEventSeparator)) {
    visit(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
}

}  // namespace din
