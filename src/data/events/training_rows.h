#pragma once

#include "data/events/catalogue_rows.h"
#include "data/events/log_index.h"
#include "data/events/replay.h"

namespace din {

/// What a shortlist, or an update, is validated on.
struct HeldOutLog {
  std::shared_ptr<LogIndex> index;
  std::array<HeldOutClicks, 3> clicks;  // by Split
  std::vector<Index> training_clicks;   // by the item's code; an update's are those of its older rows
  NewRows new_rows;                     // of an update
};

/// Returns the rows that a log gives for a model with so many tables. Their histories are ranges of its events. For a
/// shortlist or an update it also fills `held_out`. Throws InputError for a bad line, an empty split, or labels from
/// which nothing can be learned. An update that lacks new rows or training rows gets no splits at all.
Splits splits_of_log(const LogSpec& spec, const Schema& schema, std::size_t tables, ThreadPool& pool,
                     HeldOutLog& held_out);

}  // namespace din
