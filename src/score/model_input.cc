#include "score/model_input.h"

#include "core/log.h"

namespace din {

ModelInput::ModelInput(const SavedModel& model, const OpenRecords& open, const Schema& schema,
                       const RowOptions& options, ThreadPool& pool)
    : tables_(model.tables),
      pool_(pool),
      reader_(open, schema, options, pool),
      dictionaries_(tables_.size()),
      maps_(tables_.size()),
      unknown_ids_(tables_.size()),
      all_ids_(tables_.size()) {
  if (source().header().names.empty()) refuse_file_without_rows(source().name());
}

void ModelInput::continue_from(const ModelInput& earlier) {
  earlier_ = &earlier;
  dictionaries_ = earlier.dictionaries_;
  maps_ = earlier.maps_;
}

bool ModelInput::read(Index blocks) {
  constexpr Index kMostIds = 1 << 17;  // a dictionary starts again beyond this
  rows_.reset();
  RowBuffer buffer(reader_.schema(), tables_.size());
  for (std::size_t table = 0; table < tables_.size(); ++table) {
    if (dictionaries_[table].size() > kMostIds + (earlier_ != nullptr ? earlier_->dictionaries_[table].size() : 0)) {
      dictionaries_[table] = earlier_ != nullptr ? earlier_->dictionaries_[table] : Vocabulary();
      maps_[table] = earlier_ != nullptr ? earlier_->maps_[table] : RowMap();
    }
    if (earlier_ == nullptr) continue;
    const Dataset::List& bags = earlier_->rows().bags[table];
    buffer.bags[table].offsets.assign(bags.offsets.begin(), bags.offsets.end());
    buffer.bags[table].ids.assign(bags.ids.begin(), bags.ids.end());
  }

  // A few blocks at a time, since each looks its ids up only in those before it.
  bool has_any = false;
  for (const Index step = 4 * pool_.workers();
       blocks > 0 && reader_.read(std::min(blocks, step), buffer, dictionaries_); blocks -= step)
    has_any = true;
  rows_.emplace(reader_.schema(), std::move(buffer));
  kept_ = reader_.take_kept();

  const IdCounts counts = reader_.take_counts();
  for (std::size_t table = 0; table < tables_.size(); ++table) {
    extend_map(tables_[table], dictionaries_[table], maps_[table], pool_);
    for (Index code = 1; code < std::ssize(counts[table]); ++code) {
      all_ids_[table] += counts[table][code];
      if (tables_[table].is_unknown(maps_[table], code)) unknown_ids_[table] += counts[table][code];
    }
  }
  return has_any;
}

void ModelInput::warn_of_unknown_ids() const {
  for (std::size_t table = 0; table < tables_.size(); ++table) {
    if (unknown_ids_[table] == 0 || 5 * unknown_ids_[table] < all_ids_[table]) continue;
    log_warning(
        "{}: {:.0f}% of the ids for table {} are unknown to the model.\n  Check that they are written as in "
        "training, or train on newer rows.",
        source().name(), 100.0 * static_cast<double>(unknown_ids_[table]) / static_cast<double>(all_ids_[table]),
        quote(tables_[table].spec.name));
  }
}

OpenRecords file_opener(const std::string& path, ReadOptions options, const Config& model) {
  options.list_separator = model.data.read.list_separator;
  return [path, options](const std::vector<WantedColumn>& columns) { return open_records(path, options, columns); };
}

std::vector<Index> id_counts(const TableIndexes& tables) {
  std::vector<Index> counts;
  for (const TableIndex& table : tables) counts.push_back(std::max(table.spec.rows, table.vocabulary.size()));
  return counts;
}

}  // namespace din
