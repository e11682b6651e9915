#include "data/rows/negatives.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/errors.h"
#include "core/log.h"

namespace din {
namespace {

/// An unknown id is no item.
WeightedSampler sampler_of_items(std::vector<Index> clicks, double exponent, const InputColumn& column,
                                 std::string_view way_out) {
  clicks[0] = 0;
  if (std::ssize(clicks) - std::count(clicks.begin(), clicks.end(), 0) >= 2) return {clicks, exponent};
  throw InputError(fmt::format(
      "there are fewer than two different items in {}, so no negative can be drawn.\n  Check that column, or {}.",
      column.name, way_out));
}

std::uint64_t two_words(Random& random) {
  const std::uint64_t upper = random.bits();
  return upper << 32 | random.bits();
}

}  // namespace

WeightedSampler::WeightedSampler(const std::vector<Index>& counts, double exponent) : bounds_{0} {
  const auto most = static_cast<double>(*std::max_element(counts.begin(), counts.end()));
  for (const Index count : counts) {
    const double weight = count > 0 ? std::ceil(0x1p31 * std::pow(static_cast<double>(count) / most, exponent)) : 0;
    bounds_.push_back(bounds_.back() + static_cast<Index>(weight));
  }
  // A step that is a power of two spares each draw a division. The guide has at most two entries for each number.
  const auto mean_share = static_cast<std::uint64_t>(ceil_div(bounds_.back(), std::ssize(counts)));
  guide_shift_ = static_cast<int>(std::bit_width(mean_share)) - 1;
  guide_.reserve(cumulative().guide_size());
  std::uint32_t owner = 0;
  for (Index point = 0; point < bounds_.back(); point += Index{1} << guide_shift_) {
    while (bounds_[owner + 1] <= point) ++owner;
    guide_.push_back(owner);
  }
}

Index WeightedSampler::draw(Random& random, Index excluded) const {
  const CumulativeWeights all = cumulative();
  return all.owner(all.pick(two_words(random), excluded));
}

// A draw reads three places in large tables, each of which depends on the one before. So each loop asks for what the
// next will read.
void WeightedSampler::draw_each(Random& random, std::span<std::uint32_t> numbers) const {
  const CumulativeWeights all = cumulative();
  std::array<std::uint64_t, kMostAtOnce> bits;
  std::array<Index, kMostAtOnce> picked;
  for (std::size_t at = 0; at < numbers.size(); ++at) {
    __builtin_prefetch(all.bounds + numbers[at]);
    bits[at] = two_words(random);
  }
  for (std::size_t at = 0; at < numbers.size(); ++at) {
    picked[at] = all.pick(bits[at], numbers[at]);
    __builtin_prefetch(all.guide_for(picked[at]));
  }
  for (std::size_t at = 0; at < numbers.size(); ++at) __builtin_prefetch(all.bounds + *all.guide_for(picked[at]) + 1);
  for (std::size_t at = 0; at < numbers.size(); ++at) numbers[at] = all.owner(picked[at]);
}

NegativeSampler::NegativeSampler(const Schema& schema, std::size_t history, const Dataset& rows,
                                 const std::vector<Index>& id_counts, double exponent, std::uint64_t seed)
    : seed_(seed),
      purpose_("negatives." + schema.histories[history].name),
      fields_(std::ssize(schema.histories[history].events)),
      item_field_(item_column(schema.histories[history].events, id_counts)) {
  const InputColumn& column = schema.histories[history].events[item_field_];
  std::vector<Index> clicks(id_counts[column.table] + 1);
  items_.resize(clicks.size() * fields_);
  const auto note = [&](const std::uint32_t* words, bool is_target) {
    Index& count = clicks[words[item_field_]];
    if (count == 0) std::copy_n(words, fields_, &items_[words[item_field_] * fields_]);
    if (count == 0 || is_target) ++count;
  };
  const Index first_target = schema.first_target(history);
  rows.for_rows([&](Index row) {
    if (rows.is_click(row)) note(rows.row_features_of(row) + first_target, true);
  });
  const Dataset::List& list = rows.lists[history];
  rows.for_rows([&](Index row) {
    for (Index event = 0; event < list.length(row); ++event) note(list.words(row) + event * list.fields, false);
  });
  by_popularity_ = sampler_of_items(std::move(clicks), exponent, column, "set model.auxiliary_weight to 0");
}

void NegativeSampler::draw(Index stream, const std::uint32_t* events, Index stride, Index count,
                           std::uint32_t* negatives) const {
  Random random = random_.stream(stream);
  std::array<std::uint32_t, WeightedSampler::kMostAtOnce> room;
  for (Index first = 0; first < count; first += WeightedSampler::kMostAtOnce) {
    const std::span codes(room.data(), std::min(WeightedSampler::kMostAtOnce, count - first));
    for (Index at = 0; at < std::ssize(codes); ++at) codes[at] = events[(first + at) * stride + item_field_];
    by_popularity_.draw_each(random, codes);
    for (Index field = 0; field < fields_; ++field) {
      for (Index at = 0; at < std::ssize(codes); ++at)
        negatives[(first + at) * fields_ + field] = items_[codes[at] * fields_ + field];
    }
  }
}

FreshTargets::FreshTargets(const Schema& schema, const Dataset& rows, const std::vector<Index>& id_counts,
                           std::uint64_t seed)
    : rows_(rows), random_(seed, "targets"), item_column_(item_column(schema.row_features(), id_counts)) {
  const InputColumns row_features = schema.row_features();
  const InputColumn& item = row_features[item_column_];
  for (Index column = 0; column < std::ssize(row_features); ++column) {
    if (row_features[column].of_item) columns_.push_back(column);
  }
  for (std::size_t history = 0; history < schema.histories.size(); ++history) {
    const InputColumns& events = schema.histories[history].events;
    for (Index field = 0; field < std::ssize(events); ++field) {
      if (events[field].kind == InputColumn::kId && events[field].table == item.table)
        item_fields_.emplace_back(history, field);
    }
  }
  std::vector<Index> clicks(id_counts[item.table] + 1);
  items_.resize(clicks.size() * columns_.size());
  rows.for_rows([&](Index row) {
    if (!rows.is_click(row)) return;
    const std::uint32_t* words = rows.row_features_of(row);
    const std::uint32_t code = words[item_column_];
    if (!rows.groups.empty()) clicked_.push_back(rows.groups[row] + code);
    if (clicks[code]++ > 0) return;
    for (std::size_t at = 0; at < columns_.size(); ++at) items_[code * columns_.size() + at] = words[columns_[at]];
  });
  std::sort(clicked_.begin(), clicked_.end());
  by_popularity_ = sampler_of_items(std::move(clicks), 1, item, "leave train.fresh_negatives out");
}

bool FreshTargets::was_clicked(Index row, std::uint32_t item) const {
  for (const auto& [history, field] : item_fields_) {
    const Dataset::List& list = rows_.lists[history];
    for (Index event = 0; event < list.length(row); ++event) {
      if (list.words(row)[event * list.fields + field] == item) return true;
    }
  }
  return !clicked_.empty() && std::binary_search(clicked_.begin(), clicked_.end(), rows_.groups[row] + item);
}

void FreshTargets::replace(Index epoch, Index row, std::uint32_t* row_features) const {
  constexpr int kMostDraws = 100;
  for (Index task = 0; task < rows_.task_count; ++task) {
    if (rows_.label(row, task) > 0) return;  // That outcome belongs to the row's own item.
  }
  Random random = random_.stream(epoch << 32 | row);
  for (int draw = 0; draw < kMostDraws; ++draw) {
    const Index item = by_popularity_.draw(random, 0);
    if (was_clicked(row, item)) continue;
    for (std::size_t at = 0; at < columns_.size(); ++at)
      row_features[columns_[at]] = items_[item * columns_.size() + at];
    return;
  }
}

}  // namespace din
