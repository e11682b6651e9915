#include "score/model_input.h"

#include "config/recipe/columns.h"
#include "core/log.h"
#include "data/formats/readers.h"
#include "data/rows/checks.h"

namespace din {

ModelInput::ModelInput(const SavedModel& model, const OpenRecords& open, const Schema& schema,
                       const RowOptions& options, ThreadPool& pool)
    : tables_(model.tables),
      pool_(pool),
      reader_(open, schema, options, pool),
      dictionaries_(tables_.size()),
      maps_(tables_.size()),
      unknown_ids_(tables_.size()),
      all_ids_(tables_.size()),
      has_value_(plan().row_features.size()),
      has_known_id_(has_value_) {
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
  note_row_features();
  return has_any;
}

void ModelInput::note_row_features() {
  rows_read_ += rows_->rows();
  for (std::size_t at = 0; at < has_value_.size(); ++at) {
    const InputColumn& column = plan().row_features[at];
    for (Index row = 0; row < rows_->rows() && !has_known_id_[at]; ++row) {
      const std::uint32_t word = rows_->row_features_of(row)[at];
      if (!column.forest && !holds_a_value(*rows_, column, word)) continue;
      has_value_[at] = true;
      has_known_id_[at] =
          column.kind != InputColumn::kId || !tables_[column.table].is_unknown(maps_[column.table], word);
    }
  }
}

std::vector<std::string> ModelInput::suspicions() const {
  constexpr Index kFewestRows = 8;  // One request may well have an empty column, or a new item.
  const char* advice = "Check that they are written as in training, or train on newer rows.";
  const auto lacks_many = [&](std::size_t table) {
    return unknown_ids_[table] > 0 && 5 * unknown_ids_[table] >= all_ids_[table];
  };
  std::vector<std::string> warnings;
  for (std::size_t table = 0; table < tables_.size(); ++table) {
    if (!lacks_many(table)) continue;
    warnings.push_back(
        fmt::format("{}: {:.0f}% of the ids for table {} are unknown to the model.\n  {}", source().name(),
                    100.0 * static_cast<double>(unknown_ids_[table]) / static_cast<double>(all_ids_[table]),
                    quote(tables_[table].spec.name), advice));
  }
  for (std::size_t at = 0; at < has_value_.size() && rows_read_ >= kFewestRows; ++at) {
    const InputColumn& column = plan().row_features[at];
    if (has_known_id_[at] || !column.family.empty() || column.name.ends_with(seen_key_for("")) ||
        !source().header().has(plan().first_feature + at))
      continue;
    if (!has_value_[at]) {
      warnings.push_back(
          fmt::format("{}: {} is empty in every row.\n  Check the step that wrote it.", source().name(), column.name));
    } else if (column.of_item && unknown_ids_[column.table] < all_ids_[column.table]) {
      warnings.push_back(
          fmt::format("{}: every target's {} is unknown to the model.\n  {}", source().name(), column.name, advice));
    }
  }
  return warnings;
}

ReadOptions options_for_model(ReadOptions options, const TableFlags& flags, const Config& model) {
  const ReadOptions& trained = model.data.read;
  options.list_separator = trained.list_separator;
  options.lists = trained.lists;
  options.ids = trained.ids;
  ReadOptions given{.setting_prefix = options.setting_prefix};
  flags.apply_to(given);
  for (const ColumnSetting& derived : trained.derived) {
    const auto replaces_it = [&](const ColumnSetting& other) { return names_one_column(other.column, derived.column); };
    if (std::none_of(given.derived.begin(), given.derived.end(), replaces_it))
      options.derived.push_back({derived.column, derived.value, true});
  }
  flags.apply_to(options);
  return options;
}

OpenRecords file_opener(const std::string& path, const ReadOptions& options, const Config& model,
                        const TableFlags& flags) {
  return [path, read = options_for_model(options, flags, model),
          is_of_log = model.log.has_value()](const std::vector<WantedColumn>& columns) {
    try {
      return open_records(path, read, columns);
    } catch (const InputError& error) {
      if (!is_of_log) throw;
      throw InputError(fmt::format(
          "{}\n  This model was trained from a log. Give that as --events, with --since or --pairs.", error.what()));
    }
  };
}

}  // namespace din
