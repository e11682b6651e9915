#include "data/events/spec.h"

#include <algorithm>

#include "data/formats/readers.h"

namespace din {

ValueSource LogSpec::use(LogKind log, const StoredColumn& column) {
  for (const auto& [name, from] : {std::pair("@hour", ValueSource::kHour),
                                   {"@weekday", ValueSource::kWeekday},
                                   {"@moment", ValueSource::kMoment},
                                   {"@age", ValueSource::kAge}}) {
    if (column.name == name) return {from, column};
  }
  const auto is_it = [&](const std::string& name) { return names_one_column(name, column.name); };
  if (column.kind == StoredColumn::kId && is_it(logs[kMainLog].keys[EventLines::kUser]))
    return {ValueSource::kUserId, column};
  if (column.kind == StoredColumn::kId && is_it(logs[kMainLog].keys[EventLines::kItem]))
    return {ValueSource::kItemId, column};
  for (const auto& [file, from] :
       {std::pair(&items, ValueSource::kItemAttribute), {&users, ValueSource::kUserAttribute}}) {
    if (std::none_of(file->attributes.begin(), file->attributes.end(), is_it)) continue;
    add_column(column, file->columns);
    return {from, column};
  }
  add_column(column, logs[log].columns);
  return {ValueSource::kLine, column};
}

Index LogSpec::item_field() const {
  const std::vector<ValueSource>& fields = histories[*shortlist_history].fields;
  const auto found = std::find_if(fields.begin(), fields.end(),
                                  [](const ValueSource& field) { return field.from == ValueSource::kItemId; });
  return found != fields.end() ? found - fields.begin() : -1;
}

void add_column(const StoredColumn& column, std::vector<StoredColumn>& columns) {
  const auto is_one_number = [](const StoredColumn& one) {
    return !one.has_codes() && one.kind < StoredColumn::kVector;
  };
  for (StoredColumn& known : columns) {
    if (known.name != column.name || known.width != column.width) continue;
    // A flag or an amount is a number with a check, so it serves those who want any number.
    const bool is_same =
        known.kind == column.kind || (is_one_number(known) && is_one_number(column) &&
                                      (known.kind == StoredColumn::kNumber || column.kind == StoredColumn::kNumber));
    if (!is_same) continue;
    known.kind = std::max(known.kind, column.kind);
    known.is_required |= column.is_required;
    return;
  }
  columns.push_back(column);
}

}  // namespace din
