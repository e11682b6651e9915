#include "data/events/log_index.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "data/rows/dataset.h"

namespace din {

LogIndex::LogIndex(LogSpec log_spec, const Schema& schema, ThreadPool& pool)
    : store_(std::move(log_spec), pool),
      logs_{{{store_, kMainLog}, {store_, kEarlierLog}}},
      counters_{{{store_, kMainLog, logs_[kMainLog]}, {store_, kEarlierLog, logs_[kEarlierLog]}}},
      posted_(store_),
      blank_(blank_line(store_.log(kMainLog).columns)),
      is_click_(store_.click_reader(schema)),
      clicks_(store_.items().size() + 1),
      last_time_(store_.last_time()) {
  store_.log_dropped();
  const EventTable& events = store_.facts(kMainLog);
  const std::vector<Index> of_item = store_.words_of_item(schema);
  const auto add_context = [&](const ValueSource& source) {
    if (source.from != ValueSource::kLine || source.element > 0) return;
    const WordReader word = store_.reader(source, events);
    if (std::ranges::any_of(context_, [&](const Context& other) { return other.word.offset == word.offset; })) return;
    context_.push_back({source.column, word, std::ranges::count(of_item, word.offset) > 0});
    context_.back().column.is_required = false;
  };
  std::ranges::for_each(spec().row_features, add_context);
  for (const CounterSpec& counter : spec().counters) std::ranges::for_each(counter.keys, add_context);

  for (Index event = 0; event < events.size(); ++event)
    clicks_[events.item(event)] += is_click(events.line(event)) ? 1 : 0;
  for (std::size_t number = 0; number < spec().histories.size(); ++number) {
    const HistorySource& source = spec().histories[number];
    if (!source.only) continue;
    const EventTable& table = store_.facts(source.log);
    auto& [outcome, by_user] = filtered_histories_[number] = {store_.outcome_reader(*source.only, table)};
    by_user.resize(store_.users().size() + 1);
    for (std::uint32_t event = 0; event < table.size(); ++event) {
      if (outcome(table.line(event)) == 1) by_user[table.user(event)].push_back(event);
    }
  }
}

Request LogIndex::request_of_click(const std::uint32_t* line) const {
  Request request{blank_};
  std::copy_n(line, EventTable::kFirstColumn, request.line.begin());
  for (const auto& [column, word, is_of_item] : context_) {
    if (!is_of_item) std::copy_n(line + word.offset, column.width, &request.line[word.offset]);
  }
  return request;
}

std::vector<const std::uint32_t*> LogIndex::history(std::size_t number, const Request& request, Index most) const {
  const LogKind kind = spec().histories[number].log;
  const IndexedLog& log = logs_[kind];
  const auto filtered = filtered_histories_.find(number);
  const FilteredHistory* only = filtered != filtered_histories_.end() ? &filtered->second : nullptr;
  IndexedLog::Events known;
  if (only == nullptr) known = log.of_user(request.user(), request.time());
  if (only != nullptr && request.user() < only->by_user.size())
    known = log.known_at(only->by_user[request.user()], request.time());
  std::vector<const std::uint32_t*> lines;
  for (const Index event : known.last(std::min(std::ssize(known), most))) lines.push_back(log.line(event));
  const Matrix<const std::uint32_t> own = request.own_events();
  for (Index at = 0; at < own.rows && kind == kMainLog; ++at) {
    if (only == nullptr || only->outcome(own.row(at)) == 1) lines.push_back(own.row(at));
  }
  lines.erase(lines.begin(), lines.end() - std::min(std::ssize(lines), most));
  if (request.hidden_item != 0)
    std::erase_if(lines, [&](const std::uint32_t* line) { return line[EventTable::kItemWord] == request.hidden_item; });
  return lines;
}

std::map<std::uint32_t, std::vector<std::uint32_t>> LogIndex::read_histories(const OpenRecords& open, bool has_users,
                                                                             UnknownIds& unknown_ids) const {
  const LogFile& log = spec().logs[kMainLog];
  std::vector<WantedColumn> wanted{
      {log.keys[EventLines::kUser], has_users}, {log.keys[EventLines::kItem]}, {log.keys[EventLines::kTime], false}};
  wanted[EventLines::kItem].is_item = true;
  const std::size_t first = wanted.size();
  want_columns(log.columns, wanted);
  for (WantedColumn& column : std::span(wanted).subspan(first)) column.required = false;
  std::vector<WordReader> words;
  for (const StoredColumn& column : log.columns)
    words.push_back(store_.reader({ValueSource::kLine, column}, store_.log(kMainLog)));
  const std::unique_ptr<RecordSource> source = open(wanted);
  EventLines lines(spec().time_format);
  Vocabulary own_ids;
  std::map<std::uint32_t, std::vector<std::uint32_t>> by_user;
  for_records(*source, [&](Record& record) {
    std::vector<std::uint32_t> line = blank_;
    const Time time = lines.time(record).value_or(kEndOfTime);
    std::memcpy(line.data(), &time, sizeof time);
    line[EventTable::kItemWord] = unknown_ids.code_of(store_.items(), EventLines::item(record));
    if (line[EventTable::kItemWord] == 0)
      record.refuse(log.keys[EventLines::kItem] + " is empty", "Give each event its item.");
    for (std::size_t at = 0; at < words.size(); ++at) {
      std::uint32_t& code = line[words[at].offset];
      store_cell(record, first + at, log.columns[at], own_ids, &code);
      if (words[at].has_codes && code > 0) code = unknown_ids.code_of(*words[at].dictionary, own_ids.id(code));
    }
    if (is_click_.label && std::isnan(number_in((*is_click_.label)(line.data()))))
      line[is_click_.label->offset] = std::bit_cast<std::uint32_t>(1.0F);
    const std::uint32_t user =
        has_users ? unknown_ids.code_of(store_.users(),
                                        id_of_cell(record, EventLines::kUser, record.cells[EventLines::kUser]))
                  : 0;
    by_user[user].insert(by_user[user].end(), line.begin(), line.end());
  });
  lines.times().require_unambiguous(source->name(), log.keys[EventLines::kTime]);
  return by_user;
}

void LogIndex::give_history(std::vector<std::uint32_t> lines, bool takes_context, Request& request) const {
  request.history = std::move(lines);
  const Index count = request.own_events().rows;
  Time latest = -kEndOfTime;
  for (Index at = 0; at < count; ++at) {
    std::uint32_t* line = &request.history[at * request.line.size()];
    const Time given = EventTable::time_in(line);
    const Time usual = request.time() - std::min((count - at) * 60 * kSecond, request.time() / 2 + kEndOfTime / 2);
    latest = std::min(std::max(latest, given != kEndOfTime ? given : usual), request.time());
    std::memcpy(line, &latest, sizeof latest);
    line[EventTable::kUserWord] = request.user();
    for (const auto& [column, word, is_of_item] : context_) {
      const bool is_blank = line[word.offset] == blank_[word.offset];
      if (is_of_item && is_blank)
        std::copy_n(line_of_item(line[EventTable::kItemWord], latest) + word.offset, column.width, line + word.offset);
      if (!is_of_item && !is_blank && takes_context)
        std::copy_n(line + word.offset, column.width, &request.line[word.offset]);
    }
  }
}

Request LogIndex::request_for(std::uint32_t user, Time time) const {
  Request request{blank_};
  std::memcpy(request.line.data(), &time, sizeof time);
  request.line[EventTable::kUserWord] = user;
  const Index last = logs_[kMainLog].last_impression(logs_[kMainLog].of_user(user, time));
  for (const auto& [column, word, is_of_item] : context_) {
    if (last >= 0 && !is_of_item)
      std::copy_n(logs_[kMainLog].line(last) + word.offset, column.width, &request.line[word.offset]);
  }
  return request;
}

Requests LogIndex::read_requests(const OpenRecords& open, bool has_items, Time usual_time) const {
  constexpr std::size_t kFirstCell = 3;
  const std::array<std::string, 3>& keys = spec().logs[kMainLog].keys;
  std::vector<WantedColumn> wanted{
      {keys[EventLines::kUser]}, {keys[EventLines::kItem], has_items}, {keys[EventLines::kTime], false}};
  wanted[EventLines::kItem].is_item = true;
  for (const Context& context : context_) want_columns({context.column}, wanted);
  const std::unique_ptr<RecordSource> source = open(wanted);
  EventLines lines(spec().time_format);
  Vocabulary own_ids;
  Requests requests;
  for_records(*source, [&](Record& record) {
    const std::uint32_t user = requests.unknown_ids.code_of(
        store_.users(), id_of_cell(record, EventLines::kUser, record.cells[EventLines::kUser]));
    std::vector<std::uint32_t>& line =
        requests.all.emplace_back(request_for(user, lines.time(record).value_or(usual_time))).line;
    if (has_items) line[EventTable::kItemWord] = requests.unknown_ids.code_of(store_.items(), EventLines::item(record));
    for (std::size_t at = 0; at < context_.size(); ++at) {
      if (!source->header().has(kFirstCell + at)) continue;
      const WordReader& word = context_[at].word;
      std::uint32_t& code = line[word.offset];
      store_cell(record, kFirstCell + at, context_[at].column, own_ids, &code);
      if (word.has_codes && code > 0) code = requests.unknown_ids.code_of(*word.dictionary, own_ids.id(code));
    }
  });
  lines.times().require_unambiguous(source->name(), keys[EventLines::kTime]);
  return requests;
}

void LogIndex::put_item(const Request& request, std::uint32_t item, std::uint32_t* line) const {
  line[EventTable::kItemWord] = item;
  for (const auto& [column, word, is_of_item] : context_) {
    if (!is_of_item || request.line[word.offset] != blank_[word.offset]) continue;
    std::copy_n(line_of_item(item, request.time()) + word.offset, column.width, line + word.offset);
  }
}

const std::uint32_t* LogIndex::line_of_item(std::uint32_t item, Time time) const {
  const IndexedLog& log = logs_[kMainLog];
  const Index last = log.last_impression(log.known_at(log.of_item(item), time));
  return last >= 0 ? log.line(last) : blank_.data();
}

std::vector<std::uint32_t> LogIndex::items_changed_between(Time one, Time other) const {
  const IndexedLog& log = logs_[kMainLog];
  const AttributeTable& table = store_.item_attributes();
  std::vector<std::uint32_t> items;
  if (describes_items())
    log.for_events_between(one, other, [&](Index event) { items.push_back(log.line(event)[EventTable::kItemWord]); });
  for (auto change = table.changes.upper_bound(std::min(one, other));
       change != table.changes.end() && change->first <= std::max(one, other); ++change)
    items.push_back(change->second);
  std::ranges::sort(items);
  items.erase(std::unique(items.begin(), items.end()), items.end());
  std::erase_if(items, [&](std::uint32_t item) {
    if (table.row_at(item, one) != table.row_at(item, other)) return false;
    const std::uint32_t* before = line_of_item(item, one);
    const std::uint32_t* after = line_of_item(item, other);
    return std::ranges::all_of(context_, [&](const Context& own) {
      const Index first = own.word.offset;
      return !own.is_of_item || std::equal(before + first, before + first + own.column.width, after + first);
    });
  });
  return items;
}

LogIndex::Changes LogIndex::add_events(const Segment& segment) {
  const EventTable lines = store_.adopt(segment, posted_.columns());
  clicks_.resize(store_.items().size() + 1);
  Changes added;
  for (Index line = 0; line < lines.size(); ++line) {
    const ForgottenUsers::Past* past =
        lines.user(line) > 0 ? store_.forgotten().find(store_.users().id(lines.user(line))) : nullptr;
    if (past != nullptr && past->holds(lines.time(line), true)) {
      ++added.forgotten;
      continue;
    }
    const PostedJoin::Change change = posted_.add({lines.line(line), lines.line(line + 1)});
    exchange_facts(change);
    added.items.push_back(lines.item(line));
    added.joined += change.has_joined ? 1 : 0;
  }
  for (CounterIndex& counters : counters_) counters.catch_up();
  return added;
}

bool LogIndex::would_update(const Segment& segment) const {
  const std::size_t width = EventTable(posted_.columns()).width;
  for (const Segment::Chunk& chunk : segment.chunks) {
    for (auto words = chunk.words; !words.empty(); words = words.subspan(width)) {
      // The other codes stay the segment's, since a join reads none of them.
      PostedJoin::Line line(words.begin(), words.begin() + static_cast<Index>(width));
      line[EventTable::kUserWord] = store_.users().find(segment.dictionaries[0].id(line[EventTable::kUserWord]));
      line[EventTable::kItemWord] = store_.items().find(segment.dictionaries[1].id(line[EventTable::kItemWord]));
      const PostedJoin::Change change = posted_.change_by(line);
      if (change.has_joined && !change.joining.empty()) return true;
    }
  }
  return false;
}

void LogIndex::exchange_facts(const PostedJoin::Change& change) {
  IndexedLog& log = logs_[kMainLog];
  std::vector<Index> leaving;
  for (const auto& [impression, update] : change.leaving) {
    std::optional<Index> event = log.find(impression.data(), {});
    if (event && !update.empty()) event = log.find(update.data(), event);
    if (event && std::ranges::count(leaving, *event) == 0) leaving.push_back(*event);
  }
  if (!leaving.empty()) counters_[kMainLog].catch_up();
  for (const Index event : leaving) remove_event(event);
  for (const auto& [impression, update] : change.joining) {
    const Index event = log.size();
    if (update.empty()) {
      log.append(impression.data(), {});
    } else if (const std::optional<Index> shown = log.find(impression.data(), {})) {
      log.append(update.data(), shown);
    }
    if (event < log.size()) note_event(event);
  }
}

void LogIndex::note_event(Index event) {
  const IndexedLog& log = logs_[kMainLog];
  const std::uint32_t* line = log.line(event);
  clicks_[line[EventTable::kItemWord]] += is_click(line) ? 1 : 0;
  last_time_ = std::max(last_time_, log.time(event));
  for (auto& [number, history] : filtered_histories_) {
    if (spec().histories[number].log != kMainLog || history.outcome(line) != 1) continue;
    history.by_user.resize(store_.users().size() + 1);
    log.insert_in_order(static_cast<std::uint32_t>(event), history.by_user[line[EventTable::kUserWord]]);
  }
}

void LogIndex::remove_event(Index event) {
  const std::uint32_t* line = logs_[kMainLog].line(event);
  clicks_[line[EventTable::kItemWord]] -= is_click(line) ? 1 : 0;
  for (auto& [number, history] : filtered_histories_) {
    if (spec().histories[number].log == kMainLog && history.outcome(line) == 1)
      std::erase(history.by_user[line[EventTable::kUserWord]], event);
  }
  counters_[kMainLog].remove(std::array{static_cast<std::uint32_t>(event)});
  logs_[kMainLog].remove(event);
}

Time LogIndex::last_event_of(std::string_view user) const {
  Time last = -kEndOfTime;
  const std::uint32_t code = store_.users().find(user);
  for (const IndexedLog& log : logs_) {
    if (code > 0 && !log.of_user(code).empty()) last = std::max(last, log.time(log.of_user(code).back()));
  }
  return last;
}

void LogIndex::remove_past(std::uint32_t user, Time last) {
  posted_.forget(user, last);
  for (const LogKind kind : {kMainLog, kEarlierLog}) {
    IndexedLog& log = logs_[kind];
    const auto is_past = [&](Index event) { return log.time(event) <= last; };
    const IndexedLog::Events all = log.of_user(user);
    const std::vector<std::uint32_t> past(all.begin(), std::ranges::partition_point(all, is_past));
    for (auto& [number, history] : filtered_histories_) {
      if (spec().histories[number].log == kind && user < history.by_user.size())
        std::erase_if(history.by_user[user], is_past);
    }
    for (const Index event : past) {
      if (kind == kMainLog && is_click(log.line(event))) --clicks_[log.line(event)[EventTable::kItemWord]];
    }
    counters_[kind].remove(past);
    log.remove_past(user, past);
  }
}

std::array<std::vector<std::uint32_t>, 2> LogIndex::events_changed_by(const AttributePosts& posts) const {
  const bool are_of_items = posts.owner == kOfItems;
  std::map<std::uint32_t, Time> first_changes;
  for (const AttributePost& post : posts.all) {
    const std::uint32_t code = (are_of_items ? store_.items() : store_.users()).find(post.id);
    if (post.kind != AttributePost::kSet || code == 0) continue;
    Time& since = first_changes.try_emplace(code, kEndOfTime).first->second;
    since = std::min(since, post.since);
  }
  std::array<std::vector<std::uint32_t>, 2> events;
  for (const LogKind kind : {kMainLog, kEarlierLog}) {
    const IndexedLog& log = logs_[kind];
    for (const auto& [code, since] : first_changes) {
      const IndexedLog::Events own = are_of_items ? log.of_item(code) : log.of_user(code);
      const auto first = std::ranges::lower_bound(own, since, {}, [&](Index event) { return log.time(event); });
      events[kind].insert(events[kind].end(), first, own.end());
    }
  }
  return events;
}

LogIndex::Changes LogIndex::apply(const AttributePosts& posts) {
  Changes changes{.are_listed = true};
  // A past leaves while its attributes still give its keys.
  const std::vector<std::uint32_t> forgotten = users_forgotten_by(posts, store_.users());
  for (std::size_t at = 0; at < posts.all.size(); ++at) {
    const AttributePost& post = posts.all[at];
    if (post.since > last_time_ && post.kind == AttributePost::kSet) last_time_ = post.since - 1;
    if (forgotten[at] > 0) remove_past(forgotten[at], post.past.last_event);
  }
  const std::array<std::vector<std::uint32_t>, 2> events = events_changed_by(posts);
  counters_[kMainLog].follow_attributes(events[kMainLog], [&] {
    counters_[kEarlierLog].follow_attributes(events[kEarlierLog], [&] { changes.items = store_.apply(posts); });
  });
  if (posts.owner != kOfItems) changes.items.clear();
  clicks_.resize(store_.items().size() + 1);
  for (auto& [number, history] : filtered_histories_) {
    const HistorySource& source = spec().histories[number];
    if (source.only->source.from !=
        (posts.owner == kOfItems ? ValueSource::kItemAttribute : ValueSource::kUserAttribute))
      continue;
    const IndexedLog& log = logs_[source.log];
    history.by_user.resize(store_.users().size() + 1);
    for (const std::uint32_t event : events[source.log]) {
      std::vector<std::uint32_t>& own = history.by_user[log.line(event)[EventTable::kUserWord]];
      std::erase(own, event);
      if (history.outcome(log.line(event)) == 1) log.insert_in_order(event, own);
    }
  }
  return changes;
}

}  // namespace din
