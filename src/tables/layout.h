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

/// How a bank's keys are dealt out: key k goes to rank k % ranks, so that popular ids spread evenly. Renumbered, each
/// rank's keys are one run.
struct Shards {
  Shards(Index bank_rows, int count) : ranks(count), rows(ceil_div(bank_rows, count)) {}

  std::uint32_t renumbered(std::uint32_t key) const { return key % ranks * rows + key / ranks; }

  std::uint32_t ranks;
  std::uint32_t rows;  // of each
};

/// What a row holds, in training or without. The result has no rows yet.
TableRows row_format(Index width, const RowTraining& training, bool trains);

}  // namespace din
