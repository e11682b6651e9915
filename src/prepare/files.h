#pragma once

#include <string>

#include "formats/source.h"

namespace din {

/// What din_prepare reads. Each may be empty.
struct LogFiles {
  std::string events;
  std::string items;
  std::string users;
  std::string history_log;
  std::string requests;  // rows to be scored
};

/// Calls `visit(record)` for each row of at most so many blocks.
template <class Visit>
void for_records(RecordSource& source, const Visit& visit, Index most_blocks = Index{1} << 62) {
  struct Sink : RecordSink {
    explicit Sink(const Visit& given) : function(given) {}
    void add(Record& record) override { function(record); }
    const Visit& function;
  } sink(visit);
  for (std::unique_ptr<RecordBlock> block; most_blocks-- > 0 && (block = source.next());) block->parse(sink);
}

}  // namespace din
