#include "data/negatives.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "core/log.h"

namespace din {

std::size_t item_field(const HistorySpec& history, const Vocabularies& vocabularies) {
  const auto smaller = [&](const IdColumn& a, const IdColumn& b) {
    return vocabularies[a.table].size() < vocabularies[b.table].size();
  };
  return std::max_element(history.events.begin(), history.events.end(), smaller) - history.events.begin();
}

NegativeSampler::NegativeSampler(const Schema& schema, std::size_t history, const Dataset& rows,
                                 const Vocabularies& vocabularies, double exponent, std::uint64_t seed)
    : random_(seed, "negatives." + schema.histories[history].name),
      fields_(std::ssize(schema.histories[history].events)),
      item_field_(item_field(schema.histories[history], vocabularies)) {
  const HistorySpec& spec = schema.histories[history];
  const Index table_rows = vocabularies[spec.events[item_field_].table].size() + 1;
  items_.resize(table_rows * fields_);
  std::vector<Index> clicks(table_rows);
  const auto note = [&](const std::uint32_t* ids, bool is_target) {
    Index& count = clicks[ids[item_field_]];
    if (count == 0) std::copy_n(ids, fields_, &items_[ids[item_field_] * fields_]);
    if (count == 0 || is_target) ++count;
  };
  for (Index row = 0; row < rows.rows(); ++row) {
    if (rows.labels[row] > 0) note(&rows.singles[row * rows.single_count + schema.first_target(history)], true);
  }
  const Dataset::List& list = rows.lists[history];
  for (Index event = 0; event < list.offsets.back(); ++event) note(&list.ids[event * list.fields], false);
  clicks[0] = 0;  // an unknown id is no item
  if (table_rows - std::count(clicks.begin(), clicks.end(), 0) < 2) {
    throw InputError(
        fmt::format("history {} has fewer than two different items in {}, so no negative can be drawn.\n"
                    "  Check that column, or set model.auxiliary_weight to 0.",
                    quote(spec.name), spec.events[item_field_].name));
  }

  const auto most = static_cast<double>(*std::max_element(clicks.begin(), clicks.end()));
  bounds_.push_back(0);
  for (const Index count : clicks) {
    const double weight = count > 0 ? std::ceil(0x1p31 * std::pow(static_cast<double>(count) / most, exponent)) : 0;
    bounds_.push_back(bounds_.back() + static_cast<Index>(weight));
  }
  guide_step_ = ceil_div(bounds_.back(), table_rows);
  std::uint32_t owner = 0;
  for (Index number = 0; number < bounds_.back(); number += guide_step_) {
    while (bounds_[owner + 1] <= number) ++owner;
    guide_.push_back(owner);
  }
}

const std::uint32_t* NegativeSampler::draw(Random& random, const std::uint32_t* event) const {
  const std::uint32_t clicked = event[item_field_];
  const Index excluded = bounds_[clicked + 1] - bounds_[clicked];
  Index number = random.below(bounds_.back() - excluded);
  if (number >= bounds_[clicked]) number += excluded;
  Index item = guide_[number / guide_step_];
  while (bounds_[item + 1] <= number) ++item;
  return &items_[item * fields_];
}

}  // namespace din
