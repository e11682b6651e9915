// A batch as the back end receives it: one run of bytes, so one copy.
#pragma once

#include <map>
#include <vector>

#include "batch/plan.h"
#include "core/pass.h"
#include "core/schedule.h"

namespace din {

/// What differs between steps besides the rows. It comes first in a batch.
struct BatchHeader {
  Rates rates;
  Index step = 0;           // from 1; in scoring, the one that would come next
  Index first_row = 0;      // where a scored batch's results go
  float average_scale = 0;  // see GatherRows
};

/// A loss is a mean over this batch, which may be a part of a step's.
struct LossShare {
  float gradient;  // its weight in the step's total
  double rows;     // of the step, that it stands for
};

/// Where each part of a batch lies, in bytes. After the header come each objective's share, dropout's seeds [B], what
/// Sharing describes, what the device needs for its share, the columns of the losses and the events' places, each
/// list's offsets, the numbers, and each bank's keys. What the device writes lies behind all that the host does.
struct BatchLayout {
  struct Keys {
    std::size_t place = 0;
    Index count = 0;
  };

  struct Spread {
    std::size_t offsets;
    std::size_t sources;
  };

  /// A graph input that is worked out for each row or event: such as labels, weights or places.
  struct Column {
    GraphInput input;
    std::size_t place;
  };

  /// The inputs of DrawNegativeKeys.
  struct Negatives {
    std::size_t draws;
    std::size_t clicked;
  };

  /// Throws InputError if the batch has 2^31 keys or more.
  BatchLayout(const Network& network, Mode mode, Extents extents, DeviceShare device = {});

  /// Returns for each list what has one: the groups, the rows, or a history's positions.
  static std::vector<Axis> owners_of_lists(const Network& network);

  bool holds(const Lookup& lookup) const { return mode != Mode::kScoring || lookup.origin.source == Origin::kAlways; }
  /// Returns whether the host writes the keys of one of the network's look-ups.
  bool packs(const Network& network, std::size_t lookup) const;
  bool packs(const GraphInput& column) const {
    return column.is_for_a_loss() || column.is_for_a_sequence() || !device.holds({column.value.axis});
  }

  Mode mode;
  Extents extents;
  DeviceShare device;
  std::size_t shares = 0;
  std::size_t seeds = 0;
  std::vector<Column> columns;
  std::vector<std::size_t> offsets;  // by list. Bags within a history have an empty one for each position of its slack
  std::size_t groups = 0;
  std::vector<Spread> spread;  // by history, if there are groups
  std::vector<std::size_t> numbers;
  std::map<Index, Negatives> negatives;     // by history, if the device draws them
  std::map<Index, std::size_t> row_events;  // [B] RowEvents for each history that lies on the device
  std::size_t data_rows = 0;                // [B]: the rows' numbers in the data, if the row features lie there
  std::map<Index, std::size_t> first_ids;   // by list, for bags that the device writes: as BatchPlan::offsets()
  /// By input of numbers, if the device gathers its vectors from words that the host packs: [R, NumberInput::words()].
  std::map<std::size_t, std::size_t> number_words;
  std::vector<Keys> banks;
  std::vector<Index> first_keys;  // by look-up, within its bank's keys
  std::size_t bytes = 0;
  std::size_t packed_bytes = 0;  // up to the last that the host writes
};

}  // namespace din
