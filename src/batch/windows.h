// A sequence encoder trains on *windows*. A window is one row's history, and the rows of that user's earlier clicks
// follow it in the batch, the latest first. Each of them takes the state of the newest event that it knew, so it sees
// its own history from the window's start on, and nothing of its own time.
#pragma once

#include "batch/rows.h"

namespace din {

/// Tells for the rows of a batch, one after another, which of them start a window.
class WindowWalk {
 public:
  /// The list must be a log's, and outlive this.
  explicit WindowWalk(const Dataset::List& list) : list_(list) {}

  /// Takes the next row. Returns how many events of the open window it knew, or 0 if it starts a window of its own.
  Index join(Index row);

 private:
  const Dataset::List& list_;
  Index first_ = 0;  // These are the events of the open window that the last row knew.
  Index end_ = 0;
};

/// Returns the rows from `begin` up to `end`, with both moved back to the starts of their windows.
RowIndices whole_windows(const Dataset::List& list, RowIndices rows, Index begin, Index end);

/// The training rows, with each user's together and the latest first.
class WindowOrder {
 public:
  WindowOrder() = default;
  /// The list must outlive this.
  WindowOrder(const Dataset::List& list, Index max_length);

  const std::vector<std::uint32_t>& rows() const { return rows_; }

  /// Returns where each window begins among rows(), and then their number. A user who needs several has the first cut
  /// at random, so a click comes with another length of its past in each epoch.
  std::vector<std::uint32_t> cut(Random random) const;

 private:
  const Dataset::List* list_ = nullptr;
  Index max_length_ = 0;
  std::vector<std::uint32_t> rows_;
};

}  // namespace din
