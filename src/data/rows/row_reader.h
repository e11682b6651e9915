#pragma once

#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <utility>

#include "core/thread_pool.h"
#include "data/rows/row_builder.h"

namespace din {

/// Parses a source on all threads, a few blocks at a time, so the text is never held whole.
/// The rows, the ids' order and the first error are those of a single thread.
class RowReader {
 public:
  /// Throws InputError if the source lacks a column.
  RowReader(const OpenRecords& open, const Schema& schema, const RowOptions& options, ThreadPool& pool);

  /// Appends the next rows, and adds their ids to the dictionaries. False at the end.
  bool read_some(RowBuffer& rows, Vocabularies& dictionaries) { return read(4 * pool_.workers(), rows, dictionaries); }
  bool read(Index blocks, RowBuffer& rows, Vocabularies& dictionaries);
  /// Leaves so many blocks to another rank.
  void skip(Index blocks);

  const RecordSource& source() const { return *source_; }
  const RowPlan& plan() const { return plan_; }
  const Schema& schema() const { return plan_.schema; }
  const SkippedRows& skipped() const { return skipped_; }
  /// Of the rows since the last call.
  IdCounts take_counts() { return std::exchange(counts_, {}); }

  std::vector<std::string> take_kept() { return std::exchange(kept_, {}); }

 private:
  /// Takes blocks from the source until so many wait, or it has ended or failed.
  void fetch(Index blocks);

  RowPlan plan_;
  std::unique_ptr<RecordSource> source_;
  std::deque<std::unique_ptr<RecordBlock>> waiting_;
  std::exception_ptr unreadable_;  // It follows those blocks, so that the errors of their lines come first.
  ThreadPool& pool_;
  SkippedRows skipped_;
  IdCounts counts_;
  std::vector<std::string> kept_;
};

}  // namespace din
