#include "data/rows/row_reader.h"

#include "core/interruption.h"

namespace din {

namespace {

/// The counts outgrow the caches, so each is asked for some ids before it is raised.
void count_ids(RowBuffer& rows, const Schema& schema, IdCounts& counts) {
  Index nobody = 0;
  std::array<Index*, 64> waiting;
  waiting.fill(&nobody);
  std::size_t turn = 0;
  rows.for_each_id(schema, [&](std::size_t table, std::uint32_t code) {
    Index* count = &counts[table][code];
    __builtin_prefetch(count);
    ++*std::exchange(waiting[turn++ % waiting.size()], count);
  });
  for (Index* count : waiting) ++*count;
}

}  // namespace

RowReader::RowReader(const OpenRecords& open, const Schema& schema, const RowOptions& options, ThreadPool& pool)
    : plan_(schema, options), source_(open(plan_.wanted)), pool_(pool) {
  if (plan_.group && !source_->header().has(*plan_.group)) plan_.group.reset();
  if (plan_.request && !source_->header().has(*plan_.request)) plan_.request.reset();
}

void RowReader::fetch(Index blocks) try {
  for (std::unique_ptr<RecordBlock> block; !unreadable_ && std::ssize(waiting_) < blocks && (block = source_->next());)
    waiting_.push_back(std::move(block));
} catch (const InputError&) {
  unreadable_ = std::current_exception();
}

void RowReader::skip(Index blocks) {
  for (; blocks > 0; --blocks) {
    fetch(1);
    if (waiting_.empty()) break;
    waiting_.pop_front();
  }
  if (blocks > 0 && unreadable_) std::rethrow_exception(unreadable_);
}

bool RowReader::read(Index most_blocks, RowBuffer& rows, Vocabularies& dictionaries) {
  Interruption::check();
  fetch(most_blocks);
  std::vector<std::unique_ptr<RecordBlock>> blocks;
  std::vector<RowBuilder> builders;
  for (; std::ssize(blocks) < most_blocks && !waiting_.empty(); waiting_.pop_front()) {
    blocks.push_back(std::move(waiting_.front()));
    builders.emplace_back(plan_, dictionaries);
  }
  const bool has_ended = std::ssize(blocks) < most_blocks;
  // One thread decodes the next call's blocks, and then helps the others.
  const Index fetchers = source_->decodes_in_next() && pool_.workers() > 1 && !has_ended ? 1 : 0;
  pool_.run(fetchers + std::ssize(blocks), [&](Index task, int) {
    if (task < fetchers) return fetch(most_blocks);
    blocks[task - fetchers]->parse(builders[task - fetchers]);
  });
  if (has_ended && unreadable_) std::rethrow_exception(unreadable_);
  counts_.resize(dictionaries.size());
  for (RowBuilder& builder : builders) {
    builder.admit(dictionaries);
    for (std::size_t table = 0; table < counts_.size(); ++table) counts_[table].resize(dictionaries[table].size() + 1);
    count_ids(builder.rows(), plan_.schema, counts_);
    rows.append(builder.rows(), plan_.schema);
    skipped_.add(builder.skipped());
    std::move(builder.kept().begin(), builder.kept().end(), std::back_inserter(kept_));
  }
  return !builders.empty();
}

}  // namespace din
