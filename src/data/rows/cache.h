#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>

#include "data/rows/splits.h"
#include "io/drafts.h"

namespace din {

/// Parsed splits on disk, to be mapped rather than parsed again: a folder with a file for each array, and a manifest
/// with the version, the state of the source files and each file's checksum. Its name stands for the columns and the
/// paths, so a changed source replaces it and another config does not.
class Cache {
 public:
  static constexpr int kVersion = 4;
  /// Smaller sources are parsed in a moment.
  static constexpr std::uintmax_t kLargeBytes = 16 << 20;

  /// Null if these rows are not to be cached.
  static std::unique_ptr<Cache> open(const DataSpec& spec, const Schema& schema, std::size_t tables, ThreadPool& pool);
  Cache(const DataSpec& spec, Schema schema, std::size_t tables, ThreadPool& pool, std::string sources);

  /// Nothing if there is none, or if it is out of date or damaged, which is logged.
  std::optional<Splits> load() const;

  /// Starts a new one. This and the calls below throw RunError if its folder is read-only or its disk is full.
  void start();
  /// Moves the rows to disk.
  void spill(Split split, RowBuffer& rows);
  /// Maps all that was spilled.
  Dataset finish(Split split, RowBuffer& rows);
  void commit(const Splits& splits);

 private:
  Splits map_splits(const std::string& manifest) const;

  const DataSpec& spec_;
  Schema schema_;
  std::size_t tables_;
  ThreadPool& pool_;
  std::string sources_;
  Path folder_;
  std::optional<Publication> publication_;
  Path draft_;
  std::deque<OutputFile> files_;  // of the split being written, by array
};

/// Returns all in `read` that decides what comes of a file.
std::string describe_options(const ReadOptions& read);
/// Returns a text that changes whenever the file does, and adds its size to `bytes`. Returns nothing for what is not a
/// regular file.
std::optional<std::string> describe_file_state(const Path& path, std::uintmax_t& bytes);

}  // namespace din
