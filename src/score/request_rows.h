#pragma once

#include <map>
#include <vector>

#include "batch/rows.h"
#include "data/events/forest_words.h"
#include "data/events/log_index.h"
#include "score/model_view.h"

namespace din {

/// The table rows of all ids in a store, which are looked up once, so that a request hashes no id that the store knows.
class ResidentIds {
 public:
  /// The ids of one dictionary in one table.
  struct Rows {
    const Vocabulary* dictionary;
    const TableIndex* table;
    bool holds_lists;
    std::vector<std::uint32_t> rows;  // [ids, parts]
    std::vector<Index> offsets{0};    // For lists, those of each code's rows.

    void append_rows_of(std::string_view text, std::vector<std::uint32_t>& target) const;
  };

  /// Where one word of a row or an event comes from.
  struct Column {
    WordReader word;
    const Rows* ids;  // It is null for a number.
    std::size_t table;
    bool is_of_item;
  };

  /// Both must outlive this.
  ResidentIds(const ModelView& model, const LogIndex& index);

  /// Catches up with the store's dictionaries.
  void extend();

  const std::vector<Column>& row_features() const { return row_features_; }
  const std::vector<Column>& fields(std::size_t history) const { return fields_[history]; }

 private:
  std::map<std::pair<const Vocabulary*, std::size_t>, Rows> rows_;
  std::vector<Column> row_features_;
  std::vector<std::vector<Column>> fields_;
};

/// One caller's rows for some requests, as a Scorer takes them. Each id gets a code of its own, whose rows are copied
/// from the ResidentIds. The memory serves one batch after another.
class RequestRows {
 public:
  RequestRows(const ModelView& model, const LogIndex& index, const ResidentIds& ids);

  void clear();

  /// Adds a row for each of `items`. They share the user's histories.
  void add(const Request& request, std::span<const std::uint32_t> items, const UnknownIds& unknown_ids);

  Index size() const { return std::ssize(users_); }

  /// It lasts until the next change.
  BatchRows batch();

  /// Returns all that the model's sequence encoder reads of a request's history, which is empty if that is.
  std::string sequence_key(Index request) const;

 private:
  struct Lists {
    std::vector<Index> offsets;
    std::vector<std::uint32_t> words;
  };

  std::uint32_t word_of(const ResidentIds::Column& column, const std::uint32_t* line, const UnknownIds& unknown_ids);
  void add_history(std::size_t history, const Request& request, const UnknownIds& unknown_ids);

  const ModelView& model_;
  const LogIndex& index_;
  const ResidentIds& ids_;
  ForestWords forests_;
  Dataset data_;  // with a row for each request
  RowMaps maps_;
  std::vector<Lists> histories_;
  std::vector<Lists> bags_;
  std::vector<float> labels_;
  std::vector<std::uint32_t> users_;  // For each row, its request's number.
  std::vector<std::uint32_t> row_features_;
  std::vector<std::uint32_t> lines_;
};

}  // namespace din
