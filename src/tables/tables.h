#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/backend.h"
#include "core/thread_pool.h"

namespace din {

struct TableSpec {
  std::string name;
  Index dim = 18;
  double init_std = 0.01;
};

/// Where each table lies. Tables of one width are stacked into a bank with one key space, so that a step needs one
/// gather, one sort and one update for each width, however many tables and features there are.
struct TableLayout {
  struct Bank {
    Index dim = 0;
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

  /// Throws InputError if a bank would have 2^31 rows or more.
  void add(const TableSpec& spec, Index rows);
};

/// Draws the start values of some neighbouring rows. A row's values depend on the seed, the table's name and the row
/// alone.
void draw_table_rows(const TableSpec& spec, std::uint64_t seed, Index first_row, std::span<float> rows,
                     ThreadPool& pool);

}  // namespace din
