#include "batch/layout.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/chance.h"
#include "core/errors.h"
#include "core/log.h"
#include "tables/negative_keys.h"

namespace din {
namespace {

template <class T>
T* at(std::byte* batch, std::size_t place) {
  return reinterpret_cast<T*>(batch + place);
}

/// For each list, what has one: the groups, the rows, or a history's positions.
std::vector<Axis> owners_of_lists(const Network& network) {
  std::vector<Axis> owners(network.list_count(), Axis::groups());
  for (const Lookup& lookup : network.lookups()) {
    if (lookup.is_bag()) owners[lookup.value.axis.number] = lookup.origin.axis;
  }
  return owners;
}

void write_shares(const Network& network, const BatchPlan& plan, LossShare* shares) {
  const BatchRows& source = plan.source();
  const bool is_part = !source.whole.empty();
  const auto rows = static_cast<double>((is_part ? source.whole : source.rows).size());
  const auto add = [&](double share, float weight) {
    *shares++ = source.stands_in ? LossShare{0, 0} : LossShare{static_cast<float>(share * weight), share * rows};
  };
  for (std::size_t history = 0; history < network.outputs().auxiliary_losses.size(); ++history) {
    const auto pairs_in = [&](RowIndices some) {
      double pairs = 0;
      for (const Index row : some)
        pairs += static_cast<double>(
            std::max<Index>(plan.events(static_cast<Index>(history)).length_in_training(row) - 1, 0));
      return pairs;
    };
    add(is_part ? pairs_in(source.rows) / std::max(pairs_in(source.whole), 1.0) : 1, network.auxiliary_weight());
  }
  add(static_cast<double>(source.rows.size()) / rows, 1);
}

void write_sharing(const BatchLayout& layout, const BatchPlan& plan, std::byte* batch) {
  const std::vector<std::int32_t>& groups = plan.groups();
  std::copy(groups.begin(), groups.end(), at<std::int32_t>(batch, layout.groups));
  for (Index history = 0; history < std::ssize(layout.spread); ++history) {
    const std::vector<std::int32_t>& stored = plan.offsets(history);
    auto* offset = at<std::int32_t>(batch, layout.spread[history].offsets);
    auto* sources = at<std::int32_t>(batch, layout.spread[history].sources);
    *offset = 0;
    for (const std::int32_t group : groups) {
      offset[1] = offset[0] + stored[group + 1] - stored[group];
      std::iota(sources + offset[0], sources + offset[1], stored[group]);
      ++offset;
    }
  }
}

/// Writes what the device needs to draw the negatives of the rows from `begin` up to `end`.
void write_draws(const BatchLayout& layout, const BatchPlan& plan, Index begin, Index end, std::byte* batch) {
  const BatchRows& source = plan.source();
  for (const auto& [history, places] : layout.negatives) {
    const Origin items{Axis::positions(history, Axis::groups()), source.draws->negatives[history]->item_field()};
    for (Index row = begin; row < end; ++row) {
      const BatchPlan::Words codes = plan.words(items, row);
      at<RowDraws>(batch, places.draws)[row] = {
          static_cast<std::uint64_t>(NegativeSampler::stream_of(source.epoch, source.rows[row])),
          static_cast<std::int32_t>(codes.first), static_cast<std::int32_t>(codes.count)};
      std::uint32_t* clicked = at<std::uint32_t>(batch, places.clicked) + codes.first;
      for (Index event = 0; event < codes.count; ++event) clicked[event] = codes.data[event * codes.stride];
    }
  }
}

/// Turns the codes that a look-up reads into keys.
struct KeyWriter {
  const Lookup& lookup;
  const BatchPlan& plan;
  const std::uint32_t* seeds;  // by row of the batch; null without dropout
  std::uint32_t* keys;

  void write_row(Index row) const {
    const BatchPlan::Words words = plan.words(lookup.origin, row);
    if (!lookup.is_bag()) return write(row, words);
    const Dataset::List& bags = plan.source().data.bags[lookup.columns[0].table];
    const std::int32_t* offsets = plan.offsets(lookup.value.axis.number).data() + words.first;
    for (Index owner = 0; owner < words.count; ++owner)
      write(row,
            {bags.words(words.data[owner * words.stride]), 1, offsets[owner + 1] - offsets[owner], offsets[owner]});
  }

  void write(Index row, const BatchPlan::Words& words) const {
    if (words.count == 0) return;
    const std::uint32_t* codes = words.data;
    std::uint32_t* target = keys + words.first * lookup.keys;
    for (const Lookup::Column& column : lookup.columns) {
      // A dropped id is unknown throughout its row, as an unseen one would be.
      const std::uint32_t threshold = seeds != nullptr ? column.drop_threshold : 0;
      const std::uint32_t seed = threshold > 0 ? draw_bits(seeds[row], ~column.table) : 0;
      for (Index part = 0; part < column.parts; ++part, ++target) {
        const std::uint32_t* rows = plan.source().maps[column.table].data() + part;
        for (Index item = 0; item < words.count; ++item) {
          std::uint32_t code = codes[item * words.stride];
          if (threshold > 0 && draw_bits(seed, code) < threshold) code = 0;
          target[item * lookup.keys] = column.first_key + rows[code * column.parts];
        }
      }
      ++codes;
    }
  }
};

}  // namespace

BatchLayout::BatchLayout(const Network& network, Mode batch_mode, Extents batch_extents, DrawnBy drawn_by)
    : mode(batch_mode),
      extents(std::move(batch_extents)),
      banks(network.tables().banks.size()),
      bytes(footprint(sizeof(BatchHeader))) {
  const auto take_words = [&](Index count) { return std::exchange(bytes, bytes + footprint(float_bytes(count))); };
  shares = take_words((std::ssize(network.outputs().auxiliary_losses) + 1) * static_cast<Index>(sizeof(LossShare) / 4));
  labels = take_words(extents.rows);
  if (network.weights()) weights = take_words(extents.rows);
  seeds = take_words(extents.rows);
  for (const Axis owners : owners_of_lists(network)) offsets.push_back(take_words(extents.along(owners) + 1));
  if (extents.groups > 0) groups = take_words(extents.rows);
  for (const Index positions : extents.spread_positions)
    spread.push_back({take_words(extents.rows + 1), take_words(positions)});
  for (const NumberInput& number : network.numbers())
    numbers.push_back(take_words(extents.along(number.value.axis) * number.value.width));
  for (const Lookup& lookup : network.lookups()) {
    const Axis positions = lookup.origin.axis;
    if (drawn_by == DrawnBy::kDevice && lookup.origin.is_sampled() && !negatives.contains(positions.number)) {
      negatives[positions.number] = {take_words(extents.rows * static_cast<Index>(sizeof(RowDraws) / 4)),
                                     take_words(extents.along(positions))};
    }
    Index& count = banks[lookup.bank].count;
    first_keys.push_back(count);
    if (holds(lookup)) count += extents.along(lookup.value.axis) * lookup.keys;
    if (count >= std::numeric_limits<std::int32_t>::max()) {
      throw InputError(fmt::format("a batch of {} rows holds {} ids, and the limit is 2^31.\n  Lower the batch size.",
                                   extents.rows, count));
    }
  }
  packed_bytes = bytes;
  // The banks with keys that the device fills in come last, so that as little of their room as possible is sent.
  std::vector<bool> is_filled_in(banks.size());
  for (const Lookup& lookup : network.lookups()) {
    if (holds(lookup) && !packs(lookup)) is_filled_in[lookup.bank] = true;
  }
  for (const bool filled_in : {false, true}) {
    for (std::size_t bank = 0; bank < banks.size(); ++bank) {
      if (is_filled_in[bank] == filled_in) banks[bank].place = take_words(banks[bank].count);
    }
  }
  for (std::size_t index = 0; index < network.lookups().size(); ++index) {
    const Lookup& lookup = network.lookups()[index];
    const Index end = first_keys[index] + extents.along(lookup.value.axis) * lookup.keys;
    if (packs(lookup)) packed_bytes = std::max(packed_bytes, banks[lookup.bank].place + float_bytes(end));
  }
}

void pack_batch(const Network& network, const BatchLayout& layout, const BatchPlan& plan, std::byte* batch,
                ThreadPool& pool) {
  const BatchRows& source = plan.source();
  const Dataset& data = source.data;
  const RowIndices rows = source.rows;
  const std::vector<Axis> owners = owners_of_lists(network);
  for (Index list = 0; list < network.list_count(); ++list) {
    const std::vector<std::int32_t>& offsets = plan.offsets(list);
    auto* target = at<std::int32_t>(batch, layout.offsets[list]);
    std::fill(std::copy(offsets.begin(), offsets.end(), target), target + layout.extents.along(owners[list]) + 1,
              offsets.back());
  }
  write_sharing(layout, plan, batch);
  write_shares(network, plan, at<LossShare>(batch, layout.shares));
  const TrainingDraws* draws = source.draws;
  const Random dropout(draws != nullptr ? draws->seed : 0, "dropout");
  auto* seeds = network.has_dropout() && draws != nullptr ? at<std::uint32_t>(batch, layout.seeds) : nullptr;
  auto* weights = network.weights() && draws != nullptr ? at<float>(batch, layout.weights) : nullptr;
  pool.run_ranges(std::ssize(rows), 64, [&](Index begin, Index end, int) {
    // Shuffled rows lie anywhere in memory: ask for them all before waiting for any.
    for (Index row = begin; row < end; ++row) {
      __builtin_prefetch(data.singles_of(rows[row]));
      for (const Dataset::List& list : data.lists) __builtin_prefetch(list.words(rows[row]));
      at<float>(batch, layout.labels)[row] = data.labels[rows[row]];
      if (weights != nullptr) weights[row] = static_cast<float>(data.weights[rows[row]] / draws->mean_weight);
      if (seeds != nullptr) seeds[row] = dropout.stream(source.epoch << 32 | rows[row]).bits();
    }
    write_draws(layout, plan, begin, end, batch);
    for (std::size_t index = 0; index < network.numbers().size(); ++index) {
      for (Index row = begin; row < end; ++row) {
        const BatchPlan::Words words = plan.words(network.numbers()[index].origin, row);
        const Index width = network.numbers()[index].value.width;
        for (Index item = 0; item < words.count; ++item)
          std::copy_n(words.data + item * words.stride, width,
                      at<std::uint32_t>(batch, layout.numbers[index]) + (words.first + item) * width);
      }
    }
    for (std::size_t index = 0; index < network.lookups().size(); ++index) {
      const Lookup& lookup = network.lookups()[index];
      if (!layout.packs(lookup)) continue;
      const KeyWriter writer{lookup, plan, seeds,
                             at<std::uint32_t>(batch, layout.banks[lookup.bank].place) + layout.first_keys[index]};
      for (Index row = begin; row < end; ++row) writer.write_row(row);
      if (end < std::ssize(rows) || lookup.value.axis == Axis::rows()) continue;
      std::fill(writer.keys + plan.offsets(lookup.value.axis.number).back() * lookup.keys,
                writer.keys + layout.extents.along(lookup.value.axis) * lookup.keys,
                static_cast<std::uint32_t>(network.tables().banks[lookup.bank].rows));
    }
  });
}

}  // namespace din
