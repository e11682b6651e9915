// The rows of one batch on the host, before they are packed.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/link.h"
#include "data/negatives.h"
#include "models/network.h"

namespace din {

using RowIndices = std::span<const std::uint32_t>;

/// The rows of `order` from `first` on: `size` of them, or as many as are left.
inline RowIndices batch_of(RowIndices order, Index first, Index size) {
  return order.subspan(first, std::min(size, std::ssize(order) - first));
}

/// What training adds to the rows as they were read.
struct TrainingDraws {
  std::vector<std::optional<NegativeSampler>> negatives;  // by history
  std::optional<FreshTargets> targets;
  std::uint64_t seed = 0;
  double mean_weight = 1;    // weights are divided by it
  bool groups_rows = false;  // neighbours with the same histories also share their negatives
};

/// Who draws DIEN's sampled negatives; see DeviceNegatives.
enum class DrawnBy { kHost, kDevice };

/// Where a batch comes from.
struct BatchRows {
  const Dataset& data;
  const RowMaps& maps;
  RowIndices rows;
  const TrainingDraws* draws = nullptr;  // null in scoring
  Index epoch = 0;
  std::span<const std::uint32_t> singles;  // [rows, singles], if the rows' own are not to be used

  // If `rows` are only a part of a step's:
  RowIndices whole;
  Index team_rows = 0;  // these two as in Extents
  bool stands_in = false;

  Index single_count() const { return singles.empty() ? data.single_count : std::ssize(singles) / std::ssize(rows); }

  /// Some of `rows`, which lie within them.
  BatchRows part(RowIndices some) const {
    BatchRows own = *this;
    own.rows = some;
    if (!singles.empty())
      own.singles = singles.subspan((some.data() - rows.data()) * single_count(), some.size() * single_count());
    return own;
  }

  /// One rank's share. A rank that gets no row runs the first all the same, to take part in the collectives.
  BatchRows for_rank(int rank, int ranks) const {
    const bool has_none = rank >= std::ssize(rows);
    BatchRows own = part(has_none ? rows.first(1) : share_of(rows, rank, ranks));
    own.stands_in = has_none;
    return own;
  }
};

/// Makes a batch's draws and finds the offsets of its lists. Its memory serves one batch after another.
class Selection {
 public:
  /// The words of `count` rows or events, `stride` apart. The first is the batch's row or position `first`.
  struct Words {
    const std::uint32_t* data;
    Index stride;
    Index count;
    Index first;
  };

  /// Does what Retriever::find() does. It may call singles_of().
  using FindEvents = std::function<void(Index history, std::vector<std::int32_t>& positions)>;

  /// Negatives that the device draws have no words() here.
  explicit Selection(const Network& network, DrawnBy negatives = DrawnBy::kHost)
      : network_(network), drawn_by_(negatives), offsets_(network.list_count()) {}

  /// `source` must last as long as the selection is used. Throws InputError if a list has 2^31 entries or more.
  /// Without `find`, a history that is searched by its embeddings keeps all its events.
  void select(const BatchRows& source, ThreadPool& pool, const FindEvents& find = {});

  const BatchRows& source() const { return *source_; }
  bool holds(const Origin& origin) const { return source_->draws != nullptr || origin.source == Origin::kAlways; }
  /// Each row's group, or nothing. Scoring groups neighbours with the same histories if that saves enough, and training
  /// if it is asked to.
  const std::vector<std::int32_t>& groups() const { return groups_; }
  /// With the row's fresh target, if it has one.
  const std::uint32_t* singles_of(Index row) const;
  /// Where a row's events stand in its whole history. Absent if the history is not searched.
  std::optional<std::span<const std::int32_t>> kept_positions(Index history, Index row) const;
  /// How many events of a history training keeps for any row of the data, also one of another rank.
  Index kept_length(Index history, Index data_row) const;
  /// What one row of the batch has. Of a group, the first row alone has events.
  Words words(const Origin& origin, Index row) const;
  /// One more than the list's owners: the groups, the rows, or a history's positions.
  const std::vector<std::int32_t>& offsets(Index list) const { return offsets_[list]; }
  /// The batch's bucket. Capacities go up in steps of an eighth, for bags of a quarter, and depend on the batch alone.
  Extents extents() const;

 private:
  /// A searched history, row by row of the batch.
  struct Kept {
    std::vector<Index> offsets;  // empty if it is not searched
    std::vector<std::int32_t> positions;
    std::vector<std::uint32_t> words;
  };

  void search(Index history, const FindEvents& find);
  void match_category(Index history, Index data_row, const std::uint32_t* singles,
                      std::vector<std::int32_t>& positions) const;
  /// [events, fields]
  std::span<const std::uint32_t> events_of(Index history, Index row) const;
  Index length_of(Index history, Index row) const {
    return std::ssize(events_of(history, row)) / source_->data.lists[history].fields;
  }
  void find_groups();
  bool repeats_histories(Index row) const;
  bool follows(Index row) const { return !groups_.empty() && row > 0 && groups_[row] == groups_[row - 1]; }
  void draw_singles(Index data_row, std::uint32_t* singles) const;
  void draw_targets(ThreadPool& pool);
  void draw_negatives(Index row);

  const Network& network_;
  DrawnBy drawn_by_;
  const BatchRows* source_ = nullptr;
  std::vector<std::vector<std::int32_t>> offsets_;  // by list
  std::vector<std::int32_t> groups_;
  std::vector<Kept> kept_;  // by history
  std::vector<std::int32_t> found_;
  std::vector<std::uint32_t> singles_;                 // with fresh targets: [B, singles]
  std::vector<std::vector<std::uint32_t>> negatives_;  // by history, if sampled: [N, fields]
};

/// Where each run of rows with the same histories starts, and then the number of rows.
std::vector<std::uint32_t> find_group_starts(const Network& network, const Dataset& data);

/// Throws InputError if a batch has 2^31 of something.
void require_few_ids(Index total);

/// Extents that hold the histories of each batch of `order`, and bags of somewhat more than their usual size.
Extents largest_extents(const Network& network, const Dataset& data, RowIndices order, Index batch_size);

}  // namespace din
