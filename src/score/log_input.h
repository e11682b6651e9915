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

/// A model that Python's estimators have saved holds its log. This gives `log` those of its files that no flag names.
void take_saved_log(const Path& model, LogScoring& log);

/// Throws InputError unless the flags name either rows or a log, and for a log what is to be scored,
/// which a command that `recommends` must not say.
void check_log_flags(const std::string& input, const LogScoring& log, bool recommends = false);

/// Returns how those files are read: as the model's own were, but for what the flags say. `read` has the events' format
/// and encoding, if flags gave them. Throws InputError.
LogSpec log_spec_for(const LogScoring& log, const ReadOptions& read, const TableFlags& flags, const Config& model);

/// Returns the options for a file of requests to that log, such as --pairs, whose flags start with `prefix`.
ReadOptions options_for_requests(const LogSpec& spec, const TableFlags& flags, const std::string& prefix);

OpenRecords requests_opener(const LogSpec& spec, const FlaggedFile& file, const std::string& flag);

/// Reads the log, and returns the rows to be scored.
OpenRecords log_opener(const LogScoring& log, const ReadOptions& read, const TableFlags& flags, const Names& kept,
                       const Config& model, ThreadPool& pool);

}  // namespace din
