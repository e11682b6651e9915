// Which rows make up a batch, and what training adds to them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/link.h"
#include "data/rows/catalogue.h"
#include "data/rows/negatives.h"
#include "data/rows/requests.h"
#include "tables/index.h"

namespace din {

using RowIndices = std::span<const std::uint32_t>;

/// Returns the rows of `order` from `first` on: `size` of them, or as many as are left.
inline RowIndices batch_of(RowIndices order, Index first, Index size) {
  return order.subspan(first, std::min(size, std::ssize(order) - first));
}

/// The random draws and the scaling that training adds to the rows as they were read.
struct TrainingDraws {
  std::vector<std::optional<NegativeSampler>> negatives;  // by history
  std::optional<FreshTargets> targets;
  std::uint64_t seed = 0;
  std::vector<double> mean_weights;           // by task, as mean_task_weights() gives them
  bool keeps_requests_whole = false;          // A softmax loss needs all rows of a request in one batch, on one rank.
  bool groups_rows = false;                   // Neighbours with the same histories also share their negatives.
  bool shares_prefixes = false;               // A row also joins the group of one whose histories start with its own.
  std::optional<Index> windows;               // If the rows share windows, this is their history.
  std::optional<ItemSampler> items;           // for a shortlist
  std::optional<ClickWeights> click_weights;  // for one beside tasks
};

/// Says who draws DIEN's sampled negatives; see DeviceKeys.
enum class DrawnBy { kHost, kDevice };

/// The rows of one batch, as indices into a Dataset.
struct BatchRows {
  const Dataset& data;
  const RowMaps& maps;
  RowIndices rows;
  const TrainingDraws* draws = nullptr;  // It is null in scoring.
  Index epoch = 0;
  std::span<const std::uint32_t> row_features;  // If not empty, these [rows, features] stand for the rows' own.

  // These three are set if `rows` are one rank's or one micro-batch's share of a step. Extents explains the last two.
  RowIndices whole;
  Index team_rows = 0;
  bool stands_in = false;

  /// If not empty, these [rows of the data, E] are a sequence encoder's states, and the batch holds no event for it.
  std::span<const float> known_states;

  Index row_feature_count() const {
    return row_features.empty() ? data.row_feature_count : std::ssize(row_features) / std::ssize(rows);
  }

  /// Returns the number of the random stream of a step's own draws, which all its parts share.
  Index step_stream() const { return epoch << 32 | (whole.empty() ? rows : whole)[0]; }

  /// Returns the batch of `some` rows, which are a subspan of `rows`.
  BatchRows part(RowIndices some) const {
    BatchRows own = *this;
    own.rows = some;
    if (!row_features.empty())
      own.row_features =
          row_features.subspan((some.data() - rows.data()) * row_feature_count(), some.size() * row_feature_count());
    return own;
  }

  /// Returns one of `count` shares of the rows, which are about equally large. It may be empty.
  RowIndices share(Index index, Index count) const;

  /// Returns one rank's share. A rank that gets no row runs the first all the same, to take part in the collectives.
  BatchRows for_rank(int rank, int ranks) const {
    const RowIndices own_rows = share(rank, ranks);
    BatchRows own = part(own_rows.empty() ? rows.first(1) : own_rows);
    own.stands_in = own_rows.empty();
    return own;
  }
};

}  // namespace din
