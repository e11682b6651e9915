#include "server/posted_lines.h"

#include <fmt/ranges.h>

#include <deque>

#include "core/log.h"
#include "data/formats/expressions.h"
#include "data/formats/readers.h"
#include "score/experiment.h"

namespace din {
namespace {

/// Returns the value of a column, which may be nested. For one within a list, it returns that list.
const JsonValue* find_column(const JsonValue& row, std::string_view column) {
  for (const JsonValue& member : row.items) {
    if (member.key == column) return &member;
  }
  for (const JsonValue& member : row.items) {
    if (!column.starts_with(member.key) || !column.substr(member.key.size()).starts_with('.')) continue;
    if (member.kind == JsonValue::kList) return &member;
    if (const JsonValue* value = find_column(member, column.substr(member.key.size() + 1))) return value;
  }
  return nullptr;
}

void append_dotted_keys(const JsonValue& object, const std::string& prefix, std::deque<std::string>& keys) {
  for (const JsonValue& member : object.items) {
    if (member.kind == JsonValue::kObject) {
      append_dotted_keys(member, prefix + std::string(member.key) + ".", keys);
    } else {
      keys.push_back(prefix + std::string(member.key));
    }
  }
}

}  // namespace

PostedLines::PostedLines(Journal::Kind kind, LiveFeed& feed) : kind_(kind), feed_(feed), times_(feed.times()) {
  const std::vector<const LogSpec*> specs = feed.specs();
  if (kind == Journal::kUsers &&
      std::ranges::all_of(specs, [](const LogSpec* spec) { return spec->users.path.empty(); }))
    throw InputError("the model reads no table of users, so it has no columns to set.\n  Train it with --users.");
  for (const LogSpec* spec : specs) add_columns_of(*spec);
  for (Names* names : {&keys_, &others_, &time_columns_}) {
    std::set<std::string> seen;
    std::erase_if(*names, [&](const std::string& name) { return !seen.insert(name).second; });
  }
  std::ranges::sort(others_);
}

void PostedLines::add_columns_of(const LogSpec& spec) {
  const LogFile& log = spec.logs[kMainLog];
  const bool of_events = kind_ == Journal::kEvents;
  const AttributeFile& table = kind_ == Journal::kItems ? spec.items : spec.users;
  const ReadOptions& read = of_events ? log.read : table.read;
  const auto add = [&](const std::string& name, Names& names) {
    const auto is_it = [&](const ColumnSetting& derived) { return names_one_column(derived.column, name); };
    const bool is_posted = !name.empty() && name != kNoColumn && std::ranges::none_of(read.derived, is_it);
    if (is_posted) names.push_back(name);
    return is_posted;
  };
  for (const std::string& name : columns_in_expressions(read)) add(name, others_);
  for (const StoredColumn& column : of_events ? log.columns : table.columns) {
    if (column.name != kVectorColumn && !(of_events && log.has_slates && column.name == kSlateLabel))
      add(column.name, others_);
  }
  if (!of_events) {
    const std::string& key =
        !table.path.empty() ? table.key : log.keys[kind_ == Journal::kItems ? EventLines::kItem : EventLines::kUser];
    if (add(key, keys_) && kind_ == Journal::kUsers) user_ = key;
    return;
  }
  if (add(log.keys[EventLines::kUser], keys_)) user_ = log.keys[EventLines::kUser];
  add(log.keys[EventLines::kItem], keys_);
  add(log.keys[EventLines::kTime], keys_);
  add(log.clicked, others_);
  for (const auto& [outcome, time] : spec.join.known_at) add(time, time_columns_);
  add(log.keys[EventLines::kTime], time_columns_);
}

void PostedLines::require_keys(const JsonValue& row, const std::string& name) const {
  row.require(JsonValue::kObject, name);
  for (const std::string& key : keys_) {
    const JsonValue* value = find_column(row, key);
    if (value == nullptr || value->kind == JsonValue::kNull ||
        (value->kind == JsonValue::kText && trimmed(value->text).empty()))
      throw InputError(
          fmt::format("{} has no {}.\n  Give each the keys {}.", name, quote(key), fmt::join(keys_, ", ")));
  }
  if (user_.empty() || !is_anonymous(find_column(row, user_)->text)) return;
  throw InputError(
      fmt::format("{} has the {} {}, which stands for a visitor without an id.\n  Give each visitor an id "
                  "of their own, such as that of their session.",
                  name, user_, quote(find_column(row, user_)->text)));
}

std::string PostedLines::line_of(const JsonValue& row, const std::string& name, Remarks& remarks) const {
  require_keys(row, name);
  JsonValue line = row;
  std::erase_if(line.items, [](const JsonValue& member) { return PostedAttributes::is_own_key(member.key); });
  std::deque<std::string> texts;  // that the line points into
  if (kind_ != Journal::kEvents) {
    append_dotted_keys(line, "", texts);
    JsonValue given{JsonValue::kList, PostedAttributes::kGivenKey};
    const EventStore& store = feed_.log().index().store();
    for (const std::string& key : texts) {
      given.items.push_back({JsonValue::kText, {}, key});
      const bool is_column =
          is_named(keys_, key) || is_named(others_, key) || key == kVectorColumn ||
          (kind_ == Journal::kItems ? store.sheet().has_column(key) : key == store.spec().users.time);
      if (!is_column) remarks.ignored.insert(key);
    }
    line.items.push_back(std::move(given));
  } else if (feed_.arms().size() > 1 && !user_.empty() && find_column(line, kArmColumn) == nullptr) {
    line.items.push_back({JsonValue::kText, kArmColumn, feed_.arm_of(find_column(line, user_)->text).name});
  }
  for (JsonValue& member : line.items) {
    if (std::ranges::count(time_columns_, member.key) == 0) continue;
    if (const std::optional<std::string> date = times_.as_date(member.text))
      member = {JsonValue::kText, member.key, texts.emplace_back(*date)};
  }
  // A part's header comes from its first lines, so each has every column, if only as null.
  for (const Names* names : {&others_, &time_columns_}) {
    for (const std::string& column : *names) {
      const JsonValue* value = find_column(line, column);
      if (value != nullptr && (value->kind != JsonValue::kList || value->key == column)) continue;
      line.items.push_back({JsonValue::kNull, column, "null"});
      if (value == nullptr && names == &others_) remarks.missing.insert(column);
    }
  }
  std::string text;
  line.append_to(text);
  return text + '\n';
}

}  // namespace din
