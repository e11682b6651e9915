// The keys of a config whose rows are made from a log.
#pragma once

#include "config/config.h"
#include "io/section.h"

namespace din {

/// Reads the log's own keys of `data`, once its tasks and its way of reading are known. Each split that it has gets the
/// log's path in `spec.files`.
LogSpec read_log(const Section& data, const Schema& schema, DataSpec& spec);

inline bool is_counter(const Section& feature, const Config& config) { return config.log && feature.has("counters"); }

/// Notes in a LogSpec where each input of a model comes from. Features come first, and all in the config's order.
class LogInputs {
 public:
  /// `fields` are by history.
  LogInputs(LogSpec& log, const std::vector<Section>& features, const std::vector<std::vector<Section>>& fields);

  /// Appends the counter's numbers to `columns`.
  void add_counter(const Section& feature, const std::string& scope, InputColumns& columns);
  /// If that feature is a vector, it becomes a column for each of its numbers.
  void bind_last_feature(const Section& feature, InputColumns& columns);
  /// Does the same for one of a forest's words, whose column may also be a number of an earlier counter.
  void bind_last_forest_word(const Section& feature, InputColumns& columns);
  /// The history's columns get its name in front, to tell them from the row's.
  void bind_history(const Section& history, HistorySpec& spec);

 private:
  LogKind read_log_kind(const Section& input) const;
  ValueSource source_of_row(const Section& input, const std::string& key, const StoredColumn& column);

  LogSpec& log_;
  Names pooled_;  // the columns that hold lists
};

/// Has the log read the columns that are no inputs. Call it once the rest of the config has been read.
void finish_log(const Section& root, Config& config);

/// Call it once all inputs have been read.
void mark_counters_by_item(Config& config);

/// Gives each of the items' vectors one column in the place of its numbers, which become that column's elements. The
/// model stays the same, and a row then holds one word for the vector. Only training reads such rows.
Config& gather_item_vectors(Config& config);

}  // namespace din
