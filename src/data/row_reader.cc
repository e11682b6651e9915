#include "data/row_reader.h"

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
}

void RowReader::skip(Index blocks) {
  while (blocks > 0 && source_->next()) --blocks;
}

bool RowReader::read(Index most_blocks, RowBuffer& rows, Vocabularies& dictionaries) {
  Interruption::check();
  std::vector<std::unique_ptr<RecordBlock>> blocks;
  std::vector<RowBuilder> builders;
  std::exception_ptr unreadable;  // waits for the errors of the lines before it
  try {
    for (std::unique_ptr<RecordBlock> block; std::ssize(blocks) < most_blocks && (block = source_->next());) {
      blocks.push_back(std::move(block));
      builders.emplace_back(plan_, dictionaries);
    }
  } catch (const InputError&) {
    unreadable = std::current_exception();
  }
  pool_.run(std::ssize(blocks), [&](Index block, int) { blocks[block]->parse(builders[block]); });
  if (unreadable) std::rethrow_exception(unreadable);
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
