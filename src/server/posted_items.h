#pragma once

#include <map>
#include <string>

#include "data/events/store.h"

namespace din {

/// Decides between a posted item and the catalogue's row: the post holds until that row changes. For that, each line of
/// the journal has a fingerprint of the row that the server had loaded, with a hash for each column that its model
/// read. Every item must pass through here before it enters the store.
class PostedItems {
 public:
  /// The key of the fingerprint. Lines of version 1 lack it, and always hold.
  static constexpr const char* kFingerprintKey = "_catalogue_row";

  /// The store must still have the catalogue as it was read, and must outlive this.
  explicit PostedItems(const EventStore& store) : store_(store), catalogue_size_(store.catalogue_size()) {}

  /// Parses the lines of a request, and gives each its fingerprint. Throws InputError.
  AttributeRows admit(const std::string& name, std::string& lines);

  /// Parses lines of the journal, and returns those that still hold. Throws InputError.
  AttributeRows replay(const std::string& name, std::string lines, Index first_line);

 private:
  const std::string& fingerprint_of(std::string_view item);

  const EventStore& store_;
  Index catalogue_size_;
  std::map<std::string, std::string, std::less<>> fingerprints_;  // by item, from before its first post
};

}  // namespace din
