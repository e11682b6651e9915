// The kernels with which a GPU writes a batch from the rows and events that it holds, and draws DIEN's negatives. A CPU
// has none: there, the host packs the whole batch.
#pragma once

#include <cstdint>

#include "data/rows/cumulative_weights.h"

namespace din {

/// What one row of a batch draws. Of a group of rows with the same history, only the first has positions.
struct RowDraws {
  std::uint64_t stream;  // of core/random.h
  std::int32_t first_position;
  std::int32_t positions;
};

/// How one of a position's keys follows from its event, or from the item that was drawn.
struct ItemKey {
  const std::uint32_t* rows;  // [codes, parts], from this key's part on. If it is null, the code is the key.
  std::uint32_t parts;
  std::uint32_t field;  // of the item
  std::uint32_t table;
  std::uint32_t first_key;       // of the table
  std::uint32_t drop_threshold;  // for id dropout
};

/// Draws a negative for each position of a history, and writes the keys of one look-up for it: those that the host
/// would have packed, bit for bit. Position i of a row takes the words 2i and 2i + 1 of the row's random stream, so no
/// draw waits for another.
struct DrawNegativeKeys {
  CumulativeWeights cumulative;
  std::uint64_t random_key;
  Matrix<const std::uint32_t> items;  // [codes, fields]
  const ItemKey* item_keys;           // [keys.width]
  const RowDraws* draws;              // [B]
  const std::uint32_t* seeds;         // [B], for id dropout
  Index batch_rows;
  const std::uint32_t* clicked;  // [N]: the code of each position's own item, which is never drawn
  Matrix<std::uint32_t> keys;    // [N, keys of the look-up]
  std::uint32_t slack_key;       // for the positions past the live ones
};

/// Where the events of one row of a batch lie. Of a group of rows, only the first has positions.
struct RowEvents {
  Index first_event;
  std::int32_t first_position;
  std::int32_t positions;
  std::uint32_t seconds = 0;  // the row's time, for ages
};

/// How one of a position's numbers follows from its event.
struct NumberSource {
  std::uint32_t field;
  bool is_age = false;                     // The field holds the event's time.
  const std::uint32_t* vectors = nullptr;  // Or it holds a row of this table, which starts at the number's column.
  Index vector_width = 0;
};

/// One matrix of a batch, and the events that it is written from. A row's features count as one event.
struct BatchPart {
  enum Kind { kKeys, kBags, kNumbers, kPlaces, kSeeds };

  Kind kind;
  Matrix<const std::uint32_t> events;     // [all events, fields]
  const ItemKey* item_keys = nullptr;     // [target.width], for keys and bags
  std::uint32_t slack_key = 0;            // for the rows of `target` past the live ones
  const NumberSource* numbers = nullptr;  // [target.width]

  std::uint32_t bag_field = 0;
  const Index* bag_offsets = nullptr;  // These two are the table's bags.
  const std::uint32_t* bag_ids = nullptr;
  const std::int32_t* first_ids = nullptr;  // [B + 1]: each row's first row of `target`
  Matrix<std::int32_t> offsets;             // It gets one for each position, and one more.

  // A history's part has `rows`, and one of the row features has `data_rows`. With neither, each row of `events` gives
  // that row of `target`.
  const RowEvents* rows = nullptr;           // [B]
  const std::uint32_t* data_rows = nullptr;  // [B]
  Matrix<std::uint32_t> target;              // It has a row for each position, or for each id of their bags.

  DIN_HOST_DEVICE RowEvents events_of(Index row) const {
    if (rows != nullptr) return rows[row];
    return {data_rows != nullptr ? data_rows[row] : row, static_cast<std::int32_t>(row), 1};
  }
  DIN_HOST_DEVICE Index row_count(Index batch_rows) const {
    return rows != nullptr || data_rows != nullptr ? batch_rows : target.rows;
  }
};

/// Writes up to kMost parts of a batch as the host would have packed them, bit for bit. More take several calls.
struct WriteBatchParts {
  static constexpr int kMost = 20;

  const std::uint32_t* seeds;  // [B], or null without dropout
  Index batch_rows;
  int count = 0;
  BatchPart parts[kMost] = {};
};

}  // namespace din
