#pragma once

#include "batch/rows.h"
#include "core/thread_pool.h"

namespace din {

/// The columns with one value a row, for the rows of one batch. With train.fresh_negatives, unclicked rows have their
/// newly drawn targets here.
class BatchRowFeatures {
 public:
  /// `source` must last as long as this is used.
  void draw(const BatchRows& source, ThreadPool& pool);

  /// Returns the words of one row of the batch.
  const std::uint32_t* of_row(Index row) const;
  /// Writes the words that training gives to any row of the data in this epoch, also to one of another rank.
  void draw_row(Index data_row, std::uint32_t* words) const;

 private:
  const BatchRows* source_ = nullptr;
  std::vector<std::uint32_t> drawn_;  // [B, features], or empty without fresh targets
};

}  // namespace din
