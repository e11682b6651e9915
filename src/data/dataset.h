#pragma once

#include <cstdint>
#include <vector>

#include "core/tensor.h"
#include "data/schema.h"

namespace din {

/// Parsed rows, with each id replaced by its row in its table. Nothing is padded.
struct Dataset {
  struct List {
    Index fields = 0;                // as HistorySpec::lists()
    std::vector<Index> offsets{0};   // [rows + 1], in events
    std::vector<std::uint32_t> ids;  // [events, fields], oldest first

    Index length(Index row) const { return offsets[row + 1] - offsets[row]; }
  };

  explicit Dataset(const Schema& schema) : single_count(std::ssize(schema.singles())) {
    for (const HistorySpec& history : schema.histories) lists.emplace_back().fields = std::ssize(history.lists());
  }

  Index rows() const { return std::ssize(labels); }
  std::size_t bytes() const;
  void append(const Dataset& other);

  /// Calls `visit(table, id)` for every id, which it may change.
  template <class Visit>
  void for_each_id(const Schema& schema, const Visit& visit) {
    const auto visit_all = [&](std::vector<std::uint32_t>& ids, const std::vector<IdColumn>& columns) {
      for (auto id = ids.begin(); id != ids.end();) {
        for (const IdColumn& column : columns) visit(column.table, *id++);
      }
    };
    visit_all(singles, schema.singles());
    for (std::size_t list = 0; list < lists.size(); ++list) visit_all(lists[list].ids, schema.histories[list].lists());
  }

  Index single_count;
  std::vector<float> labels;
  std::vector<std::uint64_t> groups;   // a hash of each row's group, or empty
  std::vector<std::uint32_t> singles;  // [rows, single_count]
  std::vector<List> lists;             // one for each history
};

}  // namespace din
