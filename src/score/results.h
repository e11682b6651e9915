#pragma once

#include <array>
#include <charconv>
#include <optional>

#include "core/progress.h"
#include "data/formats/encoders.h"
#include "dist/team.h"
#include "io/drafts.h"
#include "io/files.h"

namespace din {

/// Packs a number with the fewest digits that read back as the same one.
template <class Number>
void append_number(Number number, std::string& cells) {
  std::array<char, 32> digits{};
  PackedCell{{digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr}}.append_to(cells);
}

/// Each rank's `own` bytes, in order of rank, for rank 0 alone to `use`.
void collect(Team& team, const std::string& own, const std::function<void(const std::string&)>& use);

struct ResultOptions {
  std::string output;  // `-` is standard output
  std::string format;  // empty: the extension decides
  bool raw = false;
};

/// The file that rank 0 writes for all ranks, which make the same calls. It appears whole, or not at all.
class ResultFile {
 public:
  ResultFile(const ResultOptions& options, const ResultColumns& columns, Team& team);

  /// Rank after rank. Shows the progress.
  void write(const std::string& cells, Index input_rows);
  /// Shares so many input rows out among the ranks, `slice` for each at a time. `cells_of(first, end)` gives theirs.
  void write_shared(Index input_rows, Index slice, const std::function<std::string(Index, Index)>& cells_of);
  /// Logs what was `done` to how many rows.
  void commit(std::string_view done);

 private:
  Team& team_;
  std::unique_ptr<Encoder> encoder_;
  std::optional<OutputFile> file_;
  Stopwatch running_;
  StatusLine status_;
  Index input_rows_ = 0;
};

}  // namespace din
