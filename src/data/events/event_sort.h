#pragma once

#include "core/thread_pool.h"
#include "data/events/forgotten_users.h"
#include "data/events/table.h"

namespace din {

/// For each word of a segment's lines, the store's code for each of its own, or nothing if the word is no code.
using CodeMaps = std::vector<std::vector<std::uint32_t>>;

inline void copy_line(const std::uint32_t* source, const CodeMaps& codes, std::uint32_t* target) {
  for (std::size_t word = 0; word < codes.size(); ++word)
    target[word] = codes[word].empty() ? source[word] : codes[word][source[word]];
}

/// Some whole lines of a log, in the order of their file and in their segment's codes.
struct ParsedLines {
  std::span<const std::uint32_t> words;
  const CodeMaps* codes;
  bool is_of_journal = false;
};

struct SortedEvents {
  PagedArray<std::uint32_t> words;       // for an EventTable
  PagedArray<std::uint32_t> file_order;  // by event: where it stood among the lines
  Index ignored = 0;                     // the lines that the spec's period ignores
  Index repeats = 0;                     // They are left out if the spec says so.
  Index journal_copies = 0;              // the journal's lines that are left out, since the log has them too
  Index forgotten = 0;
};

/// Sorts fewer than 2^32 lines with the columns of `layout`: by their time, by a seeded hash of their user, by one of
/// their item, and then by their place. The result is in the codes of `users` and `items`. `forgotten` is by user, or
/// empty.
SortedEvents sort_events(const std::vector<ParsedLines>& lines, const EventTable& layout, const Vocabulary& users,
                         const Vocabulary& items, const std::vector<ForgottenUsers::Past>& forgotten,
                         const LogSpec& spec, ThreadPool& pool, const Path& pages);

}  // namespace din
