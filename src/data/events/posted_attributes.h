#pragma once

#include <string>

#include "data/events/store.h"

namespace din {

/// Writes and reads a journal's lines of items, or of users.
///
/// A line sets the columns that it names under `_given`, or before version 4 all of them. It holds from its `_since`
/// on, or before version 3 at all times, unless the table's row has changed since it was written. For that, each line
/// from version 2 on has a fingerprint of the row that the server had loaded, with a hash for each column that its
/// model read. A table with times needs none, since its rows take turns with the posts.
class PostedAttributes {
 public:
  static constexpr std::array kFiles{"_items.jsonl", "_users.jsonl"};  // by AttributeOwner
  static constexpr const char* kGivenKey = "_given";
  static constexpr const char* kForgottenKey = "_forgotten";

  /// The store must outlive this.
  PostedAttributes(const EventStore& store, AttributeOwner owner);

  /// Returns how the table is written. Without a catalogue, an item is only its id.
  const AttributeFile& layout() const { return layout_; }

  /// Returns whether a posted key is one of those that din adds to a line.
  static bool is_own_key(std::string_view key);

  /// Gives each of a request's lines its fingerprints and its time. That is `usual_time`, unless it has the table's
  /// column of times. Throws InputError.
  void complete(const std::string& name, std::string& lines, Time usual_time) const;

  /// These two return a whole line.
  std::string line_that_deletes(std::string_view item, Time since) const;
  static std::string line_that_forgets(std::string_view user, ForgottenUsers::Past past);

  /// Parses lines of the journal, and returns those that still hold. Throws InputError.
  AttributePosts parse(const std::string& name, const std::string& lines, Index first_line) const;

 private:
  std::string fingerprint_of(std::string_view id) const;
  /// Returns by column whether those keys give it. Throws InputError if a derived one has only some of its sources.
  std::vector<bool> columns_given_by(const Names& keys, const Record& record) const;

  const EventStore& store_;
  AttributeOwner owner_;
  AttributeFile layout_;
  std::vector<Names> sources_;  // by column: itself, or the columns that it is derived from
  Names sources_of_filter_;
};

/// Returns the folders of the journals among a log's inputs.
std::vector<Path> journal_folders(const LogFile& log);

/// Adds the users that the journal in that folder has forgotten. Throws InputError.
void read_forgotten_users(const Path& folder, ForgottenUsers& users);

}  // namespace din
