#pragma once

#include "io/section.h"

namespace din {

/// history.jsonl, which has a line for each call. It grows for years, so only its end is read.
class UpdateHistory {
 public:
  /// Drops a last line that a kill has cut short. Throws InputError if din has not written the file.
  explicit UpdateHistory(Path file);

  /// Returns the newest lines, oldest first: those of some thousand calls.
  const std::vector<Json>& lines() const { return lines_; }
  /// Returns once the line is on the disk.
  void append(const Json& line);

 private:
  Path file_;
  std::vector<Json> lines_;
};

/// Returns JSON in one line. A label or a column whose name is not UTF-8 gets replacement characters.
inline std::string text_of_line(const Json& line) { return line.dump(-1, ' ', false, Json::error_handler_t::replace); }

/// Returns a line with the keys that all have. `as_of` is a text or null.
Json history_line(const Json& as_of, const std::string& model, const std::string& decision, const std::string& reason);

}  // namespace din
