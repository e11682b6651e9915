// Lists that would be read as wrong ids, because they are padded or joined by another separator.
#pragma once

#include <array>
#include <string_view>

#include "data/rows/padding.h"
#include "data/rows/splits.h"

namespace din {

/// Counts the lists that start or end with a run of one of the usual fillers.
class PaddingCounts {
 public:
  /// `id_at(place)` gives the text of each of the list's ids.
  template <class IdAt>
  void add(Index size, const IdAt& id_at) {
    ++lists_;
    for (std::size_t filler = 0; filler < kFillers.size(); ++filler) {
      const auto is_padding = [&](Index place) { return id_at(place) == kFillers[filler]; };
      const auto [first, end] = unpadded_range(size, is_padding);
      Counts& own = counts_[filler];
      own.at_ends += size - (end - first);
      for (Index place = first; place < end; ++place) own.between += is_padding(place) ? 1 : 0;
      if (first < 2 && size - end < 2) continue;
      ++own.padded_lists;
      if (std::exchange(own.length, size) != size && own.padded_lists > 1) own.have_one_length = false;
    }
  }

  /// Returns the filler that the lists seem to be padded with, or nothing.
  std::string_view likely_filler() const;

 private:
  static constexpr std::array<std::string_view, 4> kFillers{"0", "-1", "<pad>", "[PAD]"};

  struct Counts {
    Index padded_lists = 0;
    Index length = 0;  // of the last of those
    bool have_one_length = true;
    Index at_ends = 0;  // So many fillers stand in a run at either end of a list.
    Index between = 0;  // So many stand between other ids, as a true id would.
  };

  Index lists_ = 0;
  std::array<Counts, kFillers.size()> counts_;
};

/// Returns a letter that seems to join several ids in a column's distinct cells, or 0.
char likely_separator_in(const Vocabulary& cells);

/// Throws InputError for a list of the training rows that seems to be padded, or joined by another separator, unless
/// data.padding or data.list says how it is written. Histories that din has built are not checked.
void require_plain_lists(const DataSpec& data, const Schema& schema, const Splits& splits, bool has_histories_by_din);

}  // namespace din
