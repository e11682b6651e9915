#include "score/row_ranker.h"

#include <algorithm>

#include "config/recipe/columns.h"
#include "core/log.h"
#include "data/formats/readers.h"

namespace din {
namespace {

Index find_item_column(const SavedModel& model, const InputColumns& row_features) {
  const std::string prepared =
      model.config.recipe.empty() ? "" : stored_recipe(model.config.recipe, model.config.file).item;
  for (Index at = 0; at < std::ssize(row_features); ++at) {
    if (row_features[at].of_item && row_features[at].kind == InputColumn::kId && row_features[at].name == prepared)
      return at;
  }
  if (const Index found = item_column(row_features, id_counts(model.tables)); found >= 0) return found;
  throw InputError(fmt::format(
      "{}: no column of the model holds an item's id, so it cannot rank.\n  Give that feature \"of_item\": true.",
      model.config.file));
}

/// The first `count` columns may be absent, unless `needed` says otherwise.
template <class Needed>
OpenRecords with_optional(const OpenRecords& open, Index count, const Needed& needed) {
  return [=](std::vector<WantedColumn> columns) {
    for (Index column = 0; column < count; ++column) columns[column].required = needed(column);
    return open(columns);
  };
}

OpenRecords with_optional_name(const OpenRecords& open, const std::string& name) {
  return [=](std::vector<WantedColumn> columns) {
    for (WantedColumn& column : columns) column.required &= column.name != name;
    return open(columns);
  };
}

}  // namespace

RowRanker::RowRanker(const LoadedModel& model, const OpenRecords& rows, const OpenRecords& candidates,
                     const RankOptions& options, ThreadPool& pool)
    : model_(model),
      options_(options),
      row_features_(model.config.schema.row_features()),
      item_(find_item_column(model, row_features_)),
      own_columns_(std::count_if(row_features_.begin(), row_features_.end(),
                                 [](const InputColumn& column) { return !column.of_item; })),
      prepared_length_(options.excludes_seen && !model.config.recipe.empty()
                           ? stored_recipe(model.config.recipe, model.config.file).max_length
                           : 0),
      input_(model,
             with_optional(with_optional_name(rows, seen_key_for(row_features_[item_].name)), own_columns_,
                           [](Index) { return false; }),
             input_schema(model), {.needs_labels = false, .reads_labels = false, .kept = options.kept}, pool) {
  blend_of(model.config.schema.tasks, options.blend);
  if (options.top < 1) throw InputError(fmt::format("top is {}, and must be 1 or more.", options.top));
  open_catalogue(model, candidates, pool);
  catalogue_->read(ModelInput::kAllBlocks);
  if (catalogue_->rows().rows() == 0) refuse_file_without_rows(catalogue_->source().name());
  input_.continue_from(*catalogue_);
}

Schema RowRanker::input_schema(const SavedModel& model) const {
  Schema schema = model.config.schema.for_scoring();
  std::erase_if(schema.features, [](const InputColumn& column) { return column.of_item; });
  for (HistorySpec& history : schema.histories) {
    for (std::size_t field = 0; options_.excludes_seen && field < history.targets.size(); ++field) {
      if (history.targets[field].name != row_features_[item_].name ||
          history.targets[field].table != row_features_[item_].table)
        continue;
      schema.features.push_back(history.events[field]);
      schema.features.back().kind = InputColumn::kSumOfIds;  // a bag has no max_length
    }
    history.targets.clear();
  }
  if (options_.excludes_seen && std::ssize(schema.features) == own_columns_) {
    throw InputError(
        fmt::format("{}: no history holds ids of {}, so seen items cannot be told.\n  Rank without excluding them.",
                    model.config.file, quote(row_features_[item_].name)));
  }
  if (prepared_length_ > 0)
    schema.features.push_back({.name = seen_key_for(row_features_[item_].name),
                               .table = row_features_[item_].table,
                               .kind = InputColumn::kSumOfIds});
  return schema;
}

std::string RowRanker::doubt_about_seen() const {
  const Dataset& rows = input_.rows();
  const auto length_of = [&](Index row, Index column) {
    return rows.bags[row_features_[item_].table].length(rows.row_features_of(row)[column]);
  };
  for (Index row = 0; row < rows.rows() && prepared_length_ > 0; ++row) {
    if (length_of(row, own_columns_) != prepared_length_ || length_of(row, rows.row_feature_count - 1) > 0) continue;
    return fmt::format(
        "{}: --exclude-seen cannot know all that these users have clicked, since din_prepare has cut their histories "
        "to {} events. Older clicks may be recommended.\n  Write the rows with din_prepare --score FILE --seen.",
        input_.source().name(), prepared_length_);
  }
  return "";
}

void RowRanker::open_catalogue(const SavedModel& model, const OpenRecords& open, ThreadPool& pool) {
  Schema schema;
  Index own = 0;
  for (const InputColumn& column : row_features_) {
    const bool is_own = !column.of_item && input_.source().header().has(own);
    sources_.push_back({!is_own, is_own ? own : std::ssize(schema.features)});
    if (!is_own) schema.features.push_back(column);
    if (!column.of_item) ++own;
  }
  const auto of_item = [&](Index column) { return schema.features[column].of_item; };
  catalogue_.emplace(model, with_optional(open, std::ssize(schema.features), of_item), schema, kInputsAlone, pool);
  for (std::size_t column = 0; column < schema.features.size(); ++column) {
    if (catalogue_->source().header().has(column)) continue;
    refuse_missing_column(input_.source().name(), schema.features[column].name, input_.source().header().names,
                          "Add it there or, if it describes the item, to the candidates.");
  }
}

std::string_view RowRanker::item(Index place) const {
  const std::uint32_t code = catalogue_->rows().row_features_of(place)[sources_[item_].column];
  return code > 0 ? catalogue_->dictionaries()[row_features_[item_].table].id(code) : "";
}

std::vector<std::uint32_t> RowRanker::seen_by(Index row) const {
  const Dataset& rows = input_.rows();
  const Dataset::List& bags = rows.bags[row_features_[item_].table];
  std::vector<std::uint32_t> seen;
  for (Index column = own_columns_; column < rows.row_feature_count; ++column) {
    const Index bag = rows.row_features_of(row)[column];
    std::remove_copy(bags.words(bag), bags.words(bag + 1), std::back_inserter(seen), 0U);
  }
  std::sort(seen.begin(), seen.end());
  return seen;
}

std::vector<Recommendation> RowRanker::best(Scorer& scorer, Index first, Index end, Index earlier_rows) const {
  constexpr std::size_t kPairsPerPass = 1 << 16;
  const Dataset& candidates = catalogue_->rows();
  CandidateRanker ranker(model_.view(), scorer, options_.blend, input_.source().name());
  std::vector<Recommendation> chosen;
  std::vector<std::vector<std::uint32_t>> waiting;  // the places of the rows that have all their pairs, and no cut yet
  std::vector<std::uint32_t> rows;                  // These two are by pair.
  std::vector<std::uint32_t> row_features;
  const auto score_pairs = [&] {
    ranker.score({.data = input_.rows(), .maps = input_.maps(), .rows = rows, .row_features = row_features});
    for (const std::vector<std::uint32_t>& places : std::exchange(waiting, {})) {
      chosen.push_back(ranker.take_best(std::ssize(places), options_.top, earlier_rows + first + std::ssize(chosen)));
      for (std::uint32_t& place : chosen.back().places) place = places[place];
    }
    rows.clear();
    row_features.clear();
  };
  for (Index row = first; row < end; ++row) {
    const std::vector<std::uint32_t> seen = seen_by(row);
    std::vector<std::uint32_t> places;
    for (std::uint32_t place = 0; place < candidates.rows(); ++place) {
      const std::uint32_t* of_item = candidates.row_features_of(place);
      if (std::binary_search(seen.begin(), seen.end(), of_item[sources_[item_].column])) continue;
      rows.push_back(static_cast<std::uint32_t>(row));
      places.push_back(place);
      for (const auto& [in_catalogue, column] : sources_)
        row_features.push_back((in_catalogue ? of_item : input_.rows().row_features_of(row))[column]);
      if (rows.size() == kPairsPerPass) score_pairs();
    }
    waiting.push_back(std::move(places));
  }
  score_pairs();
  return chosen;
}

}  // namespace din
