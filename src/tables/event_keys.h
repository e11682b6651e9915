// The kernels with which a GPU writes the keys of a batch's events and of DIEN's negatives. A CPU has none: there, the
// keys are packed with the batch.
#pragma once

#include <cstdint>

#include "data/tickets.h"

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
  Tickets tickets;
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
};

/// Writes the keys of one look-up from events that lie on the device: those that the host would have packed.
struct WriteEventKeys {
  Matrix<const std::uint32_t> events;  // [all events, fields]
  const ItemKey* item_keys;            // [keys.width]
  const RowEvents* rows;               // [B]
  const std::uint32_t* seeds;          // [B], for id dropout
  Index batch_rows;
  Matrix<std::uint32_t> keys;  // [N, keys of the look-up]
  std::uint32_t slack_key;     // for the positions past the live ones
};

}  // namespace din
