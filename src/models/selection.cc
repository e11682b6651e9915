#include "models/selection.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "core/errors.h"
#include "core/log.h"

namespace din {
namespace {

/// Rounds up to a multiple of `unit`, and to one of `steps` values between two powers of two.
Index bucket(Index count, Index unit, Index steps) {
  const auto octave = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(count)));
  return round_up(std::max<Index>(count, 1), std::max(unit, octave / steps));
}

void add_history(const Network& network, Index positions, Index longest, Extents& extents) {
  extents.positions.push_back(bucket(positions, Extents::kPositionUnit, 8));
  if (network.graph().asks_for_longest_lists()) extents.longest.push_back(bucket(longest, 2, 2));
}

void add_bags(Index ids, Extents& extents) { extents.positions.push_back(bucket(ids, Extents::kPositionUnit, 4)); }

/// `offsets` holds 0 and then each list's length.
void add_up(std::vector<std::int32_t>& offsets) {
  Index total = 0;
  for (std::int32_t& offset : offsets) offset = static_cast<std::int32_t>(total += offset);
  require_few_ids(total);
}

/// Whether a row has those of the row before. `events_of(history, row)` gives their words.
template <class EventsOf>
bool same_histories(const Network& network, const Dataset& data, Index row, const EventsOf& events_of) {
  for (Index history = 0; history < std::ssize(data.lists); ++history) {
    const std::span ours = events_of(history, row);
    const std::span theirs = events_of(history, row - 1);
    if (ours.size() != theirs.size()) return false;
    for (Index at = 0; ours.data() != theirs.data() && at < std::ssize(ours); ++at) {
      if (ours[at] == theirs[at]) continue;
      // Equal bags have different numbers.
      const Lookup* bag = network.bag_of(history, at % data.lists[history].fields);
      if (bag == nullptr) return false;
      const Dataset::List& bags = data.bags[bag->columns[0].table];
      if (!std::equal(bags.words(ours[at]), bags.words(ours[at] + 1), bags.words(theirs[at]),
                      bags.words(theirs[at] + 1)))
        return false;
    }
  }
  return true;
}

}  // namespace

void require_few_ids(Index total) {
  if (total < std::numeric_limits<std::int32_t>::max()) return;
  throw InputError(fmt::format("a batch's lists hold {} ids, and the limit is 2^31.\n  Lower the batch size.", total));
}

const std::uint32_t* Selection::singles_of(Index row) const {
  const std::span<const std::uint32_t> given = singles_.empty() ? source_->singles : singles_;
  return given.empty() ? source_->data.singles_of(source_->rows[row]) : &given[row * source_->single_count()];
}

std::span<const std::uint32_t> Selection::events_of(Index history, Index row) const {
  const Dataset::List& list = source_->data.lists[history];
  const Kept& kept = kept_[history];
  if (kept.offsets.empty()) return {list.words(source_->rows[row]), list.words(source_->rows[row] + Index{1})};
  return {kept.words.data() + kept.offsets[row] * list.fields, kept.words.data() + kept.offsets[row + 1] * list.fields};
}

std::optional<std::span<const std::int32_t>> Selection::kept_positions(Index history, Index row) const {
  const Kept& kept = kept_[history];
  if (kept.offsets.empty()) return {};
  return std::span(kept.positions).subspan(kept.offsets[row], kept.offsets[row + 1] - kept.offsets[row]);
}

void Selection::match_category(Index history, Index data_row, const std::uint32_t* singles,
                               std::vector<std::int32_t>& positions) const {
  const Network::Search& search = *network_.search(history);
  const Dataset::List& list = source_->data.lists[history];
  const std::size_t table = search.fields[search.spec.field].table;
  const Index parts = network_.tables().tables[table].spec.parts;
  const std::uint32_t* rows = source_->maps[table].data();
  const std::uint32_t* wanted = rows + singles[search.first_target + search.spec.field] * parts;
  const Index first = std::ssize(positions);
  for (Index event = list.length(data_row) - 1; event >= 0 && std::ssize(positions) - first < search.spec.top;
       --event) {
    const std::uint32_t* own = rows + list.words(data_row)[event * list.fields + search.spec.field] * parts;
    if (*own == *wanted && std::equal(wanted, wanted + parts, own))
      positions.push_back(static_cast<std::int32_t>(event));
  }
  std::reverse(positions.begin() + first, positions.end());
}

Index Selection::kept_length(Index history, Index data_row) const {
  const Dataset& data = source_->data;
  const Network::Search* search = network_.search(history);
  const Index length = data.lists[history].length(data_row);
  if (search == nullptr || length <= search->spec.top) return length;
  if (search->embedder) return search->spec.top;
  std::vector<std::uint32_t> singles(data.single_count);
  draw_singles(data_row, singles.data());
  std::vector<std::int32_t> positions;
  match_category(history, data_row, singles.data(), positions);
  return std::ssize(positions);
}

void Selection::search(Index history, const FindEvents& find) {
  const Network::Search* search = network_.search(history);
  Kept& kept = kept_[history];
  kept.offsets.clear();
  if (search == nullptr || (search->embedder && !find)) return;
  if (search->embedder) find(history, found_);
  const Dataset::List& list = source_->data.lists[history];
  const std::int32_t* found = found_.data();
  kept.offsets.push_back(0);
  kept.positions.clear();
  kept.words.clear();
  for (Index row = 0; row < std::ssize(source_->rows); ++row) {
    const Index data_row = source_->rows[row];
    if (list.length(data_row) <= search->spec.top) {
      for (std::int32_t event = 0; event < list.length(data_row); ++event) kept.positions.push_back(event);
    } else if (search->embedder) {
      kept.positions.insert(kept.positions.end(), found, found + search->spec.top);
      found += search->spec.top;
    } else {
      match_category(history, data_row, singles_of(row), kept.positions);
    }
    for (const Index event : std::span(kept.positions).subspan(kept.offsets.back()))
      std::copy_n(list.words(data_row) + event * list.fields, list.fields, std::back_inserter(kept.words));
    kept.offsets.push_back(std::ssize(kept.positions));
  }
}

bool Selection::repeats_histories(Index row) const {
  return same_histories(network_, source_->data, row,
                        [&](Index history, Index own) { return events_of(history, own); });
}

std::vector<std::uint32_t> find_group_starts(const Network& network, const Dataset& data) {
  const auto events_of = [&](Index history, Index row) {
    return std::span(data.lists[history].words(row), data.lists[history].words(row + 1));
  };
  std::vector<std::uint32_t> starts;
  data.for_rows([&](Index row) {
    if (row == 0 || !same_histories(network, data, row, events_of)) starts.push_back(row);
  });
  starts.push_back(data.rows());
  return starts;
}

void Selection::find_groups() {
  const RowIndices rows = source_->rows;
  groups_.assign(rows.size(), 0);
  Index events = 0;
  Index repeated = 0;
  for (Index row = 0; row < std::ssize(rows); ++row) {
    if (row > 0) groups_[row] = groups_[row - 1] + (repeats_histories(row) ? 0 : 1);
    for (Index history = 0; history < std::ssize(kept_); ++history) {
      events += length_of(history, row);
      if (follows(row)) repeated += length_of(history, row);
    }
  }
  require_few_ids(events);
  // With few repeats, storing the shared terms would cost more than it saves.
  if (source_->draws == nullptr ? 3 * repeated <= events : repeated == 0) groups_.clear();
}

void Selection::select(const BatchRows& source, ThreadPool& pool, const FindEvents& find) {
  source_ = &source;
  const Dataset& data = source.data;
  const Index count = std::ssize(source.rows);
  data.note_read(count);
  draw_targets(pool);
  kept_.resize(data.lists.size());
  for (Index history = 0; history < std::ssize(kept_); ++history) search(history, find);
  bool draws = false;
  negatives_.resize(data.lists.size());
  groups_.clear();
  if (source.draws == nullptr || source.draws->groups_rows) find_groups();
  for (Index list = 0; list < std::ssize(data.lists); ++list) {
    offsets_[list].resize(1);
    for (Index row = 0; row < count; ++row) {
      if (!follows(row)) offsets_[list].push_back(static_cast<std::int32_t>(length_of(list, row)));
    }
    add_up(offsets_[list]);
    if (source.draws == nullptr || !source.draws->negatives[list] || drawn_by_ == DrawnBy::kDevice) continue;
    negatives_[list].resize(offsets_[list].back() * source.draws->negatives[list]->fields());
    draws = true;
  }
  std::vector<const Lookup*> bags;
  for (const Lookup& lookup : network_.lookups()) {
    if (!lookup.is_bag()) continue;
    const Axis owners = lookup.origin.axis;
    offsets_[lookup.value.axis.number].assign((owners == Axis::rows() ? count : offsets_[owners.number].back()) + 1, 0);
    if (holds(lookup.origin)) bags.push_back(&lookup);
  }
  if (!draws && bags.empty()) return;

  pool.run_ranges(count, 64, [&](Index begin, Index end, int) {
    for (Index row = begin; row < end; ++row) {
      if (draws) draw_negatives(row);
      for (const Lookup* lookup : bags) {
        const Words run = words(lookup->origin, row);
        std::int32_t* lengths = offsets_[lookup->value.axis.number].data() + run.first + 1;
        for (Index at = 0; at < run.count; ++at)
          lengths[at] =
              static_cast<std::int32_t>(data.bags[lookup->columns[0].table].length(run.data[at * run.stride]));
      }
    }
  });
  for (const Lookup* lookup : bags) add_up(offsets_[lookup->value.axis.number]);
}

void Selection::draw_singles(Index data_row, std::uint32_t* singles) const {
  std::copy_n(source_->data.singles_of(data_row), source_->data.single_count, singles);
  if (source_->draws->targets) source_->draws->targets->replace(source_->epoch, data_row, singles);
}

void Selection::draw_targets(ThreadPool& pool) {
  const Dataset& data = source_->data;
  if (source_->draws == nullptr || !source_->draws->targets) return singles_.clear();
  singles_.resize(source_->rows.size() * data.single_count);
  pool.run_ranges(std::ssize(source_->rows), 64, [&](Index begin, Index end, int) {
    for (Index row = begin; row < end; ++row) {
      draw_singles(source_->rows[row], &singles_[row * data.single_count]);
    }
  });
}

void Selection::draw_negatives(Index row) {
  const Dataset& data = source_->data;
  for (Index history = 0; history < std::ssize(data.lists); ++history) {
    const std::optional<NegativeSampler>& sampler = source_->draws->negatives[history];
    if (!sampler) continue;
    const Words events = words({Axis::positions(history, Axis::groups())}, row);
    sampler->draw(NegativeSampler::stream_of(source_->epoch, source_->rows[row]), events.data, events.stride,
                  events.count, negatives_[history].data() + events.first * sampler->fields());
  }
}

Selection::Words Selection::words(const Origin& origin, Index row) const {
  const Dataset& data = source_->data;
  if (origin.axis == Axis::rows()) return {singles_of(row) + origin.first_column, 0, 1, row};
  const Index history = origin.axis.number;
  const Index group = groups_.empty() ? row : groups_[row];
  const Index first = offsets_[history][group];
  const Index count = follows(row) ? 0 : offsets_[history][group + 1] - first;
  if (count == 0) return {nullptr, 0, 0, first};
  if (!origin.is_sampled())
    return {events_of(history, row).data() + origin.first_column, data.lists[history].fields, count, first};
  const Index fields = source_->draws->negatives[history]->fields();
  return {&negatives_[history][first * fields + origin.first_column], fields, count, first};
}

Extents Selection::extents() const {
  Extents extents{std::ssize(source_->rows), {}, {}, source_->team_rows, source_->stands_in};
  for (const std::vector<std::int32_t>& offsets : offsets_) {
    if (extents.positions.size() >= source_->data.lists.size()) {
      add_bags(offsets.back(), extents);
      continue;
    }
    Index longest = 0;
    for (std::size_t group = 1; group < offsets.size(); ++group)
      longest = std::max<Index>(longest, offsets[group] - offsets[group - 1]);
    add_history(network_, offsets.back(), longest, extents);
    Index spread = 0;
    for (const std::int32_t group : groups_) spread += offsets[group + 1] - offsets[group];
    if (!groups_.empty()) extents.spread_positions.push_back(bucket(spread, Extents::kPositionUnit, 8));
  }
  if (!groups_.empty()) extents.groups = bucket(groups_.back() + 1, 1, 2);
  return extents;
}

Extents largest_extents(const Network& network, const Dataset& data, RowIndices order, Index batch_size) {
  Extents extents{std::min(batch_size, std::ssize(order)), {}, {}};
  for (const Dataset::List& list : data.lists) {
    const Network::Search* search = network.search(&list - data.lists.data());
    Index most = 0;
    Index longest = 0;
    for (Index first = 0; first < std::ssize(order); first += batch_size) {
      Index positions = 0;
      for (const std::uint32_t row : batch_of(order, first, batch_size)) {
        const Index length = search != nullptr ? std::min(list.length(row), search->spec.top) : list.length(row);
        positions += length;
        longest = std::max(longest, length);
      }
      most = std::max(most, positions);
      data.note_read(batch_size);
    }
    add_history(network, most, longest, extents);
  }
  for (const Lookup& lookup : network.lookups()) {
    if (!lookup.is_bag()) continue;
    const Dataset::List& bags = data.bags[lookup.columns[0].table];
    const double usual = static_cast<double>(bags.ids.size()) / static_cast<double>(bags.offsets.size());
    add_bags(static_cast<Index>(1.1 * usual * static_cast<double>(extents.along(lookup.origin.axis))), extents);
  }
  return extents;
}

}  // namespace din
