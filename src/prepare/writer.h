#pragma once

#include <array>

#include "events/splitter.h"
#include "io/drafts.h"
#include "prepare/log.h"
#include "prepare/rows.h"

namespace din {

struct WrittenRows {
  std::array<Index, 3> rows{};  // by Split, like the next
  std::array<Index, 3> clicks{};
  Index users = 0;
  Time first = kEndOfTime;
  Time last = -kEndOfTime;
  Time last_trained = -kEndOfTime;
  Time first_tested = kEndOfTime;
};

/// Writes each target's row, and its negatives' if they are drawn, to the file of its split.
WrittenRows write_labelled_rows(Log& log, const Recipe& recipe, const Columns& columns, const Splitter& splitter,
                                std::span<OutputFile, 3> files, Tally& tally);

/// Writes a row for each request, in their order. If it `lists_seen`, each row also has all of its user's clicked
/// items.
void write_requested_rows(Log& log, const Recipe& recipe, const Columns& columns, bool lists_seen, OutputFile& file,
                          Tally& tally);

}  // namespace din
