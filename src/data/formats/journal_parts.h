// The files of din_serve's journal. They are JSON Lines, with a line for each posted row.
//
// From version 2 on, a line that has a TAB after its opening brace is followed by more lines of its request. So a
// reader can tell a request that a crash has cut short, and to any other tool the mark is white space. Version 1 has no
// such marks, and each of its lines stands alone. From version 3 on, a later line may have the event_id of an earlier
// one, and each line of items has the time from which it holds. Version 4 adds the file of users, lines that set only
// some columns, lines that delete an item or forget a user, and places in a stream.
#pragma once

#include <limits>

#include "io/text.h"

namespace din {

inline constexpr Index kJournalVersion = 4;

/// A line that has come through the replicas' stream ends with this member, which has its place there.
inline constexpr const char* kStreamPlaceKey = "_stream";

std::string journal_part_name(Index number);

/// Returns the number in a name that journal_part_name() gave, also after gzip or zstd, and 0 for any other name. The
/// number starts with a zero, so a user's journal-20240301.jsonl has none.
Index journal_part_number(const Path& path);

/// Marks some lines, each of which is a JSON object, as those of one request.
std::string as_one_request(std::string_view lines);

/// Returns how many bytes at the start of a file's `text` are whole requests. The last may lack only its newline.
std::size_t size_of_whole_requests(std::string_view text);

/// Streams the whole requests among a file's first bytes. What follows them has never been acknowledged.
std::unique_ptr<TextSource> open_whole_requests(const Path& path,
                                                std::size_t most_bytes = std::numeric_limits<std::size_t>::max());

}  // namespace din
