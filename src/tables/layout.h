#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "tables/rows.h"
#include "tables/spec.h"

namespace din {

/// Where each table's keys lie. Tables of one width that learn alike are stacked into a bank with one key space, so
/// that a step needs one gather, one sort and one update for them all. Sharded tables have banks of their own; no other
/// placement plays a part, and so none can change the order of a sum.
struct TableLayout {
  static constexpr Index kMostRows = std::numeric_limits<std::int32_t>::max();

  struct Bank {
    Index width = 0;
    RowTraining training;
    bool sharded = false;
    Index rows = 0;
  };
  struct Table {
    TableSpec spec;
    Index rows = 0;
    std::size_t bank = 0;
    std::uint32_t first_key = 0;
  };

  std::vector<Bank> banks;
  std::vector<Table> tables;

  /// Throws InputError if the table has more than kMostRows.
  void add(const TableSpec& spec, Index rows);
};

/// What a row holds, in training or without. The result has no rows yet.
TableRows row_format(Index width, const RowTraining& training, bool trains);

}  // namespace din
