#pragma once

#include "data/events/forgotten_users.h"
#include "data/events/table.h"

namespace din {

enum AttributeOwner { kOfItems, kOfUsers };

/// One change of an item or a user.
struct AttributePost {
  enum Kind { kSet, kDelete, kForget };

  /// A value as it was posted: none for null, one text, or the texts of a list.
  struct Value {
    Names texts;
    bool is_list = false;
  };

  Kind kind = kSet;
  std::string id;  // A journal has only the hash of a forgotten user's.
  Time since = -kEndOfTime;

  std::vector<std::uint32_t> words;    // These four are for kSet. This is a row of the model's columns,
  std::vector<bool> is_given;          // of which it changes only some, by column.
  std::map<std::string, Value> cells;  // All that was posted of an item, by the columns' dotted names.
  std::string fingerprint_of_cells;    // of what the catalogue's file had in those, or empty

  std::string hash;  // These two are for kForget.
  ForgottenUsers::Past past;
};

/// Some changes in their order, with dictionaries of their own.
struct AttributePosts {
  AttributeOwner owner = kOfItems;
  Vocabularies dictionaries;  // by column
  std::vector<AttributePost> all;
};

/// Returns for each post the code of the user whom it forgets, or 0.
std::vector<std::uint32_t> users_forgotten_by(const AttributePosts& posts, const Vocabulary& users);

}  // namespace din
