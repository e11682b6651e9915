#include "batch/kept_events.h"

#include <algorithm>
#include <iterator>

namespace din {

void KeptEvents::choose(const BatchRows& source, const BatchRowFeatures& row_features, const Find& find) {
  source_ = &source;
  row_features_ = &row_features;
  offsets_.clear();
  is_searched_ = search_ != nullptr && (!search_->embedder || find);
  if (!is_searched_) return;
  if (search_->embedder) find(history_, found_);
  const Index top = search_->spec.top;
  const std::int32_t* found = found_.data();
  offsets_.push_back(0);
  positions_.clear();
  words_.clear();
  for (Index row = 0; row < std::ssize(source.rows); ++row) {
    const Index data_row = source.rows[row];
    if (list().length(data_row) <= top) {
      for (std::int32_t event = 0; event < list().length(data_row); ++event) positions_.push_back(event);
    } else if (search_->embedder) {
      positions_.insert(positions_.end(), found, found + top);
      found += top;
    } else {
      match_category(data_row, row_features.of_row(row), positions_);
    }
    for (const Index event : std::span(positions_).subspan(offsets_.back()))
      std::copy_n(list().words(data_row) + event * list().fields, list().fields, std::back_inserter(words_));
    offsets_.push_back(std::ssize(positions_));
  }
}

std::span<const std::uint32_t> KeptEvents::words(Index row) const {
  if (!is_searched_) return list().events(source_->rows[row]);
  return {words_.data() + offsets_[row] * list().fields, words_.data() + offsets_[row + 1] * list().fields};
}

std::optional<std::span<const std::int32_t>> KeptEvents::positions(Index row) const {
  if (!is_searched_) return std::nullopt;
  return std::span(positions_).subspan(offsets_[row], offsets_[row + 1] - offsets_[row]);
}

bool KeptEvents::differs_in_places(Index row) const {
  if (search_ == nullptr || !search_->learns_positions) return false;
  for (Index event = 0; event < length(row); ++event) {
    if (place(row, event) != place(row - 1, event)) return true;
  }
  return false;
}

bool KeptEvents::differs_in_ages(Index row) const {
  const Dataset::List& events = list();
  const std::span<const std::uint32_t> ours = words(row);
  const std::span<const std::uint32_t> theirs = words(row - 1);
  for (const Index field : events.age_fields) {
    const std::uint32_t now = events.row_seconds[source_->rows[row]];
    const std::uint32_t before = events.row_seconds[source_->rows[row - 1]];
    for (Index at = field; at < std::ssize(ours); at += events.fields) {
      if (age_word(ours[at], now) != age_word(theirs[at], before)) return true;
    }
  }
  return false;
}

Index KeptEvents::length_in_training(Index data_row) const {
  const Index whole_length = list().length(data_row);
  if (search_ == nullptr || whole_length <= search_->spec.top) return whole_length;
  if (search_->embedder) return search_->spec.top;
  std::vector<std::uint32_t> row_features(source_->data.row_feature_count);
  row_features_->draw_row(data_row, row_features.data());
  std::vector<std::int32_t> matches;
  match_category(data_row, row_features.data(), matches);
  return std::ssize(matches);
}

void KeptEvents::match_category(Index data_row, const std::uint32_t* row_features,
                                std::vector<std::int32_t>& positions) const {
  const RetrievalSpec& spec = search_->spec;
  const std::size_t table = search_->fields[spec.field].table;
  const Index parts = network_.tables().tables[table].spec.parts;
  const std::uint32_t* rows = source_->maps[table].data();
  const std::uint32_t* wanted = rows + row_features[search_->first_target + spec.field] * parts;
  const Dataset::List& events = list();
  const Index first = std::ssize(positions);
  for (Index event = events.length(data_row) - 1; event >= 0 && std::ssize(positions) - first < spec.top; --event) {
    const std::uint32_t* own = rows + events.words(data_row)[event * events.fields + spec.field] * parts;
    if (*own == *wanted && std::equal(wanted, wanted + parts, own))
      positions.push_back(static_cast<std::int32_t>(event));
  }
  std::reverse(positions.begin() + first, positions.end());
}

}  // namespace din
