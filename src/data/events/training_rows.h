#pragma once

#include "data/events/catalogue_rows.h"
#include "data/events/log_index.h"

namespace din {

/// What a shortlist is validated on.
struct HeldOutLog {
  std::shared_ptr<LogIndex> index;
  std::array<HeldOutClicks, 3> clicks;  // by Split
  std::vector<Index> training_clicks;   // by the item's code
};

/// Returns the rows that a log gives for a model with so many tables. Their histories are ranges of its events. For a
/// shortlist it also fills `held_out`. Throws InputError for a bad line, an empty split, or labels from which nothing
/// can be learned.
Splits splits_of_log(const LogSpec& spec, const Schema& schema, std::size_t tables, ThreadPool& pool,
                     HeldOutLog& held_out);

}  // namespace din
