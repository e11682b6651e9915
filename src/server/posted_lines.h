#pragma once

#include <set>

#include "server/json_body.h"
#include "server/live_feed.h"

namespace din {

/// Turns posted rows of one kind into lines of the journal, which every model of a feed can read.
class PostedLines {
 public:
  /// What the answer is to say of a request's rows.
  struct Remarks {
    std::set<std::string> missing;  // columns that a model reads
    std::set<std::string> ignored;  // keys of an item or a user that are no columns of its table
  };

  /// The feed must outlive this. Throws InputError for users if no model has a table of them.
  PostedLines(Journal::Kind kind, LiveFeed& feed);

  /// Returns a row's line, with its newline. Throws InputError, calling the row `name`.
  std::string line_of(const JsonValue& row, const std::string& name, Remarks& remarks) const;

 private:
  void add_columns_of(const LogSpec& spec);
  void require_keys(const JsonValue& row, const std::string& name) const;

  Journal::Kind kind_;
  const LiveFeed& feed_;
  const PostedTimes& times_;
  Names keys_;          // A posted row must have a value for these,
  Names others_;        // and gets null for any of these that it lacks.
  Names time_columns_;  // It gets null for these too, of which only the event's own is ever missed.
  std::string user_;    // It is empty for items, and if it is derived.
};

}  // namespace din
