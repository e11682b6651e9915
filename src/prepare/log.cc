#include "prepare/log.h"

#include <algorithm>
#include <cmath>

#include "core/log.h"

namespace din {
namespace {

/// Returns where they start.
std::size_t want(std::span<const Attribute> attributes, std::vector<WantedColumn>& columns) {
  for (const Attribute& attribute : attributes)
    columns.push_back({attribute.source, true, attribute.kind == Attribute::kNumber});
  return columns.size() - attributes.size();
}

[[noreturn]] void refuse_second_row(const Record& record, std::string_view key) {
  record.refuse(fmt::format("{} {} has an earlier row with other values", record.name(0), quote(key)),
                "Keep one row for each.");
}

bool is_word_for_missing(std::string_view id) {
  constexpr std::array kWords{"NA",   "N/A",  "n/a",  "#N/A",   "<NA>",      "\\N",       "NaN",      "nan",
                              "None", "null", "NULL", "(null)", "(not set)", "undefined", "anonymous"};
  return !id.empty() && std::isdigit(static_cast<unsigned char>(id.back())) == 0 &&
         std::find(kWords.begin(), kWords.end(), id) != kWords.end();
}

/// MIND lists the items of an impression in one cell, each with its label: N121-1 N117-0.
bool is_slate(std::string_view id) {
  const auto has_label = [](std::string_view item) { return item.ends_with("-0") || item.ends_with("-1"); };
  return has_label(id) && id.find(' ') != id.npos && has_label(id.substr(0, id.find(' ')));
}

[[noreturn]] void refuse_slate(const Record& record, std::string_view id) {
  record.refuse(fmt::format("{} is {}, a slate of several items with their labels, as in MIND's layout", record.name(1),
                            quote(id)),
                "Write a line for each item that was shown, and name its label's column with --label.");
}

}  // namespace

/// One kind of log. Its first three columns are the user, the item and the time.
struct Log::Reading {
  static constexpr std::size_t kUser = 0;
  static constexpr std::size_t kItem = 1;
  static constexpr std::size_t kTime = 2;

  std::vector<WantedColumn> columns;
  bool has_targets = false;
  bool feeds_histories = false;
  bool holds_requests = false;
  std::optional<std::size_t> label;
  std::span<const Attribute> own;
  std::span<const Attribute> item_fields;
};

Log::Log(const LogFiles& files, const Recipe& recipe, const Columns& columns, Time as_of, const Database& database,
         Tally& tally)
    : recipe_(recipe),
      columns_(columns),
      as_of_(as_of),
      database_(database),
      tally_(tally),
      item_values_(columns.of_item.size()) {
  database.execute(
      "CREATE TABLE events(hash, user, time, mark, item, flags, text); CREATE TABLE users(user PRIMARY KEY, text) "
      "WITHOUT ROWID");
  find_user_.emplace(database, "SELECT text FROM users WHERE user = ?");
  if (recipe.has_catalogue) read_catalogue(files.items);
  if (recipe.has_users) read_users(files.users);
  const bool scores = !files.requests.empty();
  const auto item_fields = std::span(columns.of_item).last(recipe.item_fields.size());
  if (!files.events.empty()) {
    Reading events{{{recipe.user}, {recipe.item}, {recipe.time}}, !scores, !recipe.has_history_log};
    if (!recipe.samples_negatives()) {
      events.label = events.columns.size();
      events.columns.push_back({recipe.label.empty() ? recipe.rating : recipe.label, true, true});
    }
    if (!scores) events.own = columns.of_event;
    events.item_fields = item_fields;
    read_log(kEvents, files.events, events);
  }
  if (recipe.has_history_log)
    read_log(kHistoryLog, files.history_log, {recipe.history_keys(recipe.history_has_items), false, true});
  if (recipe.drops_repeats) drop_repeats();
  if (!scores) return;
  const auto own = std::span(columns.of_event).first(recipe.keep.size());
  read_log(kRequests, files.requests,
           {{{recipe.user}, {recipe.item}, {recipe.time, false}}, true, false, true, {}, own, item_fields});
}

std::uint32_t Log::add_item(std::string_view id) {
  if (id.empty()) return 0;
  const std::uint32_t code = items_.add(id);
  const std::size_t width = columns_.of_item.size();
  if (code * width < item_values_.size()) return code;
  item_values_.resize((code + 1) * width);
  item_values_[code * width] = values_.add(json_string(id));
  return code;
}

std::string_view Log::item_value(std::uint32_t item, std::size_t attribute) const {
  const std::uint32_t value = item_values_[item * columns_.of_item.size() + attribute];
  return value > 0 ? values_.id(value) : "null";
}

void Log::read_catalogue(const std::string& path) {
  std::vector<WantedColumn> wanted{{recipe_.item_in_catalogue()}};
  want(std::span(columns_.of_item).subspan(1, recipe_.catalogue_columns.size()), wanted);
  for_records(*open_records(path, recipe_.reading(kItems), wanted), [&](Record& record) {
    const Index known = items_.size();
    const std::uint32_t item = add_item(id_of_cell(record, 0, record.cells[0]));
    if (item == 0) ++tally_["rows of --items without an item were dropped"];
    for (std::size_t at = 1; item > 0 && at < wanted.size(); ++at) {
      const std::uint32_t value = values_.add(json_of_cell(record, at, columns_.of_item[at].kind));
      if (std::exchange(item_values_[item * columns_.of_item.size() + at], value) != value && item <= known)
        refuse_second_row(record, items_.id(item));
    }
  });
  catalogue_size_ = items_.size();
  if (catalogue_size_ == 0) refuse_file_without_rows(path);
}

std::string Log::members(Record& record, std::size_t first_cell, std::span<const Attribute> attributes) const {
  std::string text;
  for (const Attribute& attribute : attributes)
    text += attribute.key + json_of_cell(record, first_cell++, attribute.kind);
  return text;
}

void Log::read_users(const std::string& path) {
  std::vector<WantedColumn> wanted{{recipe_.user_in_table()}};
  want(columns_.of_user, wanted);
  Database::Statement insert(database_, "INSERT OR IGNORE INTO users VALUES(?, ?)");
  Index rows = 0;
  for_records(*open_records(path, recipe_.reading(kUsers), wanted), [&](Record& record) {
    const std::string_view user = id_of_cell(record, 0, record.cells[0]);
    const std::string text = members(record, 1, columns_.of_user);
    ++(user.empty() ? tally_["rows of --users without a user were dropped"] : rows);
    if (user.empty()) return;
    insert.run(user, text);
    if (user_values(user) != text) refuse_second_row(record, user);
  });
  if (rows == 0) refuse_file_without_rows(path);
}

std::string Log::user_values(std::string_view user) {
  if (!recipe_.has_users) return "";
  if (find_user_->run(user)) return std::string(find_user_->text(0));
  ++tally_["users are not in --users, and have no attributes"];
  std::string text;
  for (const Attribute& attribute : columns_.of_user) text += attribute.key + "null";
  return text;
}

bool Log::is_click(const Record& record, std::size_t cell) const {
  if (recipe_.rating.empty()) return record.label(cell) > 0;
  const double rating = record.number(cell, record.cells[cell]);
  if (std::isnan(rating))
    record.refuse(fmt::format("{} is missing", recipe_.rating), "Give every event a rating, or remove those without.");
  return rating >= recipe_.min_rating;
}

void Log::read_log(InputTable table, const std::string& path, const Reading& reading) {
  std::vector<WantedColumn> wanted = reading.columns;
  const std::span<const Attribute> of_log = reading.feeds_histories ? columns_.of_log : std::span<const Attribute>();
  const std::size_t first_own = want(reading.own, wanted);
  const std::size_t first_item_field = want(reading.item_fields, wanted);
  const std::size_t first_of_log = want(of_log, wanted);
  const std::unique_ptr<RecordSource> source = open_records(path, recipe_.reading(table), wanted);
  Database::Statement insert(database_, "INSERT INTO events VALUES(?, ?, ?, ?, ?, ?, ?)");
  TimeParser times(recipe_.time_format);
  Index rows = 0;
  std::map<std::string, Index> anonymous;
  for_records(*source, [&](Record& record) {
    ++rows;
    const std::string_view user = id_of_cell(record, Reading::kUser, record.cells[Reading::kUser]);
    const std::string_view id = id_of_cell(record, Reading::kItem, record.cells[Reading::kItem]);
    const std::string_view when = record.text(Reading::kTime, record.cells[Reading::kTime]);
    const bool has_no_time = trimmed(when).empty() || record.is_null_text(when);
    if (has_no_time && !reading.holds_requests) return void(++tally_["events without a time were dropped"]);
    if (is_slate(id)) refuse_slate(record, id);
    if (is_word_for_missing(user)) ++anonymous[std::string(user)];
    const std::optional<Time> time = has_no_time ? as_of_ : times.parse(when);
    if (!time) {
      record.refuse(
          fmt::format("{} is {}, {}", record.name(Reading::kTime), quote(when), times.problem()),
          "Say how times are written with --time-format, such as '%d/%m/%Y %H:%M', '%m/%d/%Y' or milliseconds.");
    }
    const bool clicked = !reading.holds_requests && (!reading.label || is_click(record, *reading.label));
    const char* dropped = reading.holds_requests              ? nullptr
                          : *time >= as_of_                   ? "events from --as-of on were ignored"
                          : user.empty()                      ? "events without a user were dropped"
                          : id.empty() && reading.has_targets ? "events without an item were dropped"
                                                              : nullptr;
    if (dropped != nullptr) return void(++tally_[dropped]);
    const std::uint32_t item = add_item(id);
    for (std::size_t at = 0; item > 0 && at < reading.item_fields.size(); ++at) {
      const std::string value = json_of_cell(record, first_item_field + at, reading.item_fields[at].kind);
      std::uint32_t& known = item_values_[(item + 1) * columns_.of_item.size() - reading.item_fields.size() + at];
      if (value == "null") continue;
      if (known == 0) known = values_.add(value);
      if (values_.id(known) != value) ++tally_["values of an --item-field gave way to their item's first"];
    }
    const Index flags = (reading.has_targets ? Event::kTarget : 0) | (clicked ? Event::kClicked : 0) |
                        (clicked && reading.feeds_histories ? Event::kInHistory : 0);
    std::string values = members(record, first_own, reading.own) + '\n';
    if (!recipe_.weight.empty() && reading.own.size() > recipe_.keep.size()) record.weight(first_item_field - 1);
    for (std::size_t at = 0; at < of_log.size(); ++at)
      values += json_of_cell(record, first_of_log + at, of_log[at].kind) + '\n';
    const std::uint64_t hash = stable_hash(user, recipe_.seed);
    const std::uint64_t mark =
        reading.holds_requests ? rows : stable_hash(values, stable_hash(id, hash + *time + flags));
    insert.run(static_cast<Index>(hash), user, *time, static_cast<Index>(mark), Index{item}, flags, values);
    if (reading.has_targets) ++targets_;
    if (reading.has_targets && item > 0 && catalogue_lacks(item)) ++targets_not_in_catalogue_;
  });
  if (rows == 0 && !recipe_.tables[table].where.empty())
    throw InputError(fmt::format("{}: {}where keeps no row.\n  Check how the file spells its values.", source->name(),
                                 flag_prefix(table)));
  if (rows == 0) refuse_file_without_rows(source->name());
  times.require_unambiguous(source->name(), wanted[Reading::kTime].name);
  for (const auto& [word, count] : anonymous) {
    log_warning(
        "{0}: {1} rows have the user {2}, and are taken for one person with one history.\n  If that marks a missing "
        "user, add --null '{3}'.",
        source->name(), count, quote(word), word);
  }
  log_info("read {} rows of {}", rows, source->name());
  if (reading.has_targets && 10 * targets_not_in_catalogue_ > 9 * targets_) {
    log_warning(
        "{}: the catalogue lacks the item of {} of these {} rows. It has ids such as {}, and they have {}.\n  Check "
        "that both files write the ids alike, and that --items-key names the right column.",
        source->name(), targets_not_in_catalogue_, targets_, quote(items_.id(1)), quote(items_.id(items_.size())));
  }
}

void Log::drop_repeats() {
  const auto count = [&](Index flags) {
    Database::Statement select(database_, "SELECT count(*) FROM events WHERE flags & ?");
    select.run(flags);
    return select.integer(0);
  };
  const Index any = Event::kTarget | Event::kClicked;
  const Index before = count(any);
  database_.execute(
      "DELETE FROM events WHERE rowid NOT IN (SELECT min(rowid) FROM events GROUP BY mark, user, time, item, flags, "
      "text)");
  tally_["repeated lines were dropped by --drop-repeats"] = before - count(any);
  targets_ = count(Event::kTarget);
}

void Log::for_targets(const std::function<void(Time, std::uint64_t, std::uint32_t, bool)>& visit) const {
  Database::Statement select(database_, "SELECT time, mark, item, flags FROM events WHERE flags & ?");
  for (bool more = select.run(Index{Event::kTarget}); more; more = select.step())
    visit(select.integer(0), select.integer(1), select.integer(2), (select.integer(3) & Event::kClicked) != 0);
}

void Log::for_users(const std::function<void(std::string_view, const std::vector<Event>&)>& visit) const {
  Database::Statement select(database_, "SELECT user, time, mark, item, flags, text FROM events ORDER BY hash, user");
  std::string user;
  std::vector<Event> events;
  Index repeats = 0;
  for (bool more = select.run(); more; events.clear()) {
    for (user = select.text(0); more && select.text(0) == user; more = select.step()) {
      events.push_back({select.integer(1), static_cast<std::uint64_t>(select.integer(2)),
                        static_cast<std::uint32_t>(select.integer(3)), select.integer(4), std::string(select.text(5))});
    }
    std::sort(events.begin(), events.end(),
              [](const Event& a, const Event& b) { return std::tie(a.time, a.mark) < std::tie(b.time, b.mark); });
    for (std::size_t at = 1; at < events.size(); ++at) {
      if (events[at].time == events[at - 1].time && events[at].mark == events[at - 1].mark) ++repeats;
    }
    visit(user, events);
  }
  if (repeats == 0) return;
  log_warning(
      "{} line{} the user, the item, the time and the kept columns of another. Copies of one event can land in "
      "training, validation and test at once.\n  If they are one event, add --drop-repeats.",
      repeats, repeats == 1 ? " of the log repeats" : "s of the log repeat");
}

}  // namespace din
