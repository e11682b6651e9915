#pragma once

#include <set>

#include "api/flat_inputs.h"
#include "export/onnx/graph.h"

namespace din {

/// The inputs of an exported graph, as serve/flat_inputs.h lays them out, and the way from them to a network's inputs.
/// Whatever has a value for each event or each id of a bag stays packed here: [n, W].
class OnnxInputs {
 public:
  using Name = OnnxGraph::Name;

  /// Declares all inputs.
  OnnxInputs(OnnxGraph& graph, const SavedModel& model, bool has_one_history);

  /// If so, each history is one list, which all rows share.
  bool has_one_history() const { return has_one_history_; }

  /// Returns the number of rows, as [1].
  Name row_count();
  /// Returns those values, which have one for each row, without that of a stand-in row.
  Name of_given_rows(const Name& values);

  /// Returns a line for each input, for people.
  const std::string& description() const { return description_; }

  /// Returns the table rows of one column of ids, as integers [n, parts].
  Name table_rows(Axis axis, Index column);
  Name embeddings(const Lookup& lookup);
  Name numbers(const NumberInput& input);
  /// Returns the numbers in one field of a history's events, as [n].
  const Name& numbers_of(Index history, Index field) const { return layout_.histories[history].fields[field].values; }
  const Name& history_offsets(Index history) const { return layout_.histories[history].offsets; }
  const Name& bag_offsets(const Lookup& lookup) const {
    return column_at(lookup.origin.axis, lookup.origin.first_column).offsets;
  }

 private:
  /// Gives the row features one row if they have none. Runtimes fail on empty tensors in Reshape, MatMul and Scan.
  void add_stand_in_row();
  const FlatColumn& column_at(Axis axis, Index column) const {
    return axis == Axis::rows() ? layout_.row_features[column] : layout_.histories[axis.number].fields[column];
  }
  /// `count` names the input's first extent.
  void declare(const Name& name, int type, const std::string& count, Index width, const std::string& meaning);
  void declare_column(const FlatColumn& flat, const std::string& count);
  Name rows_of_ids(const Name& ids, const TableIndex& table);

  OnnxGraph& graph_;
  const SavedModel& model_;
  FlatLayout layout_;
  bool has_one_history_;
  Name given_rows_;  // their count, [1]
  std::set<Name> declared_;
  std::string description_;
};

}  // namespace din
