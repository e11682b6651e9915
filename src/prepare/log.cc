#include "prepare/log.h"

#include <algorithm>
#include <cmath>

#include "core/log.h"
#include "core/random.h"
#include "events/rows.h"

namespace din {
namespace {

void want(std::span<const Attribute> attributes, std::vector<WantedColumn>& columns) {
  for (const Attribute& attribute : attributes)
    columns.push_back({attribute.source, true, attribute.kind == Attribute::kNumber});
}

}  // namespace

Log::Log(const LogFiles& files, const Recipe& recipe, const Columns& columns, Time as_of, const Path& folder,
         Tally& tally)
    : recipe_(recipe), columns_(columns), tally_(tally), item_values_(columns.of_item.size()), user_values_(1) {
  if (recipe.has_catalogue) read_catalogue(files.items);
  if (recipe.has_users) read_users(files.users);
  read_events(files, as_of, folder);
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

void Log::read_users(const std::string& path) {
  std::vector<WantedColumn> wanted{{recipe_.user_in_table()}};
  want(columns_.of_user, wanted);
  for_records(*open_records(path, recipe_.reading(kUsers), wanted), [&](Record& record) {
    const std::uint32_t user = users_.code_of(id_of_cell(record, 0, record.cells[0]));
    std::string text;
    for (std::size_t at = 1; at < wanted.size(); ++at)
      text += columns_.of_user[at - 1].key + json_of_cell(record, at, columns_.of_user[at - 1].kind);
    if (user == 0) return void(++tally_["rows of --users without a user were dropped"]);
    if (user == user_values_.size()) user_values_.push_back(values_.add(text));
    if (values_.id(user_values_[user]) != text) refuse_second_row(record, users_.id(user));
  });
  if (users_.size() == 0) refuse_file_without_rows(path);
}

std::string Log::user_values(std::string_view user) {
  if (!recipe_.has_users) return "";
  if (const std::uint32_t code = users_.find(user); code > 0) return std::string(values_.id(user_values_[code]));
  ++tally_["users are not in --users, and have no attributes"];
  std::string text;
  for (const Attribute& attribute : columns_.of_user) text += attribute.key + "null";
  return text;
}

void Log::read_events(const LogFiles& files, Time as_of, const Path& folder) {
  const bool scores = !files.requests.empty();
  const auto item_fields = std::span(columns_.of_item).last(recipe_.item_fields.size());
  LogUse of_events{!scores, !recipe_.has_history_log, !recipe_.samples_negatives(), {}, item_fields};
  if (!scores) of_events.own = columns_.of_event;
  if (of_events.feeds_histories) of_events.of_log = columns_.of_log;
  const LogUse of_history_log{.feeds_histories = true, .of_log = columns_.of_log};

  // Repeats are judged here, by what the rows will hold.
  LogSpec spec{.time_format = recipe_.time_format, .cache = {CacheSpec::kIfLarge, folder, false}};
  if (as_of != kEndOfTime) spec.period.as_of = as_of;
  if (!files.events.empty()) spec.logs[kMainLog] = describe_log_file(kEvents, files.events, recipe_, of_events);
  if (recipe_.has_history_log)
    spec.logs[kEarlierLog] = describe_log_file(kHistoryLog, files.history_log, recipe_, of_history_log);
  ThreadPool pool(available_cores());
  EventStore& store = store_.emplace(std::move(spec), pool);
  for (const auto& [what, count] : store.dropped()) tally_[what] += count;

  const auto in_order = [&](const EventTable& table) {
    return counted_up(table.size(), store.pages_for(table.size()));
  };
  if (!files.events.empty()) {
    const PagedArray<std::uint32_t> order = in_order(store.log(kMainLog));
    if (!item_fields.empty())
      std::sort(order.begin(), order.end(),
                [&](Index a, Index b) { return store.file_order(a) < store.file_order(b); });
    add_source({store, store.log(kMainLog), recipe_, of_events}, false, order, files.events);
  }
  if (recipe_.has_history_log)
    add_source({store, store.log(kEarlierLog), recipe_, of_history_log}, false, in_order(store.log(kEarlierLog)),
               files.history_log);
  if (!scores) return;
  const LogUse of_requests{
      .has_targets = true, .own = std::span(columns_.of_event).first(recipe_.keep.size()), .item_fields = item_fields};
  const EventTable requests =
      store.read_requests(describe_log_file(kRequests, files.requests, recipe_, of_requests), pool, as_of);
  add_source({store, requests, recipe_, of_requests}, true, in_order(requests), files.requests);
}

Index Log::flags_of(const Source& source, Index event) {
  const LogUse& use = source.log.use();
  const bool clicked = !source.holds_requests && source.log.is_click(event);
  return (use.has_targets ? Event::kTarget : 0) | (clicked ? Event::kClicked : 0) |
         (clicked && use.feeds_histories ? Event::kInHistory : 0);
}

void Log::add_source(StoredLog log, bool holds_requests, std::span<const std::uint32_t> order,
                     const std::string& file) {
  Source& source = sources_.emplace_back(Source{std::move(log),
                                                holds_requests,
                                                {order.size(), store_->pages_for(std::ssize(order))},
                                                std::vector<bool>(order.size())});
  const EventTable& table = source.log.table();
  item_codes_.resize(store_->items().size() + 1);
  Index unknown = 0;
  for (const Index event : order) {
    if (table.item(event) == 0) continue;
    std::uint32_t& item = item_codes_[table.item(event)];
    if (item == 0) item = add_item(store_->items().id(table.item(event)));
    note_item_fields(source.log, event, item);
    if (catalogue_lacks(item)) ++unknown;
  }
  for (Index event = 0; event < table.size(); ++event) {
    const std::string_view item = table.item(event) > 0 ? store_->items().id(table.item(event)) : "";
    const std::uint64_t seed =
        stable_hash(user_of(table.user(event)), recipe_.seed) + table.time(event) + flags_of(source, event);
    source.marks[event] = holds_requests ? event + 1 : stable_hash(source.log.values(event), stable_hash(item, seed));
  }
  if (recipe_.drops_repeats && !holds_requests) drop_repeats(source);
  if (!source.log.use().has_targets) return;
  targets_ = std::count(source.is_dropped.begin(), source.is_dropped.end(), false);
  if (10 * unknown <= 9 * table.size() || recipe_.has_partial_items) return;
  const std::string finding = fmt::format(
      "{}: the catalogue lacks the item of {} of these {} rows. It has ids such as {}, and they have {}.\n  Check "
      "that both files write the ids alike, and that --items-key names the right column.",
      file, unknown, table.size(), quote(items_.id(1)), quote(items_.id(items_.size())));
  // The rows to be scored may well be those of new items alone.
  if (!holds_requests) throw InputError(finding + "\n  If it is meant to lack them, add --partial-items.");
  log_warning("{}", finding);
}

void Log::note_item_fields(const StoredLog& log, Index event, std::uint32_t item) {
  const std::size_t fields = log.use().item_fields.size();
  for (std::size_t at = 0; at < fields; ++at) {
    const std::string value = log.item_field(event, at);
    std::uint32_t& known = item_values_[(item + 1) * columns_.of_item.size() - fields + at];
    if (value == "null") continue;
    if (known == 0) known = values_.add(value);
    if (values_.id(known) != value) ++tally_["values of an --item-field gave way to their item's first"];
  }
}

// Copies of an event share their time and their mark.
void Log::drop_repeats(Source& source) {
  const EventTable& table = source.log.table();
  std::set<std::uint64_t> marks;
  for (Index event = 0; event < table.size(); ++event) {
    if (event > 0 && table.time(event) != table.time(event - 1)) marks.clear();
    source.is_dropped[event] = !marks.insert(source.marks[event]).second;
    if (source.is_dropped[event] && flags_of(source, event) != 0)
      ++tally_["repeated lines were dropped by --drop-repeats"];
  }
}

void Log::for_targets(const std::function<void(Time, std::uint64_t, std::uint32_t, bool)>& visit) const {
  for (const Source& source : sources_) {
    const EventTable& table = source.log.table();
    for (Index event = 0; event < table.size() && source.log.use().has_targets; ++event) {
      if (source.is_dropped[event]) continue;
      visit(table.time(event), source.marks[event], item_codes_[table.item(event)],
            (flags_of(source, event) & Event::kClicked) != 0);
    }
  }
}

void Log::for_users(const std::function<void(std::string_view, const std::vector<Event>&)>& visit) const {
  std::vector<std::pair<Index, std::uint32_t>> users;  // Each has a seeded hash, by which they are ordered.
  for (std::uint32_t code = 0; code <= store_->users().size(); ++code)
    users.emplace_back(stable_hash(user_of(code), recipe_.seed), code);
  std::sort(users.begin(), users.end(), [&](const auto& a, const auto& b) {
    return a.first != b.first ? a.first < b.first : user_of(a.second) < user_of(b.second);
  });
  ThreadPool pool(available_cores());
  std::vector<PagedArray<std::uint32_t>> by_user;
  for (const Source& source : sources_) {
    const EventTable& table = source.log.table();
    by_user.push_back(sorted_by_user(*store_, table, pool));
  }

  std::vector<Event> events;
  for (const auto& [hash, code] : users) {
    events.clear();
    for (std::size_t index = 0; index < sources_.size(); ++index) {
      const Source& source = sources_[index];
      const EventTable& table = source.log.table();
      const auto is_before = [&, user = code](Index event) { return table.user(event) < user; };
      for (auto event = std::partition_point(by_user[index].begin(), by_user[index].end(), is_before);
           event != by_user[index].end() && table.user(*event) == code; ++event) {
        if (source.is_dropped[*event]) continue;
        events.push_back({table.time(*event), source.marks[*event], item_codes_[table.item(*event)],
                          flags_of(source, *event), source.log.values(*event)});
      }
    }
    std::sort(events.begin(), events.end(),
              [](const Event& a, const Event& b) { return std::tie(a.time, a.mark) < std::tie(b.time, b.mark); });
    if (!events.empty()) visit(user_of(code), events);
  }
}

}  // namespace din
