// The kernels between a batch's keys and the rows of a bank. A key is a row of the bank. The key `bank_rows`, one past
// the last row, fills the slack of a batch: it sorts last, and every kernel skips it.
#pragma once

#include <cstdint>
#include <cstring>

#include "core/optimizer.h"
#include "core/packed_row.h"

namespace din {

/// The rows of some neighbouring keys of a bank. All that belongs to a row lies together, so that a step finds it in
/// the same cache lines, and one copy moves it: the weights [W], a stamp, a penalty, the optimizer's state, and a
/// running average [W].
///
/// Decay is lazy. The stamp is the step at which the row was last written, and whoever reads the weights applies the
/// decay of the steps since.
struct TableRows {
  /// The stamp of a row that holds a start vector which no training row names. It does not decay.
  static constexpr std::uint32_t kNeverNamed = 0x7F000000;

  float* data = nullptr;
  Index rows = 0;
  std::uint32_t first_key = 0;
  Index width = 0;
  double kept_a_step = 1;
  bool penalised = false;  // whether rows have a penalty: the factor of the weights that joins their gradient
  Index state_floats = 0;
  double remembered_a_step = 0;  // by the average; positive if there is one
  Index bits = kFloatBits;       // With fewer, the weights are a packed row. Only scoring has those.

  /// What some steps that do not name a row make of it.
  struct Idling {
    float kept = 1;        // of the weights
    float remembered = 1;  // of the average
    float taken = 0;       // of the weights, by the average
  };

  DIN_HOST_DEVICE bool decays() const { return kept_a_step < 1; }
  DIN_HOST_DEVICE bool averages() const { return remembered_a_step > 0; }
  DIN_HOST_DEVICE bool is_stamped() const { return decays() || averages(); }
  DIN_HOST_DEVICE Index penalty_column() const { return words_of_row(width, bits) + (is_stamped() ? 1 : 0); }
  DIN_HOST_DEVICE Index state_column() const { return penalty_column() + (penalised ? 1 : 0); }
  DIN_HOST_DEVICE Index average_column() const { return state_column() + state_floats; }
  DIN_HOST_DEVICE Index stride() const { return average_column() + (averages() ? width : 0); }

  DIN_HOST_DEVICE bool holds(std::uint32_t key) const { return key - first_key < rows; }
  DIN_HOST_DEVICE float* of_key(std::uint32_t key) const { return data + (key - first_key) * stride(); }

  /// From the row's stamp to the end of step `step`, by repeated squaring.
  DIN_HOST_DEVICE Idling idling_until(const float* row, Index step) const {
    if (!is_stamped()) return {};
    std::uint32_t stamp = 0;
    memcpy(&stamp, row + width, sizeof stamp);
    const double kept = stamp == kNeverNamed ? 1 : kept_a_step;
    double total[3] = {1, 1, 0};
    double power[3] = {kept, remembered_a_step, (1 - remembered_a_step) * kept};
    for (std::uint32_t age = static_cast<std::uint32_t>(step) - (stamp == kNeverNamed ? 0 : stamp); age > 0; age /= 2) {
      const bool counts = age % 2 == 1;
      total[2] = counts ? power[2] * total[0] + power[1] * total[2] : total[2];
      power[2] *= power[0] + power[1];
      for (int at = 0; at < 2; ++at) {
        total[at] *= counts ? power[at] : 1;
        power[at] *= power[at];
      }
    }
    const auto rounded = [](double share) {
      return share < 1e-20 ? 0 : static_cast<float>(share);
    };  // back ends differ on denormal numbers
    return {rounded(total[0]), rounded(total[1]), rounded(total[2])};
  }

  /// The factors of a row's weights and of its average in what is read after step `step`. See GatherRows.
  struct Reading {
    float of_weights;
    float of_average;
  };
  DIN_HOST_DEVICE Reading reading(const float* row, Index step, float average_scale) const {
    const Idling idling = idling_until(row, step);
    if (!averages() || average_scale == 0) return {idling.kept, 0};
    return {idling.taken * average_scale, idling.remembered * average_scale};
  }
  DIN_HOST_DEVICE void stamp(float* row, Index step) const {
    const auto word = static_cast<std::uint32_t>(step);
    if (is_stamped()) memcpy(row + width, &word, sizeof word);
  }
};

/// Skips the keys that `table` does not hold.
struct GatherRows {
  TableRows table;
  const Index* step;                     // the one under way: rows are as the step before left them
  const std::uint32_t* keys;             // [K]
  Output embedded;                       // [K, W]
  const float* average_scale = nullptr;  // if positive, the average is read and multiplied by it; otherwise the weights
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

/// One optimizer step: gradient row u moves the row of keys[u], if `table` holds it. No key may occur twice.
/// Other rows keep their state.
struct UpdateRows {
  UpdateRule rule;
  const Rates* rates;
  const float* gradient_scale;  // from ClipScale, or null
  Input gradient;               // [U, W]
  const std::uint32_t* keys;    // [U]
  TableRows table;
  const Index* step;
};

/// Replaces the rows that were copied from a host table while the step before was still changing them.
struct RefreshRows {
  static constexpr std::int32_t kFresh = -1;

  Matrix<std::uint32_t> rows;    // [U, stride]
  const std::int32_t* earlier;   // [U]: which of `results` is newer, or kFresh
  const std::uint32_t* results;  // of the step before
};

}  // namespace din
