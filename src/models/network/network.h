#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "core/graph.h"
#include "data/rows/schema.h"
#include "models/model.h"
#include "tables/index.h"
#include "tables/layout.h"

namespace din {

/// Where some words of a batch come from.
struct Origin {
  enum Source { kAlways, kGivenNegatives, kSampledNegatives, kItemSample };  // Scoring has only the first.

  Axis axis;  // a Dataset's row features, the events of a history, or the row features of a shortlist's sample
  Index first_column = 0;
  Source source = kAlways;

  bool is_sampled() const { return source == kSampledNegatives; }
};

/// Neighbouring id columns whose tables share a bank. Their keys lie interleaved, [rows, keys], so the gathered
/// rows are already the columns' embeddings side by side: one input of the graph, with no copy.
/// A column of bags, or one whose parts must be added or multiplied, has a look-up of its own.
struct Lookup {
  struct Column {
    std::string name;
    std::size_t table;
    std::uint32_t first_key;  // of the table
    Index parts;
    std::uint32_t drop_threshold;  // for id dropout
  };

  Origin origin;
  Value value;  // for bags, its axis is a list of their own, with one entry for each of the origin's
  std::size_t bank = 0;
  std::vector<Column> columns;
  Index keys = 0;  // for one row, event or id of a bag

  bool is_bag() const { return value.axis != origin.axis; }
};

/// Words that enter the graph as they were read: all the numbers of a row or of an event, or the columns of a forest.
struct NumberInput {
  /// Neighbouring columns of the origin, or one column that names a row of Dataset::vectors.
  struct Run {
    Index first_column;
    Index width;
    bool is_vector = false;

    Index words() const { return is_vector ? 1 : width; }
  };

  bool has_vectors() const { return std::ranges::any_of(runs, &Run::is_vector); }
  /// Returns how many of the origin's words it reads.
  Index words() const {
    Index count = 0;
    for (const Run& run : runs) count += run.words();
    return count;
  }

  Origin origin;  // Its first column is 0.
  Value value;    // the runs side by side
  std::vector<Run> runs;
  std::vector<std::string> names;  // one for each number, or the forest's
  const ForestFeature* forest = nullptr;
};

/// A model's graph, and where its inputs come from. It holds neither weights nor the tasks' losses. The schema must
/// outlive it.
class Network {
 public:
  /// How a history's events are chosen.
  struct Search {
    RetrievalSpec spec;
    InputColumns fields;  // those with a target
    Index first_target;   // among the row features
    Value target;         // [B, E]
    Value events;         // [N, E]
    bool learns_positions;
    Value projections;                  // [E, bits], for kLsh
    std::unique_ptr<Network> embedder;  // null for kCategory
  };

  /// The history that a sequence encoder reads.
  struct Sequence {
    Index history;
    Index max_length;
    Index age_field = -1;  // among its events' words
  };

  Network(const Schema& schema, const TableIndexes& tables, const ModelSpec& model);
  /// An embedder: it has one history with these fields, and only looks its events() up.
  Network(TableLayout tables, const InputColumns& fields);

  const Graph& graph() const { return graph_; }
  /// Training adds its objectives through this, before anything else reads the graph.
  Graph& graph() { return graph_; }
  /// Returns the vectors [size, E] of a shortlist's sample of items, which each training batch then holds.
  Value embed_item_sample(const Schema& schema, Index first_history, Index size);

  Precision scoring_precision() const { return scoring_precision_; }
  const Tasks& tasks() const { return tasks_; }
  const TableLayout& tables() const { return tables_; }
  const std::vector<Lookup>& lookups() const { return lookups_; }
  const std::vector<NumberInput>& numbers() const { return numbers_; }
  /// A batch's lists: the histories, then one for each look-up of bags.
  Index list_count() const { return list_count_; }

  /// The look-up of that field of a history's events, if it holds bags.
  const Lookup* bag_of(Index history, Index field) const;
  /// Null if the model sees all of that history.
  const Search* search(Index history) const { return searches_.contains(history) ? &searches_.at(history) : nullptr; }
  const std::optional<Sequence>& sequence() const { return sequence_; }
  bool reads_bank(std::size_t bank) const {
    return std::any_of(lookups_.begin(), lookups_.end(), [&](const Lookup& lookup) { return lookup.bank == bank; });
  }
  Value events() const { return events_; }
  Value seeds() const { return seeds_; }
  /// Returns whether training needs the seeds.
  bool has_dropout() const { return has_dropout_; }
  /// Returns the tasks' outputs side by side, [B, tasks].
  Value task_outputs() const { return task_outputs_; }

  /// Where a model with a sampling correction keeps it.
  struct Correction {
    static constexpr const char* kName = "sampling_correction";  // a statistic, with a number for each row of the table
    Index column;                                                // of the item, among the row features
    std::size_t table;
  };

  const std::optional<Correction>& correction() const { return correction_; }

 private:
  /// Neighbouring columns that give one value: numbers, ids that share a bank, a bag, or a forest's.
  struct ColumnRun {
    Origin origin;
    std::span<const InputColumn> columns;
  };

  /// With `by_owner`, a shortlist reads a run whole or not at all, and as the user's or the item's. A sample has only
  /// the last.
  std::vector<ColumnRun> runs_of(Origin origin, const InputColumns& columns, bool by_owner) const;
  /// Returns a value for each run. That of a residual forest is absent.
  Values embed_runs(const std::vector<ColumnRun>& runs);
  Values embed(Origin origin, const InputColumns& columns);
  /// Returns a value for each run of numbers. They share one input and one operation.
  Values encode(const std::vector<ColumnRun>& runs);
  Value embed_fields(Origin origin, const HistorySpec& history, const InputColumns& columns);
  /// Embeds the features in their order, and shares them out between the user and the item.
  void embed_by_owner(Origin origin, const InputColumns& features, Embedded& batch);
  void add_correction(const Schema& schema, const TableIndexes& tables);
  Value look_up(Origin origin, std::span<const InputColumn> run);
  Value apply_forest(Origin origin, const ForestFeature& feature, Index words);
  /// Gives `embedded` its context and the inputs of a sequence encoder.
  void embed_sequence(const HistorySpec& history, EmbeddedHistory& embedded);
  void add_search(const Schema& schema, std::size_t history, const EmbeddedHistory& embedded);
  Value embed_negatives(const HistorySpec& history, const ModelSpec& model, Value events);

  Graph graph_;
  TableLayout tables_;
  std::vector<Lookup> lookups_;
  std::vector<NumberInput> numbers_;
  Index list_count_;
  Tasks tasks_;
  Outliers outliers_ = Outliers::kCompress;
  Precision scoring_precision_ = Precision::kFp32;
  Value seeds_;
  bool has_dropout_ = false;
  Value task_outputs_;
  Value events_;
  std::map<Index, Search> searches_;
  std::optional<Sequence> sequence_;
  std::vector<Embedded::Residual> residuals_;
  std::optional<Correction> correction_;
};

}  // namespace din
