#pragma once

#include "config/init/options.h"
#include "config/recipe/advice.h"
#include "data/events/spec.h"

namespace din {

/// A column that is to be an input.
struct InputRole : ColumnReading {
  enum Owner { kOfItem, kOfUser, kOfEvent };

  explicit InputRole(std::string column = {}, const ColumnReading& reading = {}, Owner of = kOfItem,
                     bool in_log = false)
      : ColumnReading(reading), name(std::move(column)), owner(of), is_in_log(in_log) {}

  std::string name;
  Owner owner;
  bool is_in_log;  // If not, it is in the catalogue or the users' table.
};

/// What din_init makes of the flags and of the files' first rows.
struct ColumnRoles {
  /// Throws InputError if the flags are at odds with each other or with the files.
  explicit ColumnRoles(const InitOptions& options);

  /// Returns a line for each column.
  std::string describe() const;

  Recipe recipe;  // with the lists and the derived columns that were found or are needed
  Names labels;
  Names values;
  std::string request;
  std::vector<InputRole> inputs;
  std::string action;          // the column that tells the main log's kinds of event apart, or nothing
  std::string earlier_action;  // likewise
  std::string vector_column;   // in the file of the items' vectors, unless that is a .npy array
  JoinSpec join;
  std::string left_out;

 private:
  void choose_outcomes(const InitOptions& options);
  void add_item_vectors(const std::string& path);
};

}  // namespace din
