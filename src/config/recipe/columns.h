// The columns of the prepared rows.
#pragma once

#include <set>

#include "config/recipe/recipe.h"
#include "data/events/lines.h"

namespace din {

inline std::string seen_key_for(const std::string& item) { return item + "__seen"; }

struct Attribute {
  enum Kind { kId, kList, kNumber };

  std::string source;  // its column in the file that it comes from
  std::string name;    // its key in the prepared rows
  Kind kind = kId;
  std::string table;  // empty for a number
};

using Attributes = std::vector<Attribute>;

struct HistoryField {
  enum From { kItem, kLog, kAge };

  Attribute values;
  From from;
  std::size_t index;   // among the item's attributes, or the log's
  std::string target;  // a row's key, or empty
};

/// What a recipe comes to. Throws InputError if it names a column in vain, or leaves histories without a target.
struct Columns {
  explicit Columns(const Recipe& recipe);

  /// One line for each, for people.
  std::string describe(const Recipe& recipe) const;
  /// Returns the key under which a row to be scored lists all the items that its user has clicked.
  std::string seen_key() const { return seen_key_for(of_item[0].name); }
  bool is_in_history(const Attribute& attribute) const;

  std::string label = "label";
  std::string user;
  std::string time;
  Attributes of_item;  // its id, the catalogue's columns, and then the events' item fields
  Attributes of_user;
  Attributes of_event;  // and last the weight, if there is one
  Attributes of_log;    // what histories take from their log itself
  std::vector<HistoryField> history;

 private:
  Attribute attribute(const Recipe& recipe, const std::string& source, const std::string& name);
  void add_log_field(const Recipe& recipe, const std::string& flag);

  std::set<std::string> names_{label};
  std::set<std::string> tables_;
  Names sources_;
};

}  // namespace din
