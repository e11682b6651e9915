#pragma once

#include <string>

#include "data/events/store.h"

namespace din {

/// Reads the journal's lines of items. A post holds from its time on, unless the catalogue's row has changed since it
/// was made. For that, each line has a fingerprint of the row that the server had loaded, with a hash for each column
/// that its model read. A catalogue with times needs none, since its rows take turns with the posts.
class PostedItems {
 public:
  static constexpr const char* kFile = "_items.jsonl";
  /// Lines of version 1 lack the fingerprint, and lines before version 3 the time. Those hold at all times.
  static constexpr const char* kFingerprintKey = "_catalogue_row";
  static constexpr const char* kSinceKey = "_since";

  /// The store must outlive this.
  explicit PostedItems(const EventStore& store) : store_(store) {}

  /// Parses the lines of a request, and gives each its fingerprint and its time. That is `usual_time`, unless it has
  /// the catalogue's column of times. Throws InputError.
  AttributeRows admit(const std::string& name, std::string& lines, Time usual_time) const;

  /// Parses lines of the journal, and returns those that still hold. Throws InputError.
  AttributeRows replay(const std::string& name, std::string lines, Index first_line) const;

 private:
  std::string fingerprint_of(std::string_view item) const;

  const EventStore& store_;
};

/// Returns the files of posted items in the journals among a log's inputs, but for the one that is `skipped`.
std::vector<Path> files_of_posted_items(const LogFile& log);

}  // namespace din
