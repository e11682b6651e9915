#pragma once

#include "core/thread_pool.h"
#include "data/events/filtered_events.h"
#include "data/events/table.h"

namespace din {

/// The lines of one file or part, parsed, in its own order and with dictionaries of its own.
struct Segment {
  struct Chunk {
    std::span<const std::uint32_t> words;  // whole lines, as an EventTable has them
    bool is_of_journal;
  };

  std::vector<Chunk> chunks;
  Vocabularies dictionaries;  // of the users, the items and each column
  Index lines_read = 0;       // with those that were dropped
  Tally dropped;
  Names absent;
  std::vector<std::shared_ptr<const void>> owners;  // of the chunks
  FilteredEvents filtered;
};

/// Parses the file, or its `read.only_part`. Rows that `are_requests` may lack any key: their time is then kEndOfTime.
/// Throws InputError.
Segment parse_segment(const LogFile& file, const LogSpec& spec, ThreadPool& pool, bool are_requests = false);

/// Parses some more lines of the main log into wide ones. They may lack any column but the keys. `times` has read those
/// before them, so that all have one unit, and it changes only if they are sound. Throws InputError.
Segment parse_more_events(const LogSpec& spec, const OpenRecords& open, TimeParser& times);

/// Returns a log's segments. Those of a large log are kept in the cache, one file for each part, so that only a new or
/// changed part is parsed. Throws InputError.
std::vector<Segment> load_segments(const LogFile& file, const LogSpec& spec, ThreadPool& pool);

/// Removes the cached segments that have long been out of use.
void remove_old_segments(const CacheSpec& cache);

/// Returns the folder for the working files of so many lines, or nothing if they are to be held in memory.
Path paging_folder(const CacheSpec& cache, Index lines);

}  // namespace din
