#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "core/errors.h"
#include "io/files.h"

namespace din::test {

/// A new folder that goes away with the test.
class Scratch {
 public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  const Path& path() const { return path_; }
  std::string operator/(const std::string& name) const { return (path_ / name).string(); }
  /// Returns the file's path.
  std::string write(const std::string& name, std::string_view text) const;

 private:
  Path path_;
};

/// Rows in the dien layout, written with a space for TAB and a bar for 0x02.
std::string dien_rows(std::string text);

/// Replaces each row of a JSON Lines file by the rows that `expand` returns for it and its line number, from 1.
void expand_json_rows(const Path& path, const std::function<std::vector<nlohmann::json>(nlohmann::json, int)>& expand);

/// The cells of a CSV file without quotes, line by line.
std::vector<std::vector<std::string>> csv_cells(const std::string& text);
/// Returns all the scores, row by row, of a file of din_score's with no other column.
std::vector<float> read_scores(const Path& path);

Path source_folder();
/// Returns the folder of data that is no part of the repository: where `variable` says, or else at `usual` in
/// ../shared. If that is missing, the running test gets the property kLacksRealData, which lets it skip in CI.
Path outside_folder(const char* variable, const std::string& usual);
inline constexpr const char* kLacksRealData = "lacks_real_data";

/// Matches text that holds every one of `parts`.
testing::Matcher<std::string> says(const std::vector<std::string>& parts);

/// The message of the `Error` that `action` throws.
template <class Error = InputError, class Action>
std::string refusal(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was refused";
}

struct Finished {
  int status;
  std::string out;
  std::string err;
};

/// Runs a shell line in `folder`, with din's programs on the PATH.
Finished run_command(const Scratch& folder, const std::string& line);

}  // namespace din::test
