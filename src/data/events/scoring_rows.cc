#include "data/events/scoring_rows.h"

#include <algorithm>

#include "core/log.h"
#include "data/events/records.h"
#include "data/formats/readers.h"

namespace din {

namespace {

EventTable events_since(const EventStore& store, Time since) {
  const EventTable& log = store.log(kMainLog);
  Index first = log.size();
  while (first > 0 && log.time(first - 1) >= since) --first;
  if (first == log.size()) {
    throw InputError(fmt::format("{}: no event is as late as --since, {}.{}", store.spec().logs[kMainLog].path.string(),
                                 time_text(since),
                                 first > 0 ? "\n  The last is at " + time_text(log.time(first - 1)) + "." : ""));
  }
  const Path pages = store.pages_for(log.size());
  const PagedArray<std::uint32_t> order = counted_up(log.size() - first, pages);
  std::sort(order.begin(), order.end(),
            [&](Index a, Index b) { return store.file_order(first + a) < store.file_order(first + b); });
  EventTable rows(log.columns);
  rows.absent = log.absent;
  rows.words = {order.size() * log.width, pages};
  for (Index row = 0; row < rows.size(); ++row) std::copy_n(log.line(first + order[row]), log.width, rows.line(row));
  return rows;
}

/// Returns the columns that a file of pairs is read for. Labels and the columns `of_item` are optional there.
std::vector<StoredColumn> columns_of_pairs(const LogSpec& spec, const std::vector<ValueSource>& kept,
                                           const std::vector<StoredColumn>& of_item) {
  std::vector<StoredColumn> columns;
  const auto add = [&](const ValueSource& source, bool is_required) {
    if (source.from == ValueSource::kLine)
      add_column({source.column.name, source.column.kind, source.column.width, is_required}, columns);
  };
  const auto is_required = [&](const ValueSource& source) {
    return std::ranges::count(of_item, source.column.name, &StoredColumn::name) == 0;
  };
  for (const ValueSource& source : spec.row_features) add(source, is_required(source));
  for (const ValueSource& source : kept) add(source, true);
  for (const CounterSpec& counter : spec.counters) {
    for (const ValueSource& key : counter.keys) add(key, is_required(key));
  }
  for (const ValueSource& label : spec.labels) add(label, false);
  for (const std::optional<ValueSource>& source : {spec.group, spec.request}) {
    if (source) add(*source, false);
  }
  return columns;
}

/// Returns the log's columns that describe the item, as the inputs and the counters' keys read them.
std::vector<StoredColumn> item_fields(const LogSpec& spec, const Schema& schema) {
  const InputColumns row_features = schema.row_features();
  std::vector<StoredColumn> fields;
  for (const StoredColumn& column : spec.logs[kMainLog].columns) {
    for (std::size_t at = 0; at < row_features.size(); ++at) {
      if (row_features[at].of_item && spec.row_features[at].column.name == column.name) add_column(column, fields);
    }
  }
  return fields;
}

}  // namespace

void fill_in_item_fields(const EventStore& store, std::vector<StoredColumn> fields, const EventTable& lines) {
  std::erase_if(fields, [&](const StoredColumn& field) {
    const auto is_it = [&](const StoredColumn& own) { return own.name == field.name && own.kind == field.kind; };
    return std::ranges::count(lines.absent, field.name) == 0 || std::ranges::none_of(lines.columns, is_it);
  });
  if (fields.empty()) return;
  const EventTable& log = store.log(kMainLog);
  const PagedArray<std::uint32_t> order = counted_up(lines.size(), store.pages_for(lines.size()));
  std::ranges::sort(order, {}, [&](Index row) { return lines.time(row); });
  std::vector<const std::uint32_t*> last_events(store.items().size() + 1);
  Index event = 0;
  for (const Index row : order) {
    for (; event < log.size() && is_known_at(log.time(event), store.spec().gap, lines.time(row)); ++event)
      last_events[log.item(event)] = log.line(event);
    const std::uint32_t* last = last_events[lines.item(row)];
    if (last == nullptr) continue;
    for (const StoredColumn& field : fields)
      std::copy_n(last + EventTable::kFirstColumn + offset_of(log.columns, field), field.width,
                  lines.line(row) + EventTable::kFirstColumn + offset_of(lines.columns, field));
  }
}

OpenRecords open_log_rows(LogSpec spec, const Schema& schema, RowsToScore wanted, ThreadPool& pool) {
  const std::vector<StoredColumn> of_events = spec.logs[kMainLog].columns;
  const std::vector<StoredColumn> of_item = item_fields(spec, schema);
  std::vector<ValueSource> kept;
  for (const std::string& column : wanted.kept) {
    // A row has one item of its slate, and not the whole cell.
    const bool is_slate =
        spec.logs[kMainLog].has_slates && names_one_column(column, spec.logs[kMainLog].keys[EventLines::kItem]);
    kept.push_back(spec.use(kMainLog, {column, is_slate ? StoredColumn::kId : StoredColumn::kText}));
  }
  if (!wanted.since) {
    spec.logs[kMainLog].columns = of_events;  // The kept columns are those of the pairs.
    wanted.pairs.columns = columns_of_pairs(spec, kept, of_item);
  }
  const std::string name = (wanted.since ? spec.logs[kMainLog] : wanted.pairs).path.string();
  const auto store = std::make_shared<EventStore>(std::move(spec), pool);
  store->log_dropped();
  const EventTable lines =
      wanted.since ? events_since(*store, *wanted.since) : store->read_requests(wanted.pairs, pool);
  if (!wanted.since) fill_in_item_fields(*store, of_item, lines);
  return records_of(std::make_shared<RowsOfLog>(RowsOfLog(name, store, schema, kept, lines, {}, {}, pool)), 0,
                    lines.size());
}

}  // namespace din
