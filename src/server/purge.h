#pragma once

#include <string>
#include <vector>

namespace din {

struct PurgeOptions {
  std::string model;  // It says how the lines are read.
  std::string journal;
  std::string events;              // the log that parts of the journal have been moved into, or nothing
  std::vector<std::string> users;  // to be forgotten first
};

/// Removes the lines of all forgotten users from a journal's files, and returns a summary for people. Each file is
/// replaced whole. Throws InputError if a server holds the journal, or at the end if a compressed part has such lines.
std::string purge_journal(const PurgeOptions& options);

}  // namespace din
