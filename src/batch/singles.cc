#include "batch/singles.h"

#include <algorithm>

namespace din {

void BatchSingles::draw(const BatchRows& source, ThreadPool& pool) {
  source_ = &source;
  drawn_.clear();
  if (source.draws == nullptr || !source.draws->targets) return;
  const Index width = source.data.single_count;
  drawn_.resize(source.rows.size() * width);
  pool.run_ranges(std::ssize(source.rows), 64, [&](Index begin, Index end, int) {
    for (Index row = begin; row < end; ++row) draw_row(source.rows[row], &drawn_[row * width]);
  });
}

const std::uint32_t* BatchSingles::of_row(Index row) const {
  const std::span<const std::uint32_t> given = drawn_.empty() ? source_->singles : drawn_;
  return given.empty() ? source_->data.singles_of(source_->rows[row]) : &given[row * source_->single_count()];
}

void BatchSingles::draw_row(Index data_row, std::uint32_t* words) const {
  std::copy_n(source_->data.singles_of(data_row), source_->data.single_count, words);
  if (source_->draws->targets) source_->draws->targets->replace(source_->epoch, data_row, words);
}

}  // namespace din
