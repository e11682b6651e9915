#include "batch/plan.h"

#include <algorithm>

#include "batch/shared_histories.h"
#include "batch/windows.h"

namespace din {
namespace {

/// Turns a 0 and then each list's length into offsets.
void add_up(std::vector<std::int32_t>& offsets) {
  Index total = 0;
  for (std::int32_t& offset : offsets) offset = static_cast<std::int32_t>(total += offset);
  require_few_ids(total);
}

}  // namespace

BatchPlan::BatchPlan(const Network& network, const DeviceShare& device)
    : network_(network), drawn_by_(device.negatives), offsets_(network.list_count()) {
  for (const std::size_t index : device.lookups) {
    if (network.lookups()[index].is_bag()) device_bags_.push_back(&network.lookups()[index]);
  }
}

void BatchPlan::make(const BatchRows& source, ThreadPool& pool, const KeptEvents::Find& find) {
  source_ = &source;
  source.data.note_read(std::ssize(source.rows));
  row_features_.draw(source, pool);
  if (source.draws != nullptr && source.draws->items) draw_sample();
  while (histories_.size() < source.data.lists.size()) histories_.emplace_back(network_, std::ssize(histories_));
  for (KeptEvents& history : histories_) history.choose(source, row_features_, find);
  groups_.clear();
  if (source.draws == nullptr || source.draws->groups_rows) find_groups(network_, source, histories_, groups_);
  const bool draws_negatives = lay_out_histories();
  if (!device_bags_.empty()) count_ids_for_device(pool);
  const std::vector<const Lookup*> bags = make_room_for_bags();
  if (!draws_negatives && bags.empty()) return;

  pool.run_ranges(std::ssize(source.rows), 64, [&](Index begin, Index end, int) {
    for (Index row = begin; row < end; ++row) {
      if (draws_negatives) draw_negatives(row);
      for (const Lookup* lookup : bags) note_bag_lengths(*lookup, row);
    }
  });
  for (const Lookup* lookup : bags) add_up(offsets_[lookup->value.axis.number]);
}

void BatchPlan::draw_sample() {
  const ItemSampler& sampler = *source_->draws->items;
  const Dataset& items = sampler.catalogue().items;
  sampler.draw(source_->step_stream(), sample_);
  sample_features_.clear();
  for (const Index place : sample_.places)
    sample_features_.insert(sample_features_.end(), items.row_features_of(place), items.row_features_of(place + 1));
}

bool BatchPlan::lay_out_histories() {
  const TrainingDraws* draws = source_->draws;
  bool draws_negatives = false;
  negatives_.resize(histories_.size());
  for (std::size_t history = 0; history < histories_.size(); ++history) {
    if (network_.sequence() && network_.sequence()->history == static_cast<Index>(history)) {
      lay_out_sequence(network_.sequence()->history);
      continue;
    }
    std::vector<std::int32_t>& offsets = offsets_[history];
    offsets.resize(1);
    for (Index row = 0; row < std::ssize(source_->rows); ++row) {
      if (!follows(row)) offsets.push_back(static_cast<std::int32_t>(histories_[history].length(row)));
    }
    add_up(offsets);
    if (draws == nullptr || !draws->negatives[history] || drawn_by_ == DrawnBy::kDevice) continue;
    negatives_[history].resize(offsets.back() * draws->negatives[history]->fields());
    draws_negatives = true;
  }
  return draws_negatives;
}

bool BatchPlan::needs_state(Index row) const {
  const TrainingDraws* draws = source_->draws;
  if (draws == nullptr || !draws->click_weights) return source_->known_states.empty();
  for (Index own = row; own < std::ssize(source_->rows) && (own == row || follows(own)); ++own) {
    if (draws->click_weights->of(source_->data, source_->rows[own]) > 0) return true;
  }
  return false;
}

void BatchPlan::lay_out_sequence(Index history) {
  const bool shares_windows = source_->draws != nullptr && source_->draws->windows;
  WindowWalk walk(source_->data.lists[history]);
  std::vector<std::int32_t>& offsets = offsets_[history];
  offsets.assign(1, 0);
  last_events_.clear();
  Index start = 0;  // of the open window
  for (Index row = 0; row < std::ssize(source_->rows); ++row) {
    if (follows(row)) {
      last_events_.push_back(last_events_.back());
      continue;
    }
    Index events = shares_windows ? walk.join(source_->rows[row]) : 0;
    Index end = offsets.back();
    if (events == 0) {
      events = needs_state(row) ? histories_[history].length(row) : 0;
      start = std::exchange(end, end + events);
      require_few_ids(end);
    }
    offsets.push_back(static_cast<std::int32_t>(end));
    last_events_.push_back(events > 0 ? static_cast<std::int32_t>(start + events - 1) : -1);
  }
}

std::vector<const Lookup*> BatchPlan::make_room_for_bags() {
  std::vector<const Lookup*> bags;
  for (const Lookup& lookup : network_.lookups()) {
    if (!lookup.is_bag() || std::ranges::count(device_bags_, &lookup) > 0) continue;
    const Axis owners = lookup.origin.axis;
    Index count = owners.kind == Axis::kFixed ? owners.number : std::ssize(source_->rows);
    if (owners.kind == Axis::kPositions) count = offsets_[owners.number].back();
    offsets_[lookup.value.axis.number].assign(count + 1, 0);
    if (holds(lookup.origin)) bags.push_back(&lookup);
  }
  return bags;
}

void BatchPlan::count_ids_for_device(ThreadPool& pool) {
  if (!bag_sizes_) bag_sizes_.emplace(device_bags_, source_->data, pool);
  const RowIndices rows = source_->rows;
  for (std::size_t bag = 0; bag < device_bags_.size(); ++bag) {
    const Origin& origin = device_bags_[bag]->origin;
    std::vector<std::int32_t>& offsets = offsets_[device_bags_[bag]->value.axis.number];
    offsets.assign(rows.size() + 1, 0);
    for (Index row = 0; row < std::ssize(rows); ++row) {
      if (!origin.axis.shared || words(origin, row).count > 0)
        offsets[row + 1] = static_cast<std::int32_t>(bag_sizes_->of_row(rows[row])[bag]);
    }
    add_up(offsets);
  }
}

void BatchPlan::note_bag_lengths(const Lookup& lookup, Index row) {
  const Dataset::List& bags = source_->data.bags[lookup.columns[0].table];
  const Words run = words(lookup.origin, row);
  std::int32_t* lengths = offsets_[lookup.value.axis.number].data() + run.first + 1;
  for (Index at = 0; at < run.count; ++at)
    lengths[at] = static_cast<std::int32_t>(bags.length(run.data[at * run.stride]));
}

void BatchPlan::draw_negatives(Index row) {
  const Dataset& data = source_->data;
  for (Index history = 0; history < std::ssize(data.lists); ++history) {
    const std::optional<NegativeSampler>& sampler = source_->draws->negatives[history];
    if (!sampler) continue;
    const Words events = words({Axis::positions(history, Axis::groups())}, row);
    sampler->draw(NegativeSampler::stream_of(source_->epoch, source_->rows[row]), events.data, events.stride,
                  events.count, negatives_[history].data() + events.first * sampler->fields());
  }
}

BatchPlan::Words BatchPlan::words(const Origin& origin, Index row) const {
  const Dataset& data = source_->data;
  if (origin.axis == Axis::rows()) return {row_features_of(row) + origin.first_column, 0, 1, row};
  if (origin.source == Origin::kItemSample) {
    const auto [begin, end] = share_of_sample(row);
    if (begin == end) return {nullptr, 0, 0, begin};
    return {&sample_features_[begin * data.row_feature_count + origin.first_column], data.row_feature_count,
            end - begin, begin};
  }
  const Index history = origin.axis.number;
  const Index group = groups_.empty() ? row : groups_[row];
  const Index first = offsets_[history][group];
  const Index count = follows(row) ? 0 : offsets_[history][group + 1] - first;
  if (count == 0) return {nullptr, 0, 0, first};
  if (!origin.is_sampled())
    return {histories_[history].words(row).data() + origin.first_column, data.lists[history].fields, count, first};
  const Index fields = source_->draws->negatives[history]->fields();
  return {&negatives_[history][first * fields + origin.first_column], fields, count, first};
}

}  // namespace din
