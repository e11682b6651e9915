#include "tables/tables.h"

#include <algorithm>
#include <limits>

#include "core/errors.h"
#include "core/log.h"
#include "core/random.h"

namespace din {

void TableLayout::add(const TableSpec& spec, Index rows) {
  auto bank = std::find_if(banks.begin(), banks.end(), [&](const Bank& other) { return other.dim == spec.dim; });
  if (bank == banks.end()) bank = banks.insert(bank, {spec.dim, 0});
  if (bank->rows + rows > std::numeric_limits<std::int32_t>::max()) {
    throw InputError(
        fmt::format("table {} brings the tables of width {} to {} rows, and the limit is 2^31 - 1.\n"
                    "  Give it another dim, or drop rare ids from the data.",
                    quote(spec.name), spec.dim, bank->rows + rows));
  }
  tables.push_back(
      {spec, rows, static_cast<std::size_t>(bank - banks.begin()), static_cast<std::uint32_t>(bank->rows)});
  bank->rows += rows;
}

void draw_table_rows(const TableSpec& spec, std::uint64_t seed, Index first_row, std::span<float> rows,
                     ThreadPool& pool) {
  const Random table(seed, "tables." + spec.name);
  const auto deviation = static_cast<float>(spec.init_std);
  pool.run_ranges(std::ssize(rows) / spec.dim, 1024, [&](Index begin, Index end, int) {
    for (Index row = begin; row < end; ++row) {
      Random random = table.stream(first_row + row);
      std::array<float, 2> pair{};
      for (Index column = 0; column < spec.dim; ++column) {
        if (column % 2 == 0) pair = random.normal_pair();
        rows[row * spec.dim + column] = deviation * pair[column % 2];
      }
    }
  });
}

}  // namespace din
