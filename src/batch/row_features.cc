#include "batch/row_features.h"

#include <algorithm>

namespace din {

void BatchRowFeatures::draw(const BatchRows& source, ThreadPool& pool) {
  source_ = &source;
  drawn_.clear();
  if (source.draws == nullptr || !source.draws->targets) return;
  const Index width = source.data.row_feature_count;
  drawn_.resize(source.rows.size() * width);
  pool.run_ranges(std::ssize(source.rows), 64, [&](Index begin, Index end, int) {
    for (Index row = begin; row < end; ++row) draw_row(source.rows[row], &drawn_[row * width]);
  });
}

const std::uint32_t* BatchRowFeatures::of_row(Index row) const {
  const std::span<const std::uint32_t> given = drawn_.empty() ? source_->row_features : drawn_;
  return given.empty() ? source_->data.row_features_of(source_->rows[row]) : &given[row * source_->row_feature_count()];
}

void BatchRowFeatures::draw_row(Index data_row, std::uint32_t* words) const {
  std::copy_n(source_->data.row_features_of(data_row), source_->data.row_feature_count, words);
  if (source_->draws->targets) source_->draws->targets->replace(source_->epoch, data_row, words);
}

}  // namespace din
