#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "data/rows/schema.h"
#include "data/rows/vocabulary.h"

namespace din {

/// Returns the bits of an event's age in seconds, as a float. Both times are in whole seconds, modulo 2^32.
inline std::uint32_t age_word(std::uint32_t event_seconds, std::uint32_t row_seconds) {
  return std::bit_cast<std::uint32_t>(static_cast<float>(row_seconds - event_seconds));
}

/// Parsed rows, with nothing padded. Each value of a row or an event is one word:
///
///   an id      its code: its number in the dictionary of all ids read for its table, or 0 if it is empty
///   a bag      the number of its list of codes among its table's bags
///   a number   the bits of a float, as it was read; NaN if it is missing
///   a vector   the number of its row among a Dataset's vectors, if the column has elements
///   a forest's column takes two words, which together are a double: its number, or its category's code
///
/// So no option of a table or a number changes them.
template <template <class> class Array>
struct RowArrays {
  struct List {
    Index fields = 1;
    Array<Index> offsets;      // [lists + 1]
    Array<std::uint32_t> ids;  // [items, fields], oldest first

    // The histories of a log are ranges of its events, which overlap. Each then has its first event's number, and the
    // offsets give only its length. An age depends on the row, so `ids` holds the event's time in its place.
    std::span<const std::uint32_t> firsts;
    std::vector<Index> age_fields;
    std::span<const std::uint32_t> row_seconds;
    std::span<const std::uint32_t> user_starts;  // ascending. It is empty for a log without an order.

    Index length(Index list) const { return offsets[list + 1] - offsets[list]; }
    /// Returns the number after that of the last event of a log's history.
    Index end(Index list) const { return firsts[list] + length(list); }
    const std::uint32_t* words(Index list) const {
      return ids.data() + (firsts.empty() ? offsets[list] : firsts[list]) * fields;
    }
    std::span<const std::uint32_t> events(Index list) const {
      return {words(list), words(list) + length(list) * fields};
    }

    /// Returns the seconds in a field that holds ages, for one of a row's events.
    float age_of(Index row, Index event, Index field) const {
      const std::uint32_t word = words(row)[event * fields + field];
      return std::bit_cast<float>(age_fields.empty() ? word : age_word(word, row_seconds[row]));
    }

    /// Appends the words of `count` of a row's events, from `first` on, with their ages.
    void append_events(Index row, Index first, Index count, std::vector<std::uint32_t>& target) const {
      target.insert(target.end(), words(row) + first * fields, words(row) + (first + count) * fields);
      for (const Index field : age_fields) {
        for (Index at = std::ssize(target) - count * fields + field; at < std::ssize(target); at += fields)
          target[at] = age_word(target[at], row_seconds[row]);
      }
    }
  };

  RowArrays(const Schema& schema, std::size_t tables)
      : row_feature_count(std::ssize(schema.row_features())),
        task_count(std::ssize(schema.tasks)),
        click_task(schema.click_task),
        bags(tables) {
    for (const HistorySpec& history : schema.histories) lists.push_back({std::ssize(history.lists())});
  }

  Index rows() const { return std::ssize(labels) / task_count; }
  float label(Index row, Index task) const { return labels[row * task_count + task]; }
  bool is_click(Index row) const { return label(row, click_task) > 0; }
  const std::uint32_t* row_features_of(Index row) const { return row_features.data() + row * row_feature_count; }

  Index row_feature_count;
  Index task_count;
  Index click_task;
  Array<float> labels;                // [rows, task_count], with NaN where there is none
  Array<float> weights;               // or empty
  Array<std::uint64_t> groups;        // a hash of each row's group, or empty
  Array<std::uint64_t> requests;      // likewise
  Array<std::uint32_t> row_features;  // [rows, single_count]
  std::vector<List> lists;            // by history, with the fields of HistorySpec::lists()
  std::vector<List> bags;             // by table
};

/// Calls `visit(first.X, others.X...)` for each array X, always in the same order.
template <class Visit, class First, class... Others>
void for_arrays(const Visit& visit, First& first, Others&... others) {
  visit(first.labels, others.labels...);
  visit(first.weights, others.weights...);
  visit(first.groups, others.groups...);
  visit(first.requests, others.requests...);
  visit(first.row_features, others.row_features...);
  const auto visit_list = [&](auto&... list) {
    visit(list.offsets...);
    visit(list.ids...);
  };
  for (std::size_t at = 0; at < first.lists.size(); ++at) visit_list(first.lists[at], others.lists[at]...);
  for (std::size_t at = 0; at < first.bags.size(); ++at) visit_list(first.bags[at], others.bags[at]...);
}

template <class T>
using OwnedArray = LargeVector<T>;
template <class T>
using ArrayView = std::span<const T>;

/// For each table, how often each code occurs.
using IdCounts = std::vector<std::vector<Index>>;

/// Rows that are being read.
struct RowBuffer : RowArrays<OwnedArray> {
  RowBuffer(const Schema& schema, std::size_t tables);

  /// Calls `visit(table, code)` for every id, which it may change.
  template <class Visit>
  void for_each_id(const Schema& schema, const Visit& visit) {
    for_each_word(schema, [&](const InputColumn& column, std::uint32_t& word) {
      if (column.kind == InputColumn::kId) visit(column.table, word);
    });
    for (std::size_t table = 0; table < bags.size(); ++table) {
      for (std::uint32_t& code : bags[table].ids) visit(table, code);
    }
  }

  /// Renumbers the bags of `other` as it goes. Throws InputError beyond 2^32 rows or bags.
  void append(RowBuffer& other, const Schema& schema);
  /// Drops the rows, which have been saved, and goes on counting after them. Each list keeps its last offset.
  void forget_rows();

  Index forgotten_rows = 0;

 private:
  template <class Visit>
  void for_each_word(const Schema& schema, const Visit& visit) {
    const auto visit_all = [&](OwnedArray<std::uint32_t>& words, const InputColumns& columns) {
      for (auto word = words.begin(); word != words.end();) {
        for (const InputColumn& column : columns) visit(column, *word++);
      }
    };
    visit_all(row_features, schema.row_features());
    for (std::size_t list = 0; list < lists.size(); ++list) visit_all(lists[list].ids, schema.histories[list].lists());
  }

  std::vector<Index> forgotten_bags_;  // by table
};

/// Finished rows, in memory or mapped from a cache. Copies share them.
struct Dataset : RowArrays<ArrayView> {
  /// So many rows of a mapped Dataset count as the process's memory at one time.
  static constexpr Index kResidentRows = Index{1} << 19;

  struct Storage {
    virtual ~Storage() = default;
    virtual void note_read(Index /*rows*/) {}
    virtual bool is_mapped() const { return false; }
  };

  using RowArrays::RowArrays;
  Dataset(const Schema& schema, RowBuffer rows);

  /// Of memory: for mapped rows, the most that stays resident.
  std::size_t bytes() const;
  /// Whoever walks over the rows says so, and mapped pages are let go now and then.
  void note_read(Index rows) const { storage->note_read(rows); }

  /// Calls `visit(words, width)` for one block of rows after another, with their row features [rows, width]. Each
  /// vector is written out there, as with_elements() orders the columns.
  void for_whole_row_features(const std::function<void(std::span<const std::uint32_t>, Index)>& visit) const;

  template <class Visit>
  void for_rows(const Visit& visit) const {
    constexpr Index kRun = 4096;
    const Index count = rows();
    for (Index row = 0; row < count; ++row) {
      if (row % kRun == kRun - 1) note_read(kRun);
      visit(row);
    }
  }

  /// By a column's place among the row features, the table [items, elements] of the vectors that it names. Row 0 is for
  /// a missing item.
  std::map<Index, Matrix<const std::uint32_t>> vectors;
  std::shared_ptr<Storage> storage;
};

inline float number_in(std::uint32_t word) { return std::bit_cast<float>(word); }

}  // namespace din
