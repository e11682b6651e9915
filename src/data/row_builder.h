#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/dataset.h"
#include "data/vocabulary.h"

namespace din {

/// Which rows of a file a reader keeps, when some groups are held out for validation.
/// A hash of the group's id decides, so the split is the same for every seed and row order.
struct Holdout {
  double fraction = 0;
  bool keep_held_out = false;
};

struct RowOptions {
  bool needs_labels = true;  // if not, a label may be empty
  bool keeps_groups = false;
  Holdout holdout;
};

/// Turns the cells of one block of rows into a Dataset. It knows what a label and an id are, and no file format.
///
/// Builders run side by side and only read the shared vocabularies. In a training file, an id that these lack gets a
/// provisional row; admit() then gives the real ones, block after block, so ids are numbered as one thread would.
class RowBuilder {
 public:
  using Cells = std::vector<std::string_view>;

  RowBuilder(const Schema& schema, const RowOptions& options, std::string file, const Vocabularies& known,
             bool admits_new_ids);

  /// Sets the place that errors name.
  void set_line(Index line) { line_ = line; }
  /// Throws InputError for the current line.
  [[noreturn]] void refuse(std::string_view cause, std::string_view way_out) const;

  /// Starts a row. If that returns true, add_singles() and then add_history() for each history must follow.
  bool begin_row(std::string_view label, std::string_view group);
  /// One cell for each of Schema::singles().
  void add_singles(const Cells& ids);
  /// One list for each of HistorySpec::lists(). Keeps the newest events.
  void add_history(std::size_t history, std::span<const Cells> fields);

  /// Adds the new ids to `vocabularies`, which are those given as `known`, and corrects the rows.
  void admit(Vocabularies& vocabularies);
  const Dataset& rows() const { return rows_; }

 private:
  float parse_label(std::string_view text) const;
  std::uint32_t row_of(std::size_t table, std::string_view id);

  const Schema& schema_;
  std::vector<IdColumn> singles_;
  std::vector<std::vector<IdColumn>> lists_;  // by history
  RowOptions options_;
  std::string file_;
  const Vocabularies& known_;
  Vocabularies fresh_;  // empty unless new ids are admitted
  Dataset rows_;
  Index line_ = 0;
};

}  // namespace din
