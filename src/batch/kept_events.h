#pragma once

#include <functional>

#include "batch/row_features.h"
#include "models/network/network.h"

namespace din {

/// The events of one history that the model sees, for the rows of one batch: all of them, or those that its
/// retrieval keeps.
class KeptEvents {
 public:
  /// Does what Retriever::find() does.
  using Find = std::function<void(Index history, std::vector<std::int32_t>& positions)>;

  KeptEvents(const Network& network, Index history)
      : network_(network), history_(history), search_(network.search(history)) {}

  /// Both arguments must last as long as this is used. Without `find`, a history that is searched by its embeddings
  /// keeps all its events.
  void choose(const BatchRows& source, const BatchRowFeatures& row_features, const Find& find);

  /// Returns the words of a row's events, [events, fields]. In the place of an age stands the event's time.
  std::span<const std::uint32_t> words(Index row) const;
  Index length(Index row) const {
    return is_searched_ ? offsets_[row + 1] - offsets_[row] : list().length(source_->rows[row]);
  }
  /// Returns where a row's events stand in its whole history, or nothing if the history is not searched.
  std::optional<std::span<const std::int32_t>> positions(Index row) const;
  /// Returns the place of a row's event in its whole history, where the newest has 0.
  Index place(Index row, Index event) const {
    return list().length(source_->rows[row]) - 1 - (is_searched_ ? positions_[offsets_[row] + event] : event);
  }
  /// Returns whether a row and the row before it, whose events are equal, differ in places that the model learns.
  bool differs_in_places(Index row) const;
  /// Returns whether a row's events differ in their ages from the first ones of the row before it, which has as many.
  bool differs_in_ages(Index row) const;
  /// Returns how many events training keeps for any row of the data, also for one of another rank.
  Index length_in_training(Index data_row) const;

 private:
  const Dataset::List& list() const { return source_->data.lists[history_]; }
  /// Appends the positions of the newest events that have the category of the target among `row_features`.
  void match_category(Index data_row, const std::uint32_t* row_features, std::vector<std::int32_t>& positions) const;

  const Network& network_;
  Index history_;
  const Network::Search* search_;
  const BatchRows* source_ = nullptr;
  const BatchRowFeatures* row_features_ = nullptr;
  bool is_searched_ = false;
  std::vector<Index> offsets_;  // [B + 1], or empty if the history is not searched
  std::vector<std::int32_t> positions_;
  std::vector<std::uint32_t> words_;
  std::vector<std::int32_t> found_;
};

}  // namespace din
