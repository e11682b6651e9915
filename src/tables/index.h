// From an id to its rows.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "core/thread_pool.h"
#include "data/rows/vocabulary.h"
#include "tables/spec.h"

namespace din {

/// The rows of each code of a Dataset: [codes, parts].
using RowMap = std::vector<std::uint32_t>;
using RowMaps = std::vector<RowMap>;

/// A table is one tensor: its parts, one below the other. An id has one row in each part.
///
///   vocab       its number n in the vocabulary, or 0 if it is unknown
///   multihash   the digits of n, with the parts' sizes as their bases: n % sizes[0], n / sizes[0] % sizes[1], ...
///   hashed      in part p, XXH3 of its text with seed p, modulo the part's size
struct TableIndex {
  /// Derives the sizes, unless `part_sizes` has them. Throws InputError, naming `config_file`, if given sizes cannot
  /// tell all ids apart.
  TableIndex(TableSpec table, Vocabulary ids, const std::string& config_file, std::vector<Index> part_sizes = {});

  Index rows() const;
  /// One for each part.
  void find_rows(std::string_view id, std::uint32_t* rows) const;

  /// Whether the vocabulary lacks that code's id. Never so in a hashed table.
  bool is_unknown(const RowMap& map, Index code) const {
    return !spec.hashed() && std::equal(map.begin(), map.begin() + spec.parts, &map[code * spec.parts]);
  }

  TableSpec spec;
  Vocabulary vocabulary;
  std::vector<Index> sizes;
};

using TableIndexes = std::vector<TableIndex>;

/// The parts' sizes for `count` numbers: the largest first part with which the table has at most 1 / `compression` of
/// the parameters of a full one or, if there is none, the smallest parts possible.
std::vector<Index> derive_part_sizes(const TableSpec& spec, Index count);

/// The same divisors, with a last part that is large enough for `count` numbers.
std::vector<Index> with_room_for(std::vector<Index> sizes, Index count);

/// The rows of number `number`, which is below the product of the sizes.
void split_into_digits(Index number, std::span<const Index> sizes, std::uint32_t* rows);

/// Adds the codes of `dictionary` that `map` lacks.
void extend_map(const TableIndex& index, const Vocabulary& dictionary, RowMap& map, ThreadPool& pool);

/// Returns how many ids each table tells apart, for item_column().
std::vector<Index> id_counts(const TableIndexes& tables);

}  // namespace din
