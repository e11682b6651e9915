// The kernels that write a batch's keys and numbers before any row is read.
#include "core/cuda/kernels.h"
// Random123 needs CUDA's headers before its own.
#include <Random123/philox.h>

#include <cstring>

#include "core/chance.h"
#include "tables/event_keys.h"
#include "tables/shards.h"

namespace din::cuda::key_kernels {
namespace {

/// Returns the words 2 * draw and 2 * draw + 1 of a stream of core/random.h, the first in the upper half.
DIN_MATH std::uint64_t random_bits(std::uint64_t key, std::uint64_t stream, std::uint32_t draw) {
  const r123::Philox4x32::ctr_type words =
      r123::Philox4x32()({{draw / 2, 0, static_cast<std::uint32_t>(stream), static_cast<std::uint32_t>(stream >> 32)}},
                         {{static_cast<std::uint32_t>(key), static_cast<std::uint32_t>(key >> 32)}});
  return draw % 2 == 0 ? std::uint64_t{words.v[0]} << 32 | words.v[1] : std::uint64_t{words.v[2]} << 32 | words.v[3];
}

DIN_MATH std::uint32_t key_of(const ItemKey& key, const std::uint32_t* seeds, Index row, const std::uint32_t* item) {
  std::uint32_t code = item[key.field];
  if (key.drop_threshold > 0 && draw_bits(draw_bits(seeds[row], ~key.table), code) < key.drop_threshold) code = 0;
  return key.rows != nullptr ? key.first_key + key.rows[Index{code} * key.parts] : code;
}

/// Shares the words from `first` up to `end` among the warps of all rows.
template <class T>
DIN_MATH void fill_by_warps(T* words, Index first, Index end, T value, Index row, Index rows, int lane) {
  for (Index at = first + row * kWarp + lane; at < end; at += rows * kWarp) words[at] = value;
}

DIN_MATH void fill_slack(const Matrix<std::uint32_t>& keys, std::uint32_t slack_key, Index row, Index rows, int lane) {
  fill_by_warps(keys.data, keys.live_rows() * keys.width, keys.size(), slack_key, row, rows, lane);
}

DIN_MATH std::uint32_t number_of(const NumberSource& number, const std::uint32_t* event, std::uint32_t row_seconds) {
  std::uint32_t word = event[number.field];
  if (number.vectors != nullptr) return number.vectors[word * number.vector_width];
  if (number.is_age) {  // as age_word() gives it
    const auto age = static_cast<float>(row_seconds - word);
    memcpy(&word, &age, sizeof word);
  }
  return word;
}

// A row's cells lie side by side in the target, and a lane has every 32nd.
DIN_MATH void write_cells(const BatchPart& part, const std::uint32_t* seeds, Index row, int lane) {
  const RowEvents own = part.events_of(row);
  const auto width = static_cast<int>(part.target.width);
  std::uint32_t* target = part.target.row(own.first_position);
  int column = lane % width;
  for (int event = lane / width; event < own.positions;) {
    const std::uint32_t* words = part.events.row(own.first_event + event);
    auto word = static_cast<std::uint32_t>(own.positions - 1 - event);  // the event's place
    if (part.kind == BatchPart::kKeys) word = key_of(part.item_keys[column], seeds, row, words);
    if (part.kind == BatchPart::kNumbers) word = number_of(part.numbers[column], words, own.seconds);
    if (part.kind == BatchPart::kSeeds) word = draw_bits(~(seeds != nullptr ? seeds[row] : 0), word);
    target[Index{event} * width + column] = word;
    column += kWarp;
    event += column / width;
    column %= width;
  }
}

// A lane has an event. The warp adds up the lengths of 32 bags at a time, which tells each lane where its keys go.
DIN_MATH void write_bags(const BatchPart& part, const std::uint32_t* seeds, Index row, int lane) {
  const RowEvents own = part.events_of(row);
  int first_id = part.first_ids[row];
  for (int event = lane; event - lane < own.positions; event += kWarp) {
    const bool is_live = event < own.positions;
    const Index bag = is_live ? part.events.row(own.first_event + event)[part.bag_field] : 0;
    const int length = is_live ? static_cast<int>(part.bag_offsets[bag + 1] - part.bag_offsets[bag]) : 0;
    int offset = first_id;
    int total = length;
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const int others = __shfl_xor_sync(~0U, total, distance);
      if ((lane & distance) != 0) offset += others;
      total += others;
    }
    first_id += total;
    if (is_live) part.offsets.data[own.first_position + event] = offset;
    const auto width = static_cast<int>(part.target.width);
    for (int at = 0; at < length * width; ++at) {
      const std::uint32_t* id = part.bag_ids + part.bag_offsets[bag] + at / width;
      part.target.row(offset)[at] = key_of(part.item_keys[at % width], seeds, row, id);
    }
  }
}

// One warp has one row's share of one part, so nobody searches for a position's row. A part's warps share its slack.
void write_parts(const WriteBatchParts& args, Stream& stream) {
  int most_rows = 0;
  for (int part = 0; part < args.count; ++part)
    most_rows = std::max(most_rows, static_cast<int>(args.parts[part].row_count(args.batch_rows)));
  for_items_by_warps(stream, Index{args.count} * most_rows, [=] __device__(Index item, int lane) {
    const BatchPart& part = args.parts[static_cast<int>(item) / most_rows];
    const Index rows = part.row_count(args.batch_rows);
    const Index row = static_cast<int>(item) % most_rows;
    if (row >= rows) return;
    if (part.kind == BatchPart::kBags) {
      write_bags(part, args.seeds, row, lane);
      fill_by_warps(part.offsets.data, part.offsets.live_rows(), part.offsets.rows + 1, part.first_ids[rows], row, rows,
                    lane);
    } else {
      write_cells(part, args.seeds, row, lane);
    }
    if (part.item_keys != nullptr) fill_slack(part.target, part.slack_key, row, rows, lane);
  });
}

// One warp has a row of the batch and one lane a position.
void draw_negatives(const DrawNegativeKeys& args, Stream& stream) {
  for_items_by_warps(stream, args.batch_rows, [=] __device__(Index row, int lane) {
    const RowDraws draws = args.draws[row];
    for (int event = lane; event < draws.positions; event += kWarp) {
      const int position = draws.first_position + event;
      const Index point =
          args.cumulative.pick(random_bits(args.random_key, draws.stream, event), args.clicked[position]);
      const std::uint32_t* item = args.items.row(args.cumulative.owner(point));
      for (int key = 0; key < static_cast<int>(args.keys.width); ++key)
        args.keys.row(position)[key] = key_of(args.item_keys[key], args.seeds, row, item);
    }
    fill_slack(args.keys, args.slack_key, row, args.batch_rows, lane);
  });
}

void renumber(const RenumberKeys& args, Stream& stream) {
  for_items(stream, args.key_count, [=] __device__(Index at) { args.write(at); });
}

// One thread a key, and then one for each rank.
void locate(const LocateKeys& args, Stream& stream) {
  for_items(stream, args.key_count + args.shards.ranks, [=] __device__(Index at) {
    if (at >= args.key_count) return args.count_rows_of(static_cast<std::uint32_t>(at - args.key_count));
    const std::uint32_t key = args.renumbered[at];
    args.places[at] =
        key < args.shards.key_space() ? static_cast<std::uint32_t>(args.rows_below(key)) : LocateKeys::kNowhere;
  });
}

}  // namespace

void add(Kernels& kernels) {
  kernels.add(write_parts);
  kernels.add(draw_negatives);
  kernels.add(renumber);
  kernels.add(locate);
}

}  // namespace din::cuda::key_kernels
