// Kernels that only move numbers.
#pragma once

#include "core/tensor.h"

namespace din {

struct Fill {
  Output target;
  float value;
};

/// Copies `source` into a longer array, at a row that each batch names. Many batches can so share one download.
struct CopyToRow {
  Input source;
  float* target;
  const Index* first_row;
};

}  // namespace din
