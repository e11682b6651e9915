#include "batch/layout.h"

#include <algorithm>
#include <limits>

#include "core/errors.h"
#include "core/log.h"
#include "tables/event_keys.h"

namespace din {

std::vector<Axis> BatchLayout::owners_of_lists(const Network& network) {
  std::vector<Axis> owners(network.list_count(), Axis::groups());
  for (const Lookup& lookup : network.lookups()) {
    if (lookup.is_bag()) owners[lookup.value.axis.number] = lookup.origin.axis;
  }
  return owners;
}

BatchLayout::BatchLayout(const Network& network, Mode batch_mode, Extents batch_extents, DeviceShare share)
    : mode(batch_mode),
      extents(std::move(batch_extents)),
      device(std::move(share)),
      banks(network.tables().banks.size()),
      bytes(footprint(sizeof(BatchHeader))) {
  const auto take_words = [&](Index count) { return std::exchange(bytes, bytes + footprint(float_bytes(count))); };
  shares = take_words(std::ssize(network.graph().objectives()) * static_cast<Index>(sizeof(LossShare) / 4));
  seeds = take_words(extents.rows);
  for (const GraphInput& input : network.graph().inputs()) {
    if (input.source == GraphInput::kKnownStates && mode != Mode::kScoring) continue;
    if (input.is_for_a_sequence() || input.source == GraphInput::kPlaces || input.source == GraphInput::kEventSeeds ||
        (input.is_for_a_loss() && mode != Mode::kScoring))
      columns.push_back({input, 0});
  }
  if (extents.groups > 0) groups = take_words(extents.rows);
  for (const Index positions : extents.spread_positions)
    spread.push_back({take_words(extents.rows + 1), take_words(positions)});
  const Index row_event_words = extents.rows * static_cast<Index>(sizeof(RowEvents) / 4);
  for (const Index history : device.histories) row_events[history] = take_words(row_event_words);
  if (device.has_row_features) data_rows = take_words(extents.rows);
  for (const std::size_t index : device.lookups) {
    const Lookup& lookup = network.lookups()[index];
    if (lookup.is_bag()) first_ids[lookup.value.axis.number] = take_words(extents.rows + 1);
  }
  for (const std::size_t index : device.numbers) {
    const NumberInput& input = network.numbers()[index];
    if (!device.holds(input.origin)) number_words[index] = take_words(extents.along(input.value.axis) * input.words());
  }
  const std::vector<Axis> owners = owners_of_lists(network);
  offsets.resize(owners.size());
  numbers.resize(network.numbers().size());
  const auto place_inputs = [&](bool of_host) {
    for (Column& column : columns) {
      const Value value = column.input.value;
      if (packs(column.input) == of_host) column.place = take_words(extents.along(value.axis) * value.width);
    }
    for (Index list = 0; list < std::ssize(owners); ++list) {
      if (first_ids.contains(list) != of_host) offsets[list] = take_words(extents.along(owners[list]) + 1);
    }
    for (std::size_t index = 0; index < numbers.size(); ++index) {
      const Value value = network.numbers()[index].value;
      if (device.numbers.contains(index) != of_host)
        numbers[index] = take_words(extents.along(value.axis) * value.width);
    }
  };
  place_inputs(true);
  for (const Lookup& lookup : network.lookups()) {
    const Axis positions = lookup.origin.axis;
    if (device.negatives == DrawnBy::kDevice && lookup.origin.is_sampled() && !negatives.contains(positions.number)) {
      negatives[positions.number].draws = take_words(extents.rows * static_cast<Index>(sizeof(RowDraws) / 4));
      if (!row_events.contains(positions.number))
        negatives[positions.number].clicked = take_words(extents.along(positions));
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
  for (std::size_t index = 0; index < network.lookups().size(); ++index) {
    const Lookup& lookup = network.lookups()[index];
    if (holds(lookup) && !packs(network, index)) is_filled_in[lookup.bank] = true;
  }
  for (const bool filled_in : {false, true}) {
    for (std::size_t bank = 0; bank < banks.size(); ++bank) {
      if (is_filled_in[bank] == filled_in) banks[bank].place = take_words(banks[bank].count);
    }
  }
  for (std::size_t index = 0; index < network.lookups().size(); ++index) {
    const Lookup& lookup = network.lookups()[index];
    const Index end = first_keys[index] + extents.along(lookup.value.axis) * lookup.keys;
    if (packs(network, index)) packed_bytes = std::max(packed_bytes, banks[lookup.bank].place + float_bytes(end));
  }
  place_inputs(false);
  for (auto& [history, places] : negatives) {
    if (row_events.contains(history)) places.clicked = take_words(extents.positions[history]);
  }
}

bool BatchLayout::packs(const Network& network, std::size_t lookup) const {
  if (!holds(network.lookups()[lookup])) return false;
  return network.lookups()[lookup].origin.is_sampled() ? negatives.empty() : !device.lookups.contains(lookup);
}

}  // namespace din
