// Kernels that only move and add numbers.
#pragma once

#include "core/tensor.h"

namespace din {

struct Fill {
  Output target;
  float value;
};

struct WriteOut {
  Repeated source;
  Output target;
};

/// WriteOut's backward pass: each group's gradient is the sum of its rows', in order. A group's first row has all
/// its positions, and a later one may have only the first of them.
struct SumRepeats {
  const std::int32_t* groups;  // [rows], ascending
  Index rows;
  Segments own;     // each row's rows of `dy`; without offsets, one each
  Segments shared;  // each group's rows of `dx`; the same
  Input dy;
  Gradient dx;

  /// The first row of that group or a later one.
  DIN_HOST_DEVICE Index first_row(Index group) const {
    Index low = 0;
    for (Index high = rows; low < high;) {
      const Index middle = (low + high) / 2;
      if (groups[middle] < group) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }
  DIN_HOST_DEVICE const float* of_row(Index row) const { return dy.row(own.offsets != nullptr ? own.begin(row) : row); }
  DIN_HOST_DEVICE float* of_group(Index group) const {
    return dx.row(shared.offsets != nullptr ? shared.begin(group) : group);
  }
};

struct AddTo {
  Input source;
  Output target;
};

/// Keeps every arithmetic unit busy with float32, to measure the peak. Each chain settles at 2, so half their sum
/// counts them.
struct MultiplyAdds {
  Index rounds;
  double* count;
};

/// Copies `source` into a longer array, at a row that each batch names. Many batches can so share one download.
struct CopyToRow {
  Input source;
  float* target;
  const Index* first_row;
};

/// Writes the list of each position, and -1 in the slack. Only the GPU has this kernel: a CPU thread walks along the
/// positions, and so knows their lists without a search.
struct WriteOwners {
  Segments lists;
  std::int32_t* owners;  // [capacity]
  Index capacity;
};

}  // namespace din
