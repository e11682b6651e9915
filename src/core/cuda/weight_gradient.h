#pragma once

#include "core/cuda/warp_matrix.h"

namespace din::cuda {

/// The rows that a block takes at a time: 16 for each of its warps.
inline constexpr int kBlockRows = kBlockWarps * kWarpRows;

/// A layer's inputs, or the gradients of its outputs, for the rows of all of a block's warps.
template <int kPanels>
using StagedRows = SharedMatrix<kBlockRows, kPanels>;

/// The gradient of a weight [out, in], which is transpose(deltas) * inputs, and if wanted that of its bias.
///
/// It is too large for one warp's registers, so a block shares it out: a warp owns a band of 16 outputs and a run of
/// the inputs' panels. The sums stay in the registers from one tile of rows to the next, and are written once, when the
/// kernel ends. Rows are added in order, so the bits depend only on which tiles the block takes.
template <int kOutputPanels, int kInputPanels, bool kWithBias>
class WeightGradient {
 public:
  /// Adds a tile, whose deltas are the panels of `deltas` from `first_panel` on. The caller's barriers keep both
  /// matrices from being written meanwhile.
  template <int kStagedPanels>
  DIN_MATH void add(const StagedRows<kStagedPanels>& deltas, int first_panel, const StagedRows<kInputPanels>& inputs) {
    if (band() >= kBands || first_input_panel() >= kInputPanels) return;
    // A panel past the end is replaced by the last one. Its sums are never written.
    const int lane = lane_in_warp();
    const int delta_panel = first_panel + clamped(2 * band() + lane / 8 % 2, kOutputPanels);
    const std::uint32_t* delta_rows = deltas.at(lane / 16 * 8 + lane % 8, delta_panel);
    DIN_UNROLL
    for (int row = 0; row < kBlockRows; row += 2 * kWarpRows) {
      WarpFactor<4> left;
      load_transposed(delta_rows + row * deltas.kPitch, left, 0);
      load_transposed(delta_rows + (row + kWarpRows) * deltas.kPitch, left, 2);
      DIN_UNROLL
      for (int own = 0; own < kOwnPanels; ++own) {
        std::uint32_t right[4];
        inputs.template load_line<4, true>(inputs.at(row, clamped(first_input_panel() + own, kInputPanels)), right);
        add_product(left, right, weight_[own]);
      }
      constexpr std::uint32_t kOnes = 0x3F803F80;
      if constexpr (kWithBias) add_product(left, {kOnes, kOnes, kOnes, kOnes}, bias_);
    }
  }

  /// Calls `visit(output, input, sum)` once in the block for each element, those of the padding included.
  template <class Visit>
  DIN_MATH void for_weights(const Visit& visit) const {
    DIN_UNROLL
    for (int own = 0; own < kOwnPanels; ++own) {
      DIN_UNROLL
      for (int cell = 0; cell < 4; ++cell) {
        const int output = band() * kWarpRows + cell / 2 * 8 + lane_row();
        const int input = (first_input_panel() + own) * kPanelWidth + lane_column() + cell % 2;
        if (output < kOutputPanels * kPanelWidth && input < kInputPanels * kPanelWidth) {
          visit(output, input, weight_[own].cells[cell]);
        }
      }
    }
  }

  /// Calls `visit(output, sum)` once in the block for each output, those of the padding included.
  template <class Visit>
  DIN_MATH void for_biases(const Visit& visit) const {
    static_assert(kWithBias);
    if (first_input_panel() != 0 || lane_column() != 0) return;
    DIN_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int output = band() * kWarpRows + half * 8 + lane_row();
      if (output < kOutputPanels * kPanelWidth) visit(output, bias_.cells[2 * half]);
    }
  }

 private:
  static constexpr int kBands = (kOutputPanels + 1) / 2;
  static constexpr int kWarpsDown = kBands > 4 ? 8 : kBands > 2 ? 4 : kBands;
  static constexpr int kOwnPanels = static_cast<int>(ceil_div(kInputPanels, kBlockWarps / kWarpsDown));
  static_assert(kBands <= kBlockWarps);

  DIN_MATH static int band() { return warp_in_block() % kWarpsDown; }
  DIN_MATH static int first_input_panel() {
    return kWarpsDown == kBlockWarps ? 0 : warp_in_block() / kWarpsDown * kOwnPanels;
  }
  DIN_MATH static int clamped(int panel, int count) { return panel < count ? panel : count - 1; }

  /// Loads 16 rows of the band's deltas as two panels of their transpose.
  DIN_MATH static void load_transposed(const std::uint32_t* lane_row, WarpFactor<4>& target, int first_panel) {
    std::uint32_t squares[4];
    load_squares<4, true>(lane_row, squares);
    DIN_UNROLL
    for (int square = 0; square < 4; ++square) target.words[first_panel + square / 2][square % 2] = squares[square];
  }

  Panel weight_[kOwnPanels] = {};
  Panel bias_ = {};
};

}  // namespace din::cuda
