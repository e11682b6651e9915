// Matrices of 16 rows that a warp holds in its registers, and their products with bfloat16 matrices in shared memory.
//
// Columns come in panels of 8, and a width is padded with zeros to whole panels. With g = lane / 4 and t = lane % 4, a
// lane holds columns 2t and 2t + 1 of each panel, in rows g and g + 8: the upper and the lower half. The tensor cores
// use that layout both for their sums and for their left factors, so one layer's result feeds the next without leaving
// the registers. Every function here is called by a whole warp.
#pragma once

#include "core/cuda/threads.h"

namespace din::cuda {

inline constexpr int kWarpRows = 16;
inline constexpr int kPanelWidth = 8;

DIN_HOST_DEVICE constexpr int panels_of(int width) { return (width + kPanelWidth - 1) / kPanelWidth; }

DIN_MATH int lane_in_warp() { return static_cast<int>(threadIdx.x % kWarp); }
DIN_MATH int warp_in_block() { return static_cast<int>(threadIdx.x / kWarp); }
/// Returns g, the lane's row in the upper half.
DIN_MATH int lane_row() { return static_cast<int>(threadIdx.x % kWarp / 4); }
/// Returns 2t, the lane's first column in a panel.
DIN_MATH int lane_column() { return static_cast<int>(threadIdx.x % 4 * 2); }

/// Returns the sum over the four lanes that share a row. All of them get the same bits.
DIN_MATH float sum_across_row(float value) {
  value += __shfl_xor_sync(~0U, value, 1);
  return value + __shfl_xor_sync(~0U, value, 2);
}

/// Returns the sum over the eight lanes that share a column. All of them get the same bits.
DIN_MATH float sum_down_column(float value) {
  DIN_UNROLL
  for (int distance = 4; distance < kWarp; distance *= 2) value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

/// One panel in float32. Cells 0 and 1 are in the upper half, and cells 2 and 3 in the lower.
struct Panel {
  float cells[4];
};

template <int kPanels>
struct WarpMatrix {
  Panel panels[kPanels];
};

/// A matrix rounded to bfloat16, as the left factor of a product.
template <int kPanels>
struct WarpFactor {
  std::uint32_t words[kPanels][2];  // [panel, half]

  DIN_MATH void set(int panel, const Panel& values) {
    words[panel][0] = bf16_word(values.cells[0], values.cells[1]);
    words[panel][1] = bf16_word(values.cells[2], values.cells[3]);
  }

  template <int kCount>
  DIN_MATH void set(int first_panel, const WarpMatrix<kCount>& values) {
    DIN_UNROLL
    for (int panel = 0; panel < kCount; ++panel) set(first_panel + panel, values.panels[panel]);
  }

  template <int kCount>
  DIN_MATH WarpFactor<kCount> first() const {
    WarpFactor<kCount> part;
    DIN_UNROLL
    for (int at = 0; at < 2 * kCount; ++at) part.words[at / 2][at % 2] = words[at / 2][at % 2];
    return part;
  }

  DIN_MATH Panel get(int panel) const {
    constexpr std::uint32_t kHigh = 0xFFFF0000;
    return {{__uint_as_float(words[panel][0] << 16), __uint_as_float(words[panel][0] & kHigh),
             __uint_as_float(words[panel][1] << 16), __uint_as_float(words[panel][1] & kHigh)}};
  }
};

template <int kPanels>
DIN_MATH WarpFactor<kPanels> rounded(const WarpMatrix<kPanels>& values) {
  WarpFactor<kPanels> factor;
  factor.set(0, values);
  return factor;
}

/// The rows of a matrix in global memory that a lane's two halves stand for. A negative row does not exist: it reads as
/// zero, and is not written.
struct LaneRows {
  int of_half[2] = {-1, -1};
};

/// Loads one half from a row-major matrix. Its width is even, so every pair of columns is aligned to 8 bytes.
template <int kWidth>
DIN_MATH void load_half(const float* matrix, int row, int half, WarpMatrix<panels_of(kWidth)>& target) {
  static_assert(kWidth % 2 == 0);
  const Index first = Index{row} * kWidth + lane_column();
  DIN_UNROLL
  for (int panel = 0; panel < panels_of(kWidth); ++panel) {
    const int column = panel * kPanelWidth;
    float2 pair{0, 0};
    if (row >= 0 && column + lane_column() < kWidth) pair = *reinterpret_cast<const float2*>(matrix + first + column);
    target.panels[panel].cells[2 * half] = pair.x;
    target.panels[panel].cells[2 * half + 1] = pair.y;
  }
}

/// Stores one half in a row that starts at `matrix + row * kStride`.
template <int kWidth, int kStride = kWidth>
DIN_MATH void store_half(const WarpMatrix<panels_of(kWidth)>& source, int half, float* matrix, int row) {
  static_assert(kWidth % 2 == 0 && kStride % 2 == 0);
  const Index first = Index{row} * kStride + lane_column();
  DIN_UNROLL
  for (int panel = 0; panel < panels_of(kWidth); ++panel) {
    const int column = panel * kPanelWidth;
    const float* cells = source.panels[panel].cells;
    if (row >= 0 && column + lane_column() < kWidth) {
      *reinterpret_cast<float2*>(matrix + first + column) = float2{cells[2 * half], cells[2 * half + 1]};
    }
  }
}

template <int kWidth>
DIN_MATH WarpMatrix<panels_of(kWidth)> load_rows(const float* matrix, LaneRows rows) {
  WarpMatrix<panels_of(kWidth)> values;
  load_half<kWidth>(matrix, rows.of_half[0], 0, values);
  load_half<kWidth>(matrix, rows.of_half[1], 1, values);
  return values;
}

template <int kWidth, int kStride = kWidth>
DIN_MATH void store_rows(const WarpMatrix<panels_of(kWidth)>& values, float* matrix, LaneRows rows) {
  store_half<kWidth, kStride>(values, 0, matrix, rows.of_half[0]);
  store_half<kWidth, kStride>(values, 1, matrix, rows.of_half[1]);
}

/// Returns what a kernel's own share of `gradient` is to be added to: its present rows, or zero for the first writer.
template <int kWidth>
DIN_MATH WarpMatrix<panels_of(kWidth)> load_gradient(const Gradient& gradient, LaneRows rows) {
  return load_rows<kWidth>(gradient.data, gradient.add ? rows : LaneRows{});
}

/// Adds `left` times one panel of a right factor to `sum`, in order of depth. `right` has a word for each 8 of depth.
template <int kDepth>
DIN_MATH void add_product(const WarpFactor<kDepth>& left, const std::uint32_t (&right)[kDepth], Panel& sum) {
  const auto& words = left.words;
  DIN_UNROLL
  for (int at = 0; at + 1 < kDepth; at += 2) {
    tensor_core_step<Precision::kBf16>({words[at][0], words[at][1], words[at + 1][0], words[at + 1][1]},
                                       {right[at], right[at + 1]}, sum.cells);
  }
  if constexpr (kDepth % 2 == 1) tensor_core_half_step(words[kDepth - 1], right[kDepth - 1], sum.cells);
}

/// A row-major bfloat16 matrix in shared memory. A row takes an odd multiple of 16 bytes, so that a panel's stretch of
/// eight neighbouring rows covers each of the 32 banks once, whether it is stored, loaded or loaded transposed.
template <int kRows, int kPanels>
struct SharedMatrix {
  static constexpr int kPanelWords = kPanelWidth / 2;
  static constexpr int kPitch = (kPanels | 1) * kPanelWords;

  alignas(16) std::uint32_t words[kRows * kPitch];

  DIN_MATH const std::uint32_t* at(int row, int panel) const { return words + row * kPitch + panel * kPanelWords; }

  /// A whole block of kThreads sets each cell to `value(row, column)`. A barrier must follow.
  template <int kThreads, class Value>
  DIN_MATH void fill(const Value& value) {
    constexpr int kRowWords = kPanels * kPanelWords;
    for (int word = thread_in_block(); word < kRows * kRowWords; word += kThreads) {
      const int row = word / kRowWords;
      const int column = word % kRowWords * 2;
      words[row * kPitch + column / 2] = bf16_word(value(row, column), value(row, column + 1));
    }
  }

  /// Writes the warp's rows. Warp w of the block owns the 16 rows from 16w.
  DIN_MATH void store(const WarpFactor<kPanels>& factor) {
    std::uint32_t* first = words + (warp_in_block() * kWarpRows + lane_row()) * kPitch + lane_column() / 2;
    DIN_UNROLL
    for (int panel = 0; panel < kPanels; ++panel) {
      store_shared(factor.words[panel][0], first + panel * kPanelWords);
      store_shared(factor.words[panel][1], first + panel * kPanelWords + 8 * kPitch);
    }
  }

  /// Adds one panel of `x * transpose(this)` to `sum`. For a weight [out, in], that is a layer's forward pass.
  DIN_MATH void apply(const WarpFactor<kPanels>& x, int output_panel, Panel& sum) const {
    std::uint32_t right[kPanels];
    load_line<kPanels, false>(at(output_panel * kPanelWidth, 0), right);
    add_product(x, right, sum);
  }

  /// Adds one panel of `delta * this` to `sum`. For a weight [out, in], that is the gradient of the layer's input.
  DIN_MATH void apply_transposed(const WarpFactor<kRows / kPanelWidth>& delta, int input_panel, Panel& sum) const {
    std::uint32_t right[kRows / kPanelWidth];
    load_line<kRows / kPanelWidth, true>(at(0, input_panel), right);
    add_product(delta, right, sum);
  }

  /// Loads kCount squares of 8 by 8 from `corner` on: those to its right as they are, or those below it transposed.
  template <int kCount, bool kDown>
  DIN_MATH static void load_line(const std::uint32_t* corner, std::uint32_t* squares) {
    constexpr int kStep = kDown ? 8 * kPitch : kPanelWords;
    constexpr int kNow = kCount >= 4 ? 4 : kCount >= 2 ? 2 : 1;
    const int lane = lane_in_warp();
    load_squares<kNow, kDown>(corner + lane % 8 * kPitch + lane / 8 % kNow * kStep, squares);
    if constexpr (kCount > kNow) load_line<kCount - kNow, kDown>(corner + kNow * kStep, squares + kNow);
  }
};

/// A float32 row in shared memory, such as a bias, that is the same for all 16 rows. Each pair of columns is stored
/// twice, so that one load yields a lane's four cells.
template <int kPanels>
struct SharedRow {
  float4 cells[kPanels * 4];

  /// A whole block of kThreads sets each column to `value(column)`. A barrier must follow.
  template <int kThreads, class Value>
  DIN_MATH void fill(const Value& value) {
    for (int pair = thread_in_block(); pair < kPanels * 4; pair += kThreads) {
      const float first = value(2 * pair);
      const float second = value(2 * pair + 1);
      cells[pair] = float4{first, second, first, second};
    }
  }

  DIN_MATH Panel panel(int index) const {
    const float4 loaded = load_shared(cells + index * 4 + lane_column() / 2);
    return {{loaded.x, loaded.y, loaded.z, loaded.w}};
  }
};

}  // namespace din::cuda
