// The kernels between a batch's keys and the rows of a bank. A key is a row of the bank. The key `bank_rows`, one past
// the last row, fills the slack of a batch: it sorts last, and every kernel skips it.
#pragma once

#include <cstdint>

#include "core/tensor.h"

namespace din {

struct GatherRows {
  Input weights;              // [bank_rows, W]
  const std::uint32_t* keys;  // [K]
  Output embedded;            // [K, W]
};

/// Which keys name which row. Each array has room for K + 1 entries.
struct KeyGroups {
  std::int32_t* count;   // U, the number of distinct rows
  std::uint32_t* rows;   // [U], ascending
  std::int32_t* starts;  // [U + 1]: row u is named by the keys order[starts[u]] up to order[starts[u + 1]]
  std::int32_t* order;   // the keys' indices, sorted by key and then by index
};

struct GroupKeys {
  const std::uint32_t* keys;
  Index key_count;
  std::uint32_t bank_rows;
  KeyGroups groups;
};

/// Sums each distinct row's gradients in an order that the keys alone decide. The sorted keys are cut into chunks of a
/// fixed size, so that a popular row is shared out too.
struct SumRowGradients {
  KeyGroups groups;
  Input gradients;  // [K, W]
  Output sums;      // [U, W], with room for min(K, bank_rows)
};

}  // namespace din
