#include "export/rows/recipe_spec.h"

#include <fmt/format.h>

#include <cmath>

#include "config/recipe/rating_scale.h"

namespace din {
namespace {

/// A row's own numbers keep all their digits.
StoredColumn stored_column(const Attribute& attribute, bool is_in_history = false) {
  if (attribute.kind != Attribute::kNumber)
    return {attribute.source, attribute.kind == Attribute::kList ? StoredColumn::kList : StoredColumn::kId};
  return is_in_history ? StoredColumn{attribute.source, StoredColumn::kNumber}
                       : StoredColumn{attribute.source, StoredColumn::kDouble, 2};
}

InputColumn input_named(const std::string& name, Attribute::Kind kind) {
  return {.name = name, .kind = std::array{InputColumn::kId, InputColumn::kMeanOfIds, InputColumn::kNumber}[kind]};
}

/// Has the log read its label, which must never be missing, or derive it from the rating.
StoredColumn read_label(const Recipe& recipe, LogFile& events) {
  if (recipe.rating.empty()) {
    return events.columns.emplace_back(
        StoredColumn{recipe.label, StoredColumn::kFlag, 1, true,
                     [](const Record& record, std::size_t cell) { record.label(cell); }});
  }
  events.columns.push_back({recipe.rating, StoredColumn::kNumber, 1, true, [](const Record& record, std::size_t cell) {
                              if (std::isnan(record.number(cell, record.cells[cell])))
                                record.refuse(record.name(cell) + " is missing",
                                              "Give every event a rating, or remove those without.");
                            }});
  if (std::string& where = events.read.where; !recipe.lowest_rating.empty())
    where = where.empty() ? is_rated_sql(recipe) : fmt::format("({}\n) AND {}", where, is_rated_sql(recipe));
  const std::string label = "rating_is_liked";
  events.read.derived.push_back({label, is_liked_sql(recipe)});
  return events.columns.emplace_back(StoredColumn{label, StoredColumn::kFlag});
}

}  // namespace

RecipeSpec::RecipeSpec(const LogFiles& files, const Recipe& recipe, const Columns& columns)
    : log{.items = {files.items, recipe.reading(kItems), recipe.item_in_catalogue()},
          .users = {files.users, recipe.reading(kUsers), recipe.user_in_table()},
          .time_format = recipe.time_format,
          .gap = gap_of_flag(recipe.gap),
          .drops_repeats = recipe.drops_repeats,
          .seed = static_cast<std::uint64_t>(recipe.seed),
          .negative_rate = recipe.negative_rate,
          .negatives = recipe.samples_negatives() ? recipe.negatives : 0,
          .draws_unclicked_items = true},
      requests{files.requests, recipe.reading(kRequests), {recipe.user, recipe.item, recipe.time}} {
  const bool scores = !files.requests.empty();
  if (scores) log.items.if_mostly_unknown = AttributeFile::kWarn;
  if (recipe.has_partial_items) log.items.if_mostly_unknown = AttributeFile::kAccept;
  LogFile& events = log.logs[kMainLog] = {files.events, recipe.reading(kEvents), requests.keys};
  events.needs_items = !scores;
  if (recipe.has_history_log) {
    const std::vector<WantedColumn> keys = recipe.history_keys(true);
    log.logs[kEarlierLog] = {.path = files.history_log,
                             .read = recipe.reading(kHistoryLog),
                             .keys = {keys[0].name, keys[1].name, keys[2].name},
                             .needs_items = false,
                             .has_item_column = recipe.history_has_items};
  }

  const auto add = [&](const Attribute& attribute, ValueSource source) {
    for (; source.element < source.column.width; ++source.element) {
      schema.features.push_back(input_named(attribute.name, attribute.kind));
      log.row_features.push_back(source);
    }
  };
  const auto read_from = [](std::vector<StoredColumn>& file, ValueSource::From from, const StoredColumn& column) {
    add_column(column, file);
    return ValueSource{from, column};
  };
  const std::size_t first_item_field = 1 + recipe.catalogue_columns.size();
  add({"", columns.user}, {ValueSource::kUserId});
  for (const Attribute& own : columns.of_user)
    add(own, read_from(log.users.columns, ValueSource::kUserAttribute, stored_column(own)));
  schema.tasks[0].label = columns.label;
  if (!recipe.samples_negatives()) log.labels = {{ValueSource::kLine, read_label(recipe, events)}};
  if (!log.labels.empty() && !scores) add({"", columns.label, Attribute::kNumber}, log.labels[0]);
  add(columns.of_item[0], {ValueSource::kItemId});
  for (std::size_t at = 1; at < columns.of_item.size(); ++at) {
    StoredColumn column = stored_column(columns.of_item[at]);
    if (at < first_item_field) {
      add(columns.of_item[at], read_from(log.items.columns, ValueSource::kItemAttribute, column));
      continue;
    }
    add(columns.of_item[at], read_from(events.columns, ValueSource::kLine, column));
    for (InputColumn& word : std::span(schema.features).last(column.width)) word.of_item = true;
    column.is_required = false;
    add_column(item_fields.emplace_back(column), requests.columns);
  }
  for (const Attribute& own :
       std::span(columns.of_event).first(scores ? recipe.keep.size() : columns.of_event.size())) {
    StoredColumn column = stored_column(own);
    if (!recipe.weight.empty() && &own == &columns.of_event.back())
      column.check = [](const Record& record, std::size_t cell) { record.weight(cell); };
    add(own, read_from((scores ? requests : events).columns, ValueSource::kLine, column));
  }

  HistorySource& source = log.histories.emplace_back(HistorySource{recipe.has_history_log ? kEarlierLog : kMainLog});
  if (source.log == kMainLog && !log.labels.empty()) source.only = {.source = log.labels[0]};
  HistorySpec& history = schema.histories.emplace_back(HistorySpec{.max_length = recipe.max_length});
  for (const auto& [values, from, index, target] : columns.history) {
    history.context.push_back(input_named(values.name, values.kind));
    StoredColumn column = stored_column(values, true);
    column.is_required = from == HistoryField::kLog;
    if (from == HistoryField::kAge || (from == HistoryField::kItem && index == 0)) {
      source.fields.push_back({from == HistoryField::kAge ? ValueSource::kAge : ValueSource::kItemId, column});
    } else if (from == HistoryField::kItem && index < first_item_field) {
      source.fields.push_back({ValueSource::kItemAttribute, column});
    } else {
      source.fields.push_back(read_from(log.logs[source.log].columns, ValueSource::kLine, column));
    }
  }
}

}  // namespace din
