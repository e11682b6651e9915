#pragma once

#include <cstdint>
#include <vector>

#include "core/graph.h"
#include "data/schema.h"
#include "data/vocabulary.h"
#include "models/model.h"
#include "tables/tables.h"

namespace din {

/// Neighbouring id columns whose tables share a bank. Their keys lie interleaved, [rows, columns], so the gathered
/// rows are already the columns' embeddings side by side: one input of the graph, with no copy.
struct Lookup {
  enum Source { kAlways, kGivenNegatives, kSampledNegatives };  // scoring leaves negatives out

  Source source = kAlways;
  Value value;  // its axis says whether the ids are a Dataset's singles or those of a list
  std::size_t bank = 0;
  Index first_column = 0;
  std::vector<std::uint32_t> first_keys;  // of each column's table
};

/// A model's graph, and the look-ups that feed it. It holds no weights, and never changes.
class Network {
 public:
  Network(const Schema& schema, const std::vector<TableSpec>& tables, const Vocabularies& vocabularies,
          const ModelSpec& model);

  const Graph& graph() const { return graph_; }
  const TableLayout& tables() const { return tables_; }
  const std::vector<Lookup>& lookups() const { return lookups_; }

  Value labels() const { return labels_; }
  const ModelOutputs& outputs() const { return outputs_; }
  Value loss() const { return loss_; }
  float auxiliary_weight() const { return auxiliary_weight_; }

 private:
  /// One value for each run of columns that share a bank.
  std::vector<Value> embed(Axis axis, Index first_column, const std::vector<IdColumn>& columns,
                           Lookup::Source source = Lookup::kAlways);
  Value embed_negatives(const HistorySpec& history, const ModelSpec& model, Value events);

  Graph graph_;
  TableLayout tables_;
  std::vector<Lookup> lookups_;
  Value labels_;
  ModelOutputs outputs_;
  float auxiliary_weight_;
  Value loss_;
};

}  // namespace din
