#pragma once

#include "config/config.h"

namespace din {

/// A file that a flag names, and the flags that say how it is written.
struct FlaggedFile {
  std::string path;
  TableFlags flags;
};

/// What din_score is told of a log. The flags of the events are those of an input.
struct LogScoring {
  std::string events;
  FlaggedFile items;
  FlaggedFile users;
  FlaggedFile earlier;
  std::string item_vectors;
  std::string since;
  std::string as_of;
  FlaggedFile pairs;
};

/// Throws InputError unless the flags name either rows or a log, and for a log what is to be scored.
void check_log_flags(const std::string& input, const LogScoring& log);

/// Reads those files as the model's own were read, but for what the flags say, and returns the rows to be scored.
/// `read` has the events' format and encoding, if flags gave them. Throws InputError.
OpenRecords log_opener(const LogScoring& log, const ReadOptions& read, const TableFlags& flags, const Names& kept,
                       const Config& model, ThreadPool& pool);

}  // namespace din
