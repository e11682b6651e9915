// Makes impressions of a log's lines.
#pragma once

#include "data/events/table.h"

namespace din {

/// Returns the main log with the columns that a Join needs after its own. Lines of that layout are *wide*.
LogFile with_join_columns(const LogSpec& spec);

/// Joins the wide lines of one impression into the earliest. That gives the time and the context, and the others set
/// its outcomes. Each outcome changes at most once, and a wide line says when, and what it was before.
class Join {
 public:
  struct Outcome {
    std::string name;
    bool is_flag;
    Index word;       // of its last value
    Index time_word;  // Two words have the time from which that holds, and the next has the value before.
    std::optional<Time> window;
    bool joins_by_user_and_item;
    bool is_zero_if_blank;

    Time known_at(const std::uint32_t* line) const { return EventTable::time_in(line + time_word); }
    std::uint32_t word_before(const std::uint32_t* line) const { return line[time_word + 2]; }
  };

  struct Counts {
    Index joined = 0;         // lines that went into an earlier one
    Index joined_clicks = 0;  // those of them that have a label of 1
    Index lone_clicks = 0;    // such lines that found no earlier one
    Index unmatched = 0;      // lines that found none, and lack a user or an item
    Index shared_ids = 0;     // lines whose event id another user has too
  };

  explicit Join(const LogSpec& spec);

  const std::vector<Outcome>& outcomes() const { return outcomes_; }
  const std::vector<StoredColumn>& columns() const { return columns_; }

  /// Completes a line as it was parsed. An outcome from the spec's `as_of` on is taken back.
  void complete(std::uint32_t* line) const;

  /// Returns whether a complete line has anything that another could join it by.
  bool has_key(const std::uint32_t* line) const;
  /// For two lines of one user and item.
  bool may_join(const std::uint32_t* one, const std::uint32_t* other) const;

  /// Joins complete lines in order of time. The impressions move up, and so do their entries of `file_order`.
  Counts run(EventTable& lines, std::span<std::uint32_t> file_order, ThreadPool& pool, const Path& pages) const;

 private:
  class Pass;

  void fold(const std::uint32_t* line, std::uint32_t* impression) const;

  std::vector<StoredColumn> columns_;
  std::vector<Outcome> outcomes_;
  Index id_word_;
  Index request_word_;
  Index click_word_;  // It is 1 in a line that came with a label of 1, and 2 if that joins by user and item.
  bool has_requests_;
  bool joins_by_user_and_item_;
  Time as_of_;
};

}  // namespace din
