#pragma once

#include "data/events/spec.h"
#include "data/formats/encoders.h"
#include "data/rows/schema.h"

namespace din {

/// Writes the rows of a log as a file.
class RowFile {
 public:
  /// Adds a column of the rows, unless it has been added. Its `depth` counts its levels of lists. Returns whether it is
  /// new.
  bool add(const std::string& name, bool is_number, int depth, bool has_all_digits = false);

  void add_inputs(const LogSpec& spec, const Schema& schema);

  /// Adds a column, before those others, whose text `text_of` gives for a row's number. That of a list is JSON.
  void add_computed(const std::string& name, int depth, std::function<std::string(Index row)> text_of);

  void write(const OpenRecords& rows, const Path& path, const std::string& format) const;

 private:
  std::vector<WantedColumn> wanted_;
  ResultColumns written_;
  std::vector<std::function<std::string(Index)>> computed_;
};

}  // namespace din
