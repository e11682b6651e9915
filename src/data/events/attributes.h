#pragma once

#include "data/events/table.h"

namespace din {

/// Columns of one name and kind share their codes, whichever file they are in.
using ColumnDictionaries = std::map<std::pair<std::string, StoredColumn::Kind>, Vocabulary>;

/// The attributes of the items, or of the users, by their codes and in time.
struct AttributeTable {
  struct Version {
    Time since;
    std::uint32_t row;
  };

  /// Returns the row that holds at that time.
  Index row_at(std::size_t code, Time time) const {
    if (code < versions.size()) {
      const auto later = std::ranges::upper_bound(versions[code], time, {}, &Version::since);
      if (later != versions[code].begin()) return later[-1].row;
    }
    return code <= static_cast<std::size_t>(count_in_file) ? static_cast<Index>(code) : 0;
  }

  /// Returns the time from which that code has a row.
  Time first_time_of(std::size_t code) const {
    const bool is_plain = !is_in_time && code <= static_cast<std::size_t>(count_in_file);
    return is_plain                                            ? -kEndOfTime
           : code < versions.size() && !versions[code].empty() ? versions[code][0].since
                                                               : kEndOfTime;
  }

  /// Of two versions with one time, the later call's holds.
  void add_version(std::uint32_t code, Time since, std::span<const std::uint32_t> row);

  /// Leaves that code with missing values at all times.
  void erase(std::uint32_t code);

  Index width = 0;
  Index count = 0;  // No later code has a row.
  Index count_in_file =
      0;  // The codes up to this one have the rows of their own numbers, which hold before any version.
  bool is_in_time = false;  // The file has times, so those rows have nothing but vectors.
  Index rows = 1;
  std::vector<std::uint32_t> words;  // [rows, width]. Row 0 has missing values, and stands for all other codes.
  std::vector<std::vector<Version>> versions;  // by code, in order of time
  std::multimap<Time, std::uint32_t> changes;  // the codes of all versions
};

/// Reads the table, if there is one. `keys` must be empty, and gets its ids. Throws InputError.
AttributeTable read_attributes(const AttributeFile& file, const LogSpec& spec, Vocabulary& keys,
                               ColumnDictionaries& all_dictionaries, Tally& dropped);

}  // namespace din
