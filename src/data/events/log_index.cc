#include "data/events/log_index.h"

#include <algorithm>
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

IndexedLog::Events LogIndex::history(std::size_t number, const Request& request) const {
  const IndexedLog& log = logs_[spec().histories[number].log];
  const auto filtered = filtered_histories_.find(number);
  if (filtered == filtered_histories_.end()) return log.of_user(request.user(), request.time());
  const std::vector<std::vector<std::uint32_t>>& by_user = filtered->second.by_user;
  return request.user() < by_user.size() ? log.known_at(by_user[request.user()], request.time()) : IndexedLog::Events();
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

LogIndex::AddedEvents LogIndex::add_events(const Segment& segment) {
  const EventTable lines = store_.adopt(segment, posted_.columns());
  clicks_.resize(store_.items().size() + 1);
  AddedEvents added;
  for (Index line = 0; line < lines.size(); ++line) {
    const PostedJoin::Change change = posted_.add({lines.line(line), lines.line(line + 1)});
    apply(change);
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

void LogIndex::apply(const PostedJoin::Change& change) {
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
  counters_[kMainLog].remove(event);
  logs_[kMainLog].remove(event);
}

std::vector<std::uint32_t> LogIndex::put_items(const AttributeRows& rows) {
  std::map<std::uint32_t, Time> first_changes;
  for (std::size_t row = 0; row < rows.times.size(); ++row) {
    const std::uint32_t item =
        store_.items().find(rows.dictionaries[0].id(rows.words[row * rows.words.size() / rows.times.size()]));
    Time& since = first_changes.try_emplace(item, kEndOfTime).first->second;
    since = std::min(since, rows.times[row]);
    if (rows.times[row] > last_time_) last_time_ = rows.times[row] - 1;
  }
  std::array<std::vector<std::uint32_t>, 2> events;  // by log: those that see the new rows
  for (const LogKind kind : {kMainLog, kEarlierLog}) {
    const IndexedLog& log = logs_[kind];
    for (const auto& [item, since] : first_changes) {
      const IndexedLog::Events own = item > 0 ? log.of_item(item) : IndexedLog::Events();
      const auto first = std::ranges::lower_bound(own, since, {}, [&](Index event) { return log.time(event); });
      events[kind].insert(events[kind].end(), first, own.end());
    }
  }
  std::vector<std::uint32_t> changed;
  counters_[kMainLog].follow_attributes(events[kMainLog], [&] {
    counters_[kEarlierLog].follow_attributes(events[kEarlierLog], [&] { changed = store_.put_items(rows); });
  });
  clicks_.resize(store_.items().size() + 1);
  for (auto& [number, history] : filtered_histories_) {
    const HistorySource& source = spec().histories[number];
    if (source.only->source.from != ValueSource::kItemAttribute) continue;
    const IndexedLog& log = logs_[source.log];
    history.by_user.resize(store_.users().size() + 1);
    for (const std::uint32_t event : events[source.log]) {
      std::vector<std::uint32_t>& own = history.by_user[log.line(event)[EventTable::kUserWord]];
      std::erase(own, event);
      if (history.outcome(log.line(event)) == 1) log.insert_in_order(event, own);
    }
  }
  return changed;
}

}  // namespace din
