#include "batch/packing.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "core/chance.h"
#include "data/rows/labels.h"
#include "metrics/predictions.h"
#include "tables/event_keys.h"

namespace din {
namespace {

template <class T>
T* at(std::byte* batch, std::size_t place) {
  return reinterpret_cast<T*>(batch + place);
}

void write_shares(const Network& network, const BatchPlan& plan, LossShare* shares) {
  const BatchRows& source = plan.source();
  const bool is_part = !source.whole.empty();
  const auto rows = static_cast<double>((is_part ? source.whole : source.rows).size());
  const auto add = [&](double share, double weight) {
    const auto gradient = static_cast<float>(share * static_cast<float>(weight));
    *shares++ = source.stands_in ? LossShare{0, 0} : LossShare{gradient, share * rows};
  };
  for (const Objective& objective : network.graph().objectives()) {
    const auto pairs_in = [&](RowIndices some) {
      double pairs = 0;
      for (const Index row : some)
        pairs += static_cast<double>(std::max<Index>(plan.events(*objective.history).length_in_training(row) - 1, 0));
      return pairs;
    };
    if (!objective.history) {
      add(static_cast<double>(source.rows.size()) / rows, objective.weight);
    } else {
      add(is_part ? pairs_in(source.rows) / std::max(pairs_in(source.whole), 1.0) : 1, objective.weight);
    }
  }
}

/// Returns one row's value of an input of a task's loss.
float loss_input(const GraphInput& input, const Tasks& tasks, const BatchRows& source, Index row) {
  const Dataset& data = source.data;
  const Index data_row = source.rows[row];
  if (input.source == GraphInput::kRequests)
    return row == 0 || data.requests[data_row] != data.requests[source.rows[row - 1]] ? 1 : 0;
  if (input.source == GraphInput::kClickWeights) return source.draws->click_weights->of(data, data_row);
  if (input.source == GraphInput::kWeights)
    return static_cast<float>(task_weight(tasks, input.task, data, data_row) / source.draws->mean_weights[input.task]);
  const float label = data.label(data_row, input.task);
  return std::isnan(label) ? 0 : transformed_label(tasks[input.task], label);
}

/// Writes a row's part of the inputs that a shortlist's loss reads.
void write_sample_input(const GraphInput& input, const BatchPlan& plan, Index row, float* values) {
  const Catalogue& catalogue = plan.source().draws->items->catalogue();
  const ItemSample& sample = plan.sample();
  if (input.source == GraphInput::kOwnSlots) {
    values[row] = static_cast<float>(sample.slot_of(plan.row_features_of(row)[catalogue.item_column]));
  } else {
    for (auto [slot, end] = plan.share_of_sample(row); slot < end; ++slot)
      values[slot] = -std::log(sample.chances[slot]);
  }
}

/// Writes the PastSlots of a row, and of the rows that join its window.
void write_past_slots(const BatchPlan& plan, Index row, Index width, std::uint32_t* words) {
  constexpr Index kMostEventsBeforeWindow = 1000;
  if (plan.joins_window(row)) return;
  const BatchRows& source = plan.source();
  const Catalogue& catalogue = source.draws->items->catalogue();
  const Dataset::List& list = source.data.lists[catalogue.history];
  Index last = row;
  while (last + 1 < std::ssize(source.rows) && plan.joins_window(last + 1)) ++last;
  std::fill_n(words + last * width, width, 0);
  if (plan.last_event(row) < 0) return;
  Index event = list.firsts[source.rows[row]];
  if (!list.user_starts.empty())
    event = std::max<Index>(event - kMostEventsBeforeWindow, std::ranges::upper_bound(list.user_starts, event)[-1]);
  for (Index own = last; own >= row; --own) {
    std::uint32_t* bits = words + own * width;
    if (own < last) std::copy_n(bits + width, width, bits);
    for (; event < list.end(source.rows[own]); ++event) {
      const Index slot = plan.sample().slot_of(list.ids[event * list.fields + catalogue.item_field]);
      if (slot >= 0) bits[slot / 32] |= 1U << slot % 32;
    }
  }
}

/// Writes the places of a row's events or, given the row's `seed`, their seeds.
void write_event_input(const GraphInput& input, const BatchPlan& plan, Index row, std::uint32_t seed,
                       std::uint32_t* words) {
  const Index history = input.value.axis.number;
  const BatchPlan::Words events = plan.words({input.value.axis}, row);
  for (Index event = 0; event < events.count; ++event) {
    const auto place = static_cast<std::uint32_t>(plan.events(history).place(row, event));
    words[events.first + event] = input.source == GraphInput::kPlaces ? place : draw_bits(~seed, place);
  }
}

void write_duration(float seconds, float* steps) {
  std::fill(std::fill_n(steps, steps_reached(seconds), 1.0F), steps + kDurationSteps.size(), 0.0F);
}

void write_sequence_input(const GraphInput& input, const Network::Sequence& sequence, const BatchPlan& plan, Index row,
                          float* values) {
  const BatchRows& source = plan.source();
  const Dataset::List& list = source.data.lists[sequence.history];
  const Index data_row = source.rows[row];
  const Index width = input.value.width;
  const auto age_of = [&](Index event) { return event >= 0 ? list.age_of(data_row, event, sequence.age_field) : NAN; };
  if (input.source == GraphInput::kLastEvents) {
    reinterpret_cast<std::int32_t*>(values)[row] = plan.last_event(row);
  } else if (input.source == GraphInput::kWaits) {
    write_duration(age_of(list.length(data_row) - 1), values + row * width);
  } else if (input.source == GraphInput::kGaps) {
    const BatchPlan::Words events = plan.words({input.value.axis}, row);
    for (Index event = 0; event < events.count; ++event)
      write_duration(age_of(event - 1) - age_of(event), values + (events.first + event) * width);
  } else if (source.known_states.empty()) {
    std::fill_n(values + row * width, width, 0.0F);
  } else {
    std::copy_n(&source.known_states[data_row * width], width, values + row * width);
  }
}

void write_column(const BatchLayout::Column& column, const Network& network, const BatchPlan& plan, Index row,
                  std::uint32_t seed, std::byte* batch) {
  const GraphInput& input = column.input;
  if (input.is_for_a_sequence())
    return write_sequence_input(input, *network.sequence(), plan, row, at<float>(batch, column.place));
  if (!input.is_for_a_loss()) return write_event_input(input, plan, row, seed, at<std::uint32_t>(batch, column.place));
  if (input.source == GraphInput::kPastSlots)
    return write_past_slots(plan, row, input.value.width, at<std::uint32_t>(batch, column.place));
  if (input.source >= GraphInput::kCorrections)
    return write_sample_input(input, plan, row, at<float>(batch, column.place));
  at<float>(batch, column.place)[row] = loss_input(input, network.tasks(), plan.source(), row);
}

void write_sharing(const BatchLayout& layout, const BatchPlan& plan, std::byte* batch) {
  const std::vector<std::int32_t>& groups = plan.groups();
  std::copy(groups.begin(), groups.end(), at<std::int32_t>(batch, layout.groups));
  for (Index history = 0; history < std::ssize(layout.spread); ++history) {
    const std::vector<std::int32_t>& stored = plan.offsets(history);
    auto* offset = at<std::int32_t>(batch, layout.spread[history].offsets);
    auto* sources = at<std::int32_t>(batch, layout.spread[history].sources);
    *offset = 0;
    for (Index row = 0; row < std::ssize(groups); ++row) {
      offset[1] = offset[0] + static_cast<std::int32_t>(plan.events(history).length(row));
      std::iota(sources + offset[0], sources + offset[1], stored[groups[row]]);
      ++offset;
    }
  }
}

/// Writes what the device needs for its share of the rows from `begin` up to `end`.
void write_for_device(const BatchLayout& layout, const BatchPlan& plan, Index begin, Index end, std::byte* batch) {
  const BatchRows& source = plan.source();
  if (layout.device.has_row_features)
    std::ranges::copy(source.rows.subspan(begin, end - begin), at<std::uint32_t>(batch, layout.data_rows) + begin);
  for (const auto& [history, place] : layout.row_events) {
    const Dataset::List& list = source.data.lists[history];
    const std::int32_t* offsets = plan.offsets(history).data();
    for (Index row = begin; row < end; ++row) {
      const Index data_row = source.rows[row];
      const Index group = plan.groups().empty() ? row : plan.groups()[row];
      at<RowEvents>(batch, place)[row] = {list.firsts.empty() ? list.offsets[data_row] : list.firsts[data_row],
                                          offsets[group], plan.follows(row) ? 0 : offsets[group + 1] - offsets[group],
                                          list.age_fields.empty() ? 0 : list.row_seconds[data_row]};
    }
  }
  for (const auto& [history, places] : layout.negatives) {
    const Origin items{Axis::positions(history, Axis::groups()), source.draws->negatives[history]->item_field()};
    for (Index row = begin; row < end; ++row) {
      const BatchPlan::Words codes = plan.words(items, row);
      at<RowDraws>(batch, places.draws)[row] = {
          static_cast<std::uint64_t>(NegativeSampler::stream_of(source.epoch, source.rows[row])),
          static_cast<std::int32_t>(codes.first), static_cast<std::int32_t>(codes.count)};
      if (layout.row_events.contains(history)) continue;
      std::uint32_t* clicked = at<std::uint32_t>(batch, places.clicked) + codes.first;
      for (Index event = 0; event < codes.count; ++event) clicked[event] = codes.data[event * codes.stride];
    }
  }
}

/// Copies the numbers of one row's events. They have few, so the inner loop is over the events.
void write_event_numbers(const NumberInput& input, const BatchPlan& plan, Index row, std::uint32_t* numbers) {
  const Dataset::List& list = plan.source().data.lists[input.origin.axis.number];
  const auto [words, stride, count, first] = plan.words(input.origin, row);
  const Index width = input.value.width;
  std::uint32_t* target = numbers + first * width;
  for (const NumberInput::Run& run : input.runs) {
    for (Index field = run.first_column; field < run.first_column + run.width; ++field, ++target) {
      if (std::ranges::count(list.age_fields, field) == 0) {
        for (Index event = 0; event < count; ++event) target[event * width] = words[event * stride + field];
        continue;
      }
      const std::uint32_t now = list.row_seconds[plan.source().rows[row]];
      for (Index event = 0; event < count; ++event)
        target[event * width] = age_word(words[event * stride + field], now);
    }
  }
}

/// Copies the numbers of one row, or of its share of a shortlist's sample.
void write_row_numbers(const NumberInput& input, const BatchPlan& plan, Index row, std::uint32_t* numbers) {
  const BatchPlan::Words words = plan.words(input.origin, row);
  std::uint32_t* target = numbers + words.first * input.value.width;
  for (Index item = 0; item < words.count; ++item) {
    for (const NumberInput::Run& run : input.runs) {
      const std::uint32_t* source = words.data + item * words.stride + run.first_column;
      if (run.is_vector) source = plan.source().data.vectors.at(run.first_column).row(*source);
      target = std::copy_n(source, run.width, target);
    }
  }
}

/// Does the same, but leaves one word for each vector, which the device then gathers.
void write_number_words(const NumberInput& input, const BatchPlan& plan, Index row, std::uint32_t* own_words) {
  const BatchPlan::Words words = plan.words(input.origin, row);
  std::uint32_t* target = own_words + words.first * input.words();
  for (Index item = 0; item < words.count; ++item) {
    for (const NumberInput::Run& run : input.runs)
      target = std::copy_n(words.data + item * words.stride + run.first_column, run.words(), target);
  }
}

/// Turns the codes that a look-up reads into keys.
struct KeyWriter {
  const Lookup& lookup;
  const BatchPlan& plan;
  const std::uint32_t* seeds;  // by row of the batch; null without dropout
  std::uint32_t* keys;
  std::uint32_t sample_seed;  // A shortlist's sample belongs to the whole step, whichever row packs an item of it.

  std::uint32_t seed_of(Index row) const {
    return lookup.origin.source == Origin::kItemSample ? sample_seed : seeds[row];
  }

  /// A dropped id is unknown throughout its row, as an unseen one would be.
  auto id_dropout(const Lookup::Column& column, Index row) const {
    const std::uint32_t threshold = seeds != nullptr ? column.drop_threshold : 0;
    const std::uint32_t seed = threshold > 0 ? draw_bits(seed_of(row), ~column.table) : 0;
    return [=](std::uint32_t code) { return threshold > 0 && draw_bits(seed, code) < threshold ? 0 : code; };
  }

  void write_row(Index row) const {
    const BatchPlan::Words words = plan.words(lookup.origin, row);
    if (words.count == 0) return;
    if (lookup.is_bag()) return write_bags(row, words);
    const std::uint32_t* codes = words.data;
    const Index width = lookup.keys;
    std::uint32_t* target = keys + words.first * width;
    for (const Lookup::Column& column : lookup.columns) {
      const auto kept = id_dropout(column, row);
      const std::uint32_t first_key = column.first_key;
      for (Index part = 0; part < column.parts; ++part, ++target) {
        const std::uint32_t* rows = plan.source().maps[column.table].data() + part;
        for (Index item = 0; item < words.count; ++item)
          target[item * width] = first_key + rows[kept(codes[item * words.stride]) * column.parts];
      }
      ++codes;
    }
  }

  void write_bags(Index row, const BatchPlan::Words& words) const {
    const Lookup::Column& column = lookup.columns[0];
    const Dataset::List& bags = plan.source().data.bags[column.table];
    const std::uint32_t* rows = plan.source().maps[column.table].data();
    const auto kept = id_dropout(column, row);
    std::uint32_t* target = keys + plan.offsets(lookup.value.axis.number)[words.first] * lookup.keys;
    for (Index owner = 0; owner < words.count; ++owner) {
      for (const std::uint32_t code : bags.events(words.data[owner * words.stride])) {
        const std::uint32_t* own = rows + kept(code) * column.parts;
        for (Index part = 0; part < column.parts; ++part) *target++ = column.first_key + own[part];
      }
    }
  }
};

}  // namespace

void pack_batch(const Network& network, const BatchLayout& layout, const BatchPlan& plan, std::byte* batch,
                ThreadPool& pool) {
  const BatchRows& source = plan.source();
  const Dataset& data = source.data;
  const RowIndices rows = source.rows;
  if (layout.device.has_row_features && !source.row_features.empty())
    throw std::logic_error("a batch has row features of its own, but the device reads those of the data");
  const std::vector<Axis> owners = BatchLayout::owners_of_lists(network);
  for (Index list = 0; list < network.list_count(); ++list) {
    const std::vector<std::int32_t>& offsets = plan.offsets(list);
    if (layout.first_ids.contains(list)) {
      std::ranges::copy(offsets, at<std::int32_t>(batch, layout.first_ids.at(list)));
      continue;
    }
    auto* target = at<std::int32_t>(batch, layout.offsets[list]);
    std::fill(std::copy(offsets.begin(), offsets.end(), target), target + layout.extents.along(owners[list]) + 1,
              offsets.back());
  }
  write_sharing(layout, plan, batch);
  if (layout.mode != Mode::kScoring) write_shares(network, plan, at<LossShare>(batch, layout.shares));
  const TrainingDraws* draws = source.draws;
  const Random dropout(draws != nullptr ? draws->seed : 0, "dropout");
  auto* seeds = network.has_dropout() && draws != nullptr ? at<std::uint32_t>(batch, layout.seeds) : nullptr;
  const std::uint32_t sample_seed =
      seeds != nullptr ? Random(draws->seed, "sample dropout").stream(source.step_stream()).bits() : 0;
  pool.run_ranges(std::ssize(rows), 64, [&](Index begin, Index end, int) {
    // Shuffled rows lie anywhere in memory: ask for them all before waiting for any.
    for (Index row = begin; row < end; ++row) {
      if (!layout.device.has_row_features) __builtin_prefetch(data.row_features_of(rows[row]));
      if (layout.row_events.size() < data.lists.size()) {
        for (const Dataset::List& list : data.lists) __builtin_prefetch(list.words(rows[row]));
      }
      __builtin_prefetch(&data.labels[rows[row] * data.task_count]);
      if (seeds != nullptr) seeds[row] = dropout.stream(source.epoch << 32 | rows[row]).bits();
    }
    for (const BatchLayout::Column& column : layout.columns) {
      if (!layout.packs(column.input)) continue;
      for (Index row = begin; row < end; ++row)
        write_column(column, network, plan, row, seeds != nullptr ? seeds[row] : 0, batch);
    }
    write_for_device(layout, plan, begin, end, batch);
    for (const auto& [index, place] : layout.number_words) {
      for (Index row = begin; row < end; ++row)
        write_number_words(network.numbers()[index], plan, row, at<std::uint32_t>(batch, place));
    }
    for (std::size_t index = 0; index < network.numbers().size(); ++index) {
      if (layout.device.numbers.contains(index)) continue;
      const NumberInput& input = network.numbers()[index];
      const auto write = input.origin.axis.kind == Axis::kPositions ? write_event_numbers : write_row_numbers;
      for (Index row = begin; row < end; ++row)
        write(input, plan, row, at<std::uint32_t>(batch, layout.numbers[index]));
    }
    for (std::size_t index = 0; index < network.lookups().size(); ++index) {
      const Lookup& lookup = network.lookups()[index];
      if (!layout.packs(network, index)) continue;
      const KeyWriter writer{lookup, plan, seeds,
                             at<std::uint32_t>(batch, layout.banks[lookup.bank].place) + layout.first_keys[index],
                             sample_seed};
      for (Index row = begin; row < end; ++row) writer.write_row(row);
      if (end < std::ssize(rows) || lookup.value.axis.kind != Axis::kPositions) continue;
      std::fill(writer.keys + plan.offsets(lookup.value.axis.number).back() * lookup.keys,
                writer.keys + layout.extents.along(lookup.value.axis) * lookup.keys,
                static_cast<std::uint32_t>(network.tables().banks[lookup.bank].rows));
    }
  });
}

}  // namespace din
