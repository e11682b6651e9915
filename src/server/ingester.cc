#include "server/ingester.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <fmt/ranges.h>
#include <deque>
#include <set>

#include "core/log.h"
#include "core/random.h"
#include "data/formats/expressions.h"
#include "data/formats/journal_parts.h"
#include "data/formats/readers.h"
#include "io/section.h"

namespace din {
namespace {

/// The columns that a line of the journal must have for this model's config to read it.
struct PostedColumns {
  Names keys;        // A posted row must have a value for these,
  Names others;      // and gets null for any of these that it lacks.
  Names times;       // It gets null for these too, of which only the event's own is ever missed.
  std::string user;  // It is empty for items, and if it is derived.
};

PostedColumns columns_of(Journal::Kind kind, const LogSpec& spec) {
  const LogFile& log = spec.logs[kMainLog];
  const bool of_events = kind == Journal::kEvents;
  const ReadOptions& read = of_events ? log.read : spec.items.read;
  PostedColumns columns{{log.keys.begin(), log.keys.end()}, columns_in_expressions(read)};
  if (!of_events) columns.keys = {spec.items.path.empty() ? log.keys[EventLines::kItem] : spec.items.key};
  if (of_events && !log.clicked.empty()) columns.others.push_back(log.clicked);
  for (const StoredColumn& column : of_events ? log.columns : spec.items.columns) {
    if (column.name != kVectorColumn && !(of_events && log.has_slates && column.name == kSlateLabel))
      columns.others.push_back(column.name);
  }
  if (of_events) {
    std::erase(columns.keys, kNoColumn);
    for (const auto& [outcome, time] : spec.join.known_at) columns.times.push_back(time);
  }
  std::ranges::sort(columns.others);
  columns.others.erase(std::unique(columns.others.begin(), columns.others.end()), columns.others.end());
  const auto is_derived = [&](const std::string& name) {
    return std::ranges::any_of(read.derived,
                               [&](const ColumnSetting& derived) { return names_one_column(derived.column, name); });
  };
  std::erase_if(columns.keys, is_derived);
  std::erase_if(columns.others, is_derived);
  if (of_events && !is_derived(log.keys[EventLines::kTime])) columns.times.push_back(log.keys[EventLines::kTime]);
  std::erase_if(columns.times, [&](const std::string& name) { return name == kNoColumn || is_derived(name); });
  if (of_events && !is_derived(log.keys[EventLines::kUser])) columns.user = log.keys[EventLines::kUser];
  return columns;
}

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

void require_keys(const JsonValue& row, const std::string& name, const PostedColumns& columns) {
  row.require(JsonValue::kObject, name);
  for (const std::string& key : columns.keys) {
    const JsonValue* value = find_column(row, key);
    if (value == nullptr || value->kind == JsonValue::kNull ||
        (value->kind == JsonValue::kText && trimmed(value->text).empty()))
      throw InputError(
          fmt::format("{} has no {}.\n  Give each the keys {}.", name, quote(key), fmt::join(columns.keys, ", ")));
  }
  if (columns.user.empty() || !is_anonymous(find_column(row, columns.user)->text)) return;
  throw InputError(
      fmt::format("{} has the {} {}, which stands for a visitor without an id.\n  Give each visitor an id "
                  "of their own, such as that of their session.",
                  name, columns.user, quote(find_column(row, columns.user)->text)));
}

void append_line(const JsonValue& row, const PostedColumns& columns, const PostedTimes& times,
                 std::set<std::string_view>& missing, std::string& lines) {
  JsonValue line = row;
  std::erase_if(line.items, [](const JsonValue& member) {
    return member.key == PostedItems::kFingerprintKey || member.key == PostedItems::kSinceKey;
  });
  std::deque<std::string> dates;
  for (JsonValue& member : line.items) {
    if (std::ranges::count(columns.times, member.key) == 0) continue;
    if (const std::optional<std::string> date = times.as_date(member.text))
      member = {JsonValue::kText, member.key, dates.emplace_back(*date)};
  }
  // A part's header comes from its first lines, so each has every column, if only as null.
  for (const Names* names : {&columns.others, &columns.times}) {
    for (const std::string& column : *names) {
      const JsonValue* value = find_column(line, column);
      if (value != nullptr && (value->kind != JsonValue::kList || value->key == column)) continue;
      line.items.push_back({JsonValue::kNull, column, "null"});
      if (value == nullptr && names == &columns.others) missing.insert(column);
    }
  }
  line.append_to(lines);
  lines += '\n';
}

}  // namespace

/// 128 bits of each, so that no two collide.
class Ingester::EventIds {
 public:
  using Id = std::pair<std::uint64_t, std::uint64_t>;

  /// Returns whether the event has no id, or a new one. That then counts as known, until forget_since() says otherwise.
  bool add(std::string_view text) {
    if (text.empty()) return true;
    const auto [id, is_new] = known_.emplace(stable_hash(text, 1), stable_hash(text, 2));
    if (is_new) unsettled_.push_back(*id);
    return is_new;
  }

  std::size_t mark() const { return unsettled_.size(); }

  void forget_since(std::size_t mark) {
    for (; unsettled_.size() > mark; unsettled_.pop_back()) known_.erase(unsettled_.back());
  }

  void settle() { unsettled_.clear(); }

 private:
  absl::flat_hash_set<Id> known_;
  std::vector<Id> unsettled_;
};

Ingester::Ingester(const Path& folder, const Path& log) : journal_(folder, log), ids_(std::make_unique<EventIds>()) {
  const std::vector<WantedColumn> wanted{{kPostedEventId, false}};
  const auto note_ids = [&](RecordSource& events) {
    for_records(events, [&](Record& record) {
      ids_->add(record.text(0, record.cells[0]));
      ids_->settle();
    });
  };
  Journal::Cursor cursor;
  journal_.read(cursor, [&](Journal::Kind kind, const Path& file, std::string lines, Index first_line) {
    if (kind == Journal::kEvents) note_ids(*json_lines_opener(file.string(), std::move(lines), {}, first_line)(wanted));
  });
  for (const Path& part : list_parts(log, folder)) {
    if (journal_part_number(part) > 0) note_ids(*open_records(part, {}, wanted));
  }
}

Ingester::~Ingester() = default;

std::vector<Ingester::Result> Ingester::take(Journal::Kind kind, std::span<const std::string_view> bodies,
                                             ServedModel& model, Time now) {
  const char* list = kind == Journal::kEvents ? "events" : "items";
  const PostedColumns columns = columns_of(kind, model.log().index().spec());
  std::vector<Result> results(bodies.size());
  std::map<std::size_t, ServedModel::Posted> parsed;  // These three are by request.
  std::vector<std::set<std::string_view>> missing(bodies.size());
  std::vector<Index> known_ids(bodies.size());  // of the rows that are taken
  std::string journalled;
  using LinesById = absl::flat_hash_map<std::string, std::set<std::string>>;
  LinesById waiting;  // for this write, so the log does not have their impressions yet
  for (std::size_t at = 0; at < bodies.size(); ++at) {
    const std::size_t mark = ids_->mark();
    try {
      const JsonBody body(bodies[at]);
      const std::vector<JsonValue>& rows = body.root().member(list, JsonValue::kList).items;
      std::string lines;
      LinesById own;
      for (const JsonValue& row : rows) {
        const std::string name = fmt::format("{}[{}]", list, &row - rows.data());
        require_keys(row, name, columns);
        const JsonValue* id = kind == Journal::kEvents ? row.find(kPostedEventId) : nullptr;
        const std::string text(id != nullptr ? id->id(name + "." + kPostedEventId) : "");
        std::string line;
        append_line(row, columns, model.times(), missing[at], line);
        if (!ids_->add(text)) {
          const auto has_line = [&](const LinesById& all) { return all.contains(text) && all.at(text).contains(line); };
          const bool is_news =
              own.contains(text) || waiting.contains(text)
                  ? !has_line(own) && !has_line(waiting)
                  : model.log().index().would_update(std::get<Segment>(model.admit(kind, name, line, now)));
          ++(is_news ? known_ids[at] : results[at].repeated);
          if (!is_news) continue;
        }
        lines += line;
        if (!text.empty()) own[text].insert(line);
        ++results[at].added;
      }
      if (!lines.empty()) parsed.emplace(at, model.admit(kind, quote(list), lines, now));
      journalled += as_one_request(lines);
      for (auto& [id, lines_of_id] : own) waiting[id].merge(lines_of_id);
    } catch (...) {
      ids_->forget_since(mark);
      results[at] = {answer_for_failure()};
    }
  }

  try {
    if (!journalled.empty()) journal_.append(kind, journalled);
  } catch (const std::exception& error) {
    ids_->forget_since(0);
    for (Result& result : results) {
      if (result.answer.status == 200)
        result = {
            error_answer(503, fmt::format("nothing was added, since the journal cannot be written: {}", error.what()))};
    }
    return results;
  }
  ids_->settle();
  for (std::size_t at = 0; at < results.size(); ++at) {
    auto& [answer, added, updated, repeated] = results[at];
    if (answer.status != 200) continue;
    if (parsed.contains(at)) updated = std::clamp(model.apply(parsed.at(at)), known_ids[at], added);
    added -= updated;
    answer.body =
        Json{{"added", added}, {"updated", updated}, {"repeated", repeated}, {"missing_columns", missing[at]}}.dump();
  }
  return results;
}

}  // namespace din
