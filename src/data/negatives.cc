#include "data/negatives.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "core/log.h"

namespace din {
namespace {

/// An unknown id is no item.
Lottery lottery_of_items(std::vector<Index> clicks, double exponent, const InputColumn& column,
                         std::string_view way_out) {
  clicks[0] = 0;
  if (std::ssize(clicks) - std::count(clicks.begin(), clicks.end(), 0) >= 2) return {clicks, exponent};
  throw InputError(fmt::format(
      "there are fewer than two different items in {}, so no negative can be drawn.\n  Check that column, or {}.",
      column.name, way_out));
}

}  // namespace

Lottery::Lottery(const std::vector<Index>& counts, double exponent) : bounds_{0} {
  const auto most = static_cast<double>(*std::max_element(counts.begin(), counts.end()));
  for (const Index count : counts) {
    const double weight = count > 0 ? std::ceil(0x1p31 * std::pow(static_cast<double>(count) / most, exponent)) : 0;
    bounds_.push_back(bounds_.back() + static_cast<Index>(weight));
  }
  guide_step_ = ceil_div(bounds_.back(), std::ssize(counts));
  std::uint32_t owner = 0;
  for (Index ticket = 0; ticket < bounds_.back(); ticket += guide_step_) {
    while (bounds_[owner + 1] <= ticket) ++owner;
    guide_.push_back(owner);
  }
}

Index Lottery::draw(Random& random, Index excluded) const {
  const Index share = bounds_[excluded + 1] - bounds_[excluded];
  Index ticket = random.below(bounds_.back() - share);
  if (ticket >= bounds_[excluded]) ticket += share;
  Index owner = guide_[ticket / guide_step_];
  while (bounds_[owner + 1] <= ticket) ++owner;
  return owner;
}

NegativeSampler::NegativeSampler(const Schema& schema, std::size_t history, const Dataset& rows,
                                 const std::vector<Index>& id_counts, double exponent, std::uint64_t seed)
    : random_(seed, "negatives." + schema.histories[history].name),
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
    if (rows.labels[row] > 0) note(rows.singles_of(row) + first_target, true);
  });
  const Dataset::List& list = rows.lists[history];
  rows.for_rows([&](Index row) {
    for (Index event = 0; event < list.length(row); ++event) note(list.words(row) + event * list.fields, false);
  });
  lottery_ = lottery_of_items(std::move(clicks), exponent, column, "set model.auxiliary_weight to 0");
}

FreshTargets::FreshTargets(const Schema& schema, const Dataset& rows, const std::vector<Index>& id_counts,
                           std::uint64_t seed)
    : rows_(rows), random_(seed, "targets"), item_column_(item_column(schema.singles(), id_counts)) {
  const InputColumns singles = schema.singles();
  const InputColumn& item = singles[item_column_];
  for (Index column = 0; column < std::ssize(singles); ++column) {
    if (singles[column].of_item) columns_.push_back(column);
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
    if (rows.labels[row] == 0) return;
    const std::uint32_t* words = rows.singles_of(row);
    const std::uint32_t code = words[item_column_];
    if (!rows.groups.empty()) clicked_.push_back(rows.groups[row] + code);
    if (clicks[code]++ > 0) return;
    for (std::size_t at = 0; at < columns_.size(); ++at) items_[code * columns_.size() + at] = words[columns_[at]];
  });
  std::sort(clicked_.begin(), clicked_.end());
  lottery_ = lottery_of_items(std::move(clicks), 1, item, "leave train.fresh_negatives out");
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

void FreshTargets::replace(Index epoch, Index row, std::uint32_t* singles) const {
  constexpr int kMostDraws = 100;
  if (rows_.labels[row] > 0) return;
  Random random = random_.stream(epoch << 32 | row);
  for (int draw = 0; draw < kMostDraws; ++draw) {
    const Index item = lottery_.draw(random, 0);
    if (was_clicked(row, item)) continue;
    for (std::size_t at = 0; at < columns_.size(); ++at) singles[columns_[at]] = items_[item * columns_.size() + at];
    return;
  }
}

}  // namespace din
