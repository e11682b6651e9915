#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/thread_pool.h"
#include "data/dien_layout.h"

namespace din {

/// Parses a source on all threads, a few blocks at a time, so the text is never held whole.
/// The rows, the ids' order and the first error are those of a single thread.
class RowReader {
 public:
  RowReader(std::unique_ptr<TextSource> source, const Schema& schema, const RowOptions& options, ThreadPool& pool);

  /// Appends the next rows, with unknown ids as row 0. False at the end.
  bool read_some(Dataset& rows, const Vocabularies& vocabularies);
  Dataset read_all(const Vocabularies& vocabularies);
  /// The same, but unknown ids join the vocabularies.
  bool read_some_and_admit(Dataset& rows, Vocabularies& vocabularies);
  Dataset read_all_and_admit(Vocabularies& vocabularies);

 private:
  std::vector<RowBuilder> parse_blocks(const Vocabularies& vocabularies, bool admits_new_ids);

  std::unique_ptr<TextSource> source_;
  Schema schema_;
  DienLayout layout_;
  RowOptions options_;
  ThreadPool& pool_;
  std::vector<TextBlock> blocks_;
};

/// Throws InputError unless din can read `path` in `format`. An empty format is taken from the path's extension.
void require_readable_format(const Path& path, const std::string& format);

}  // namespace din
