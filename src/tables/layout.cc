#include "tables/layout.h"

#include <algorithm>

#include "core/errors.h"
#include "core/log.h"

namespace din {

void TableLayout::add(const TableSpec& spec, Index rows) {
  if (rows > kMostRows) {
    throw InputError(
        fmt::format("table {} has {} rows, and the limit is 2^31 - 1.\n  Give it fewer, or make it a multihash table.",
                    quote(spec.name), rows));
  }
  const bool sharded = spec.placement == Placement::kSharded;
  auto bank = std::find_if(banks.begin(), banks.end(), [&](const Bank& other) {
    return other.width == spec.width() && other.training == spec.training && other.sharded == sharded &&
           other.rows + rows <= kMostRows;
  });
  if (bank == banks.end()) bank = banks.insert(bank, {spec.width(), spec.training, sharded});
  tables.push_back(
      {spec, rows, static_cast<std::size_t>(bank - banks.begin()), static_cast<std::uint32_t>(bank->rows)});
  bank->rows += rows;
}

TableRows row_format(Index width, const RowTraining& training, bool trains) {
  if (!trains || training.frozen) return {.width = width};
  return {.width = width,
          .kept_a_step = 1 - training.decay,
          .penalised = training.l2 > 0,
          .state_floats = training.rule.state_floats(width),
          .remembered_a_step = training.average};
}

}  // namespace din
