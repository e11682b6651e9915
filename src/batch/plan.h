#pragma once

#include "batch/bag_sizes.h"
#include "batch/buckets.h"
#include "batch/device_share.h"
#include "batch/kept_events.h"

namespace din {

/// What one batch will hold, worked out on the host before it is packed: its draws, its groups, and the offsets of its
/// lists. Its memory serves one batch after another.
class BatchPlan {
 public:
  /// The words of `count` rows or events, `stride` apart. The first is the batch's row or position `first`.
  struct Words {
    const std::uint32_t* data;
    Index stride;
    Index count;
    Index first;
  };

  /// Negatives that the device draws have no words() here. If the device writes bags, all batches must have one
  /// Dataset.
  explicit BatchPlan(const Network& network, const DeviceShare& device = {});
  BatchPlan(const BatchPlan&) = delete;  // Its histories point to its row features.
  BatchPlan& operator=(const BatchPlan&) = delete;

  /// `source` must last as long as the plan is used. `find` may call row_features_of(). Throws InputError if a list has
  /// 2^31 entries or more.
  void make(const BatchRows& source, ThreadPool& pool, const KeptEvents::Find& find = {});

  const BatchRows& source() const { return *source_; }
  bool holds(const Origin& origin) const { return source_->draws != nullptr || origin.source == Origin::kAlways; }
  /// Returns each row's group, or nothing. Scoring forms groups if that saves enough, and training if it is asked to.
  const std::vector<std::int32_t>& groups() const { return groups_; }
  /// Returns whether the row is in the group of the row before it, so that the batch holds no events for it.
  bool follows(Index row) const { return !groups_.empty() && row > 0 && groups_[row] == groups_[row - 1]; }
  const std::uint32_t* row_features_of(Index row) const { return row_features_.of_row(row); }
  const KeptEvents& events(Index history) const { return histories_[history]; }
  /// Returns the position of a row's newest event in a sequence encoder's history, or -1.
  std::int32_t last_event(Index row) const { return last_events_[row]; }
  /// Returns whether the row takes its state from the window of an earlier row.
  bool joins_window(Index row) const {
    const std::vector<std::int32_t>& offsets = offsets_[network_.sequence()->history];
    return source_->draws->windows && last_events_[row] >= 0 && offsets[row] == offsets[row + 1];
  }
  /// It is empty unless the batch trains a shortlist.
  const ItemSample& sample() const { return sample_; }

  /// Returns the slots of that sample that one row of the batch packs: from the first up to the second.
  std::pair<Index, Index> share_of_sample(Index row) const {
    const Index rows = std::ssize(source_->rows);
    return {std::ssize(sample_.places) * row / rows, std::ssize(sample_.places) * (row + 1) / rows};
  }

  /// Returns what one row of the batch has. Of a group, the first row alone has events.
  Words words(const Origin& origin, Index row) const;
  /// A list has one more offset than it has owners, which are the groups, the rows, or a history's positions.
  /// Bags that the device writes have only where each row's ids start, [B + 1].
  const std::vector<std::int32_t>& offsets(Index list) const { return offsets_[list]; }
  Extents extents() const { return bucket_of(network_, *source_, offsets_, groups_, histories_); }

 private:
  /// Sets the histories' offsets, and returns whether the host has negatives to draw.
  bool lay_out_histories();
  /// Does that for a sequence encoder's history. A row has no events if it joins a window, or needs no new state.
  void lay_out_sequence(Index history);
  bool needs_state(Index row) const;
  /// Returns the look-ups of bags that the host packs, with room for their offsets.
  std::vector<const Lookup*> make_room_for_bags();
  void count_ids_for_device(ThreadPool& pool);
  void draw_negatives(Index row);
  void draw_sample();
  void note_bag_lengths(const Lookup& lookup, Index row);

  const Network& network_;
  DrawnBy drawn_by_;
  std::vector<const Lookup*> device_bags_;
  std::optional<BagSizes> bag_sizes_;  // of those, from the first batch on
  const BatchRows* source_ = nullptr;
  BatchRowFeatures row_features_;
  std::vector<KeptEvents> histories_;
  std::vector<std::int32_t> groups_;
  std::vector<std::int32_t> last_events_;
  std::vector<std::vector<std::int32_t>> offsets_;     // by list
  std::vector<std::vector<std::uint32_t>> negatives_;  // [N, fields] for each history that samples them
  ItemSample sample_;
  std::vector<std::uint32_t> sample_features_;  // [S, features]
};

}  // namespace din
