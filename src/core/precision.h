#pragma once

namespace din {

/// What the factors of a GPU's matrix products are rounded to. Sums, weights and all else stay in float32.
enum class Precision { kFp32, kTf32, kBf16 };

/// It holds for the kernels that are launched after it. The CPU has no such kernel.
struct UsePrecision {
  Precision precision;
};

}  // namespace din
