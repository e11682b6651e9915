#include "data/events/log_index.h"

#include <algorithm>
#include <cstring>

#include "data/rows/dataset.h"

namespace din {

LogIndex::LogIndex(LogSpec log_spec, const Schema& schema, ThreadPool& pool)
    : store_(std::move(log_spec), pool),
      logs_{{{store_, kMainLog}, {store_, kEarlierLog}}},
      counters_{{{store_, kMainLog, logs_[kMainLog]}, {store_, kEarlierLog, logs_[kEarlierLog]}}},
      blank_(blank_line(store_.log(kMainLog).columns)),
      is_click_(store_.click_reader(schema)),
      clicks_(store_.items().size() + 1),
      last_time_(store_.last_time()) {
  store_.log_dropped();
  const EventTable& events = store_.log(kMainLog);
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
    const EventTable& table = store_.log(source.log);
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
  const IndexedLog::Events events = logs_[kMainLog].of_user(user, time);
  for (const auto& [column, word, is_of_item] : context_) {
    if (!events.empty() && !is_of_item)
      std::copy_n(logs_[kMainLog].line(events.back()) + word.offset, column.width, &request.line[word.offset]);
  }
  return request;
}

Requests LogIndex::read_requests(const OpenRecords& open, bool has_items, Time usual_time) const {
  constexpr std::size_t kFirstCell = 3;
  const std::array<std::string, 3>& keys = spec().logs[kMainLog].keys;
  std::vector<WantedColumn> wanted{
      {keys[EventLines::kUser]}, {keys[EventLines::kItem], has_items}, {keys[EventLines::kTime], false}};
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
  const IndexedLog::Events known = log.known_at(log.of_item(item), time);
  return known.empty() ? blank_.data() : log.line(known.back());
}

std::vector<std::uint32_t> LogIndex::items_changed_between(Time one, Time other) const {
  if (!describes_items()) return {};
  const IndexedLog& log = logs_[kMainLog];
  std::vector<std::uint32_t> items;
  log.for_events_between(one, other, [&](Index event) { items.push_back(log.line(event)[EventTable::kItemWord]); });
  std::ranges::sort(items);
  items.erase(std::unique(items.begin(), items.end()), items.end());
  std::erase_if(items, [&](std::uint32_t item) {
    const std::uint32_t* before = line_of_item(item, one);
    const std::uint32_t* after = line_of_item(item, other);
    return std::ranges::all_of(context_, [&](const Context& own) {
      const Index first = own.word.offset;
      return !own.is_of_item || std::equal(before + first, before + first + own.column.width, after + first);
    });
  });
  return items;
}

std::vector<std::uint32_t> LogIndex::add_events(const Segment& segment) {
  IndexedLog& events = logs_[kMainLog];
  const EventTable lines = store_.adopt(segment, events.table().columns);
  const Index first = events.size();
  for (Index line = 0; line < lines.size(); ++line) events.append(lines.line(line));
  clicks_.resize(store_.items().size() + 1);
  std::vector<std::uint32_t> items;
  for (Index event = first; event < events.size(); ++event) {
    items.push_back(events.line(event)[EventTable::kItemWord]);
    clicks_[items.back()] += is_click(events.line(event)) ? 1 : 0;
    last_time_ = std::max(last_time_, events.time(event));
    for (auto& [number, history] : filtered_histories_) {
      if (spec().histories[number].log != kMainLog || history.outcome(events.line(event)) != 1) continue;
      history.by_user.resize(store_.users().size() + 1);
      events.insert_in_order(static_cast<std::uint32_t>(event),
                             history.by_user[events.line(event)[EventTable::kUserWord]]);
    }
  }
  for (CounterIndex& counters : counters_) counters.catch_up();
  return items;
}

std::vector<std::uint32_t> LogIndex::put_items(const AttributeRows& rows) {
  std::vector<std::uint32_t> known;
  for (Index own = 1; own <= rows.dictionaries[0].size(); ++own) {
    if (const std::uint32_t code = store_.items().find(rows.dictionaries[0].id(own)); code > 0) known.push_back(code);
  }
  std::vector<std::uint32_t> changed;
  counters_[kMainLog].follow_attributes(
      known, [&] { counters_[kEarlierLog].follow_attributes(known, [&] { changed = store_.put_items(rows); }); });
  clicks_.resize(store_.items().size() + 1);
  for (auto& [number, history] : filtered_histories_) {
    const HistorySource& source = spec().histories[number];
    if (source.only->source.from != ValueSource::kItemAttribute) continue;
    const IndexedLog& log = logs_[source.log];
    history.by_user.resize(store_.users().size() + 1);
    for (const std::uint32_t item : known) {
      for (const std::uint32_t event : log.of_item(item)) {
        std::vector<std::uint32_t>& own = history.by_user[log.line(event)[EventTable::kUserWord]];
        std::erase(own, event);
        if (history.outcome(log.line(event)) == 1) log.insert_in_order(event, own);
      }
    }
  }
  return changed;
}

}  // namespace din
