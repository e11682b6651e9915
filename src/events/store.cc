#include "events/store.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/log.h"
#include "core/random.h"

namespace din {

namespace {

Index floor_of(Time time, Time unit) { return time / unit - (time % unit < 0 ? 1 : 0); }
Index remainder_of(Index number, Index divisor) { return (number % divisor + divisor) % divisor; }

void copy_line(const std::uint32_t* source, const std::vector<std::vector<std::uint32_t>>& codes,
               std::uint32_t* target) {
  for (std::size_t word = 0; word < codes.size(); ++word)
    target[word] = codes[word].empty() ? source[word] : codes[word][source[word]];
}

std::vector<std::uint32_t> hashes_of_ids(const Vocabulary& ids, std::uint64_t seed) {
  std::vector<std::uint32_t> hashes(ids.size() + 1);
  for (Index code = 1; code <= ids.size(); ++code)
    hashes[code] = static_cast<std::uint32_t>(stable_hash(ids.id(code), seed));
  return hashes;
}

struct EventOrder {
  Time time;
  std::uint32_t user_hash;
  std::uint32_t item_hash;
  std::uint32_t line;  // counted over all segments
  std::uint32_t chunk;

  auto operator<=>(const EventOrder&) const = default;
};

/// Returns whether the table's line `index` equals one of those just before it. Text that is only carried does not
/// count.
bool repeats_a_line(const EventTable& table, Index index) {
  constexpr Index kMostCompared = 16;
  const std::uint32_t* line = table.line(index);
  for (Index earlier = index - 1; earlier >= std::max<Index>(index - kMostCompared, 0); --earlier) {
    const std::uint32_t* other = table.line(earlier);
    if (!std::equal(line, line + EventTable::kFirstColumn, other)) return false;
    bool is_equal = true;
    Index word = EventTable::kFirstColumn;
    for (const StoredColumn& column : table.columns) {
      is_equal &=
          column.kind == StoredColumn::kText || std::equal(line + word, line + word + column.width, other + word);
      word += column.width;
    }
    if (is_equal) return true;
  }
  return false;
}

}  // namespace

std::uint32_t wrapped_seconds(Time time) { return static_cast<std::uint32_t>(floor_of(time, kSecond)); }

std::uint32_t WordReader::operator()(const std::uint32_t* line) const {
  if (attributes != nullptr) {
    const Index code = line[from == ValueSource::kItemAttribute ? EventTable::kItemWord : EventTable::kUserWord];
    return attributes->words[(code <= attributes->count ? code : 0) * attributes->width + offset];
  }
  if (from == ValueSource::kAge) return wrapped_seconds(EventTable::time_in(line));
  if (from != ValueSource::kHour && from != ValueSource::kWeekday) return line[offset];
  constexpr Index kThursday = 3;  // the weekday on which 1970 began
  const Index hours = floor_of(EventTable::time_in(line), 3600 * kSecond);
  const Index value =
      from == ValueSource::kHour ? remainder_of(hours, 24) : remainder_of(floor_of(hours, 24) + kThursday, 7);
  return has_codes ? static_cast<std::uint32_t>(value + 1) : std::bit_cast<std::uint32_t>(static_cast<float>(value));
}

EventStore::EventStore(LogSpec spec) : spec_(std::move(spec)) {
  for (int number = 0; number < 24; ++number) small_numbers_.add(std::to_string(number));
  item_attributes_ = read_attributes(spec_.items, items_, dictionaries_, dropped_);
  user_attributes_ = read_attributes(spec_.users, users_, dictionaries_, dropped_);
  for (const LogKind kind : {kMainLog, kEarlierLog}) {
    if (!spec_.logs[kind].path.empty()) read_log(kind);
  }
  warn_of_unknown_items();
}

std::vector<std::vector<std::uint32_t>> EventStore::adopt_ids(const Segment& segment,
                                                              const std::vector<StoredColumn>& columns) {
  std::vector<std::vector<std::uint32_t>> codes(EventTable::kUserWord);
  const auto adopt = [&](const Vocabulary& own, Vocabulary& all) {
    std::vector<std::uint32_t>& map = codes.emplace_back(all.add_all(own));
    map.insert(map.begin(), 0);
  };
  adopt(segment.dictionaries[0], users_);
  adopt(segment.dictionaries[1], items_);
  for (std::size_t at = 0; at < columns.size(); ++at) {
    if (columns[at].has_codes()) {
      adopt(segment.dictionaries[2 + at], dictionaries_[{columns[at].name, columns[at].kind}]);
    } else {
      codes.resize(codes.size() + columns[at].width);
    }
  }
  return codes;
}

void EventStore::read_log(LogKind kind) {
  struct Chunk {
    std::span<const std::uint32_t> words;
    Index first_line;
    std::size_t segment;
  };

  const LogFile& file = spec_.logs[kind];
  EventTable& table = logs_[kind] = EventTable(file.columns);
  std::vector<Segment> segments = load_segments(file, spec_);
  std::vector<std::vector<std::vector<std::uint32_t>>> codes;  // by segment
  std::vector<Chunk> chunks;
  Index lines = 0;
  Index lines_read = 0;
  for (Segment& segment : segments) {
    for (const std::span<const std::uint32_t> words : segment.chunks) {
      chunks.push_back({words, lines, codes.size()});
      lines += std::ssize(words) / table.width;
    }
    codes.push_back(adopt_ids(segment, file.columns));
    segment.dictionaries.clear();
    for (const auto& [what, count] : segment.dropped) dropped_[what] += count;
    if (std::exchange(lines_read, lines_read + segment.lines_read) == 0) table.absent = segment.absent;
  }
  if (lines_read == 0) refuse_log_without_lines(file.path.string(), file.read);
  if (lines >= std::numeric_limits<std::uint32_t>::max())
    throw InputError(fmt::format("{}: it has {} events, and the limit is 2^32.\n  Name fewer of its parts.",
                                 file.path.string(), lines));

  const Path pages = pages_for(lines);
  const std::vector<std::uint32_t> user_hashes = hashes_of_ids(users_, spec_.seed);
  const std::vector<std::uint32_t> item_hashes = hashes_of_ids(items_, spec_.seed);
  PagedArray<EventOrder> order(lines, pages);
  for (std::uint32_t chunk = 0, line = 0; chunk < chunks.size(); ++chunk) {
    const auto& own = codes[chunks[chunk].segment];
    for (std::size_t at = 0; at < chunks[chunk].words.size(); at += table.width, ++line) {
      const std::uint32_t* words = &chunks[chunk].words[at];
      order[line] = {EventTable::time_in(words), user_hashes[own[EventTable::kUserWord][words[EventTable::kUserWord]]],
                     item_hashes[own[EventTable::kItemWord][words[EventTable::kItemWord]]], line, chunk};
    }
  }
  std::sort(order.begin(), order.end());

  table.words = {static_cast<std::size_t>(lines * table.width), pages};
  if (kind == kMainLog) file_order_ = {order.size(), pages};
  Index kept = 0;
  Index repeats = 0;
  for (const EventOrder& event : order) {
    if (spec_.period.as_of && event.time >= *spec_.period.as_of) {
      ++dropped_["events from --as-of on were ignored"];
      continue;
    }
    const Chunk& chunk = chunks[event.chunk];
    copy_line(&chunk.words[(event.line - chunk.first_line) * table.width], codes[chunk.segment], table.line(kept));
    const bool is_repeat = repeats_a_line(table, kept);
    if (is_repeat) ++repeats;
    if (is_repeat && spec_.repeats == LogSpec::kDropRepeats) continue;
    if (kind == kMainLog) file_order_[kept] = event.line;
    ++kept;
  }
  table.words.shorten(kept * table.width);
  log_info("read {} events of {}", kept, file.path.string());
  if (spec_.repeats == LogSpec::kDropRepeats) {
    dropped_["repeated lines were dropped by --drop-repeats"] += repeats;
  } else if (spec_.repeats == LogSpec::kWarnOfRepeats && repeats > 0 && kind == kMainLog) {
    log_warning(
        "{}: {} of its lines repeat the user, the item, the time and the used columns of another.\n  If they are one "
        "event, add --drop-repeats to din_init, or set data.drop_repeats.",
        file.path.string(), repeats);
  }
}

void EventStore::warn_of_unknown_items() const {
  const EventTable& events = logs_[kMainLog];
  Index unknown = 0;
  for (Index event = 0; event < events.size(); ++event) unknown += events.item(event) > item_attributes_.count ? 1 : 0;
  if (spec_.items.path.empty() || 10 * unknown <= 9 * events.size()) return;
  log_warning(
      "{}: the catalogue lacks the item of {} of these {} rows. It has ids such as {}, and they have {}.\n  Check "
      "that both files write the ids alike, and that --items-key names the right column.",
      spec_.logs[kMainLog].path.string(), unknown, events.size(), quote(items_.id(1)), quote(items_.id(items_.size())));
}

void EventStore::log_dropped() const {
  for (const auto& [what, count] : dropped_) {
    if (count > 0) log_info("{} {}", count, what);
  }
}

Time EventStore::last_time() const {
  Time last = -kEndOfTime;
  for (const EventTable& events : logs_) {
    if (events.size() > 0) last = std::max(last, events.time(events.size() - 1));
  }
  return last;
}

EventTable EventStore::read_requests(const LogFile& file, std::optional<Time> usual_time) {
  const Segment segment = parse_segment(file, spec_, true);
  if (segment.lines_read == 0) refuse_log_without_lines(file.path.string(), file.read);
  const Time time = usual_time.value_or(time_after(last_time()));
  EventTable table = adopt(segment, file.columns);
  for (Index row = 0; row < table.size(); ++row) {
    if (table.time(row) == kEndOfTime) std::memcpy(table.line(row), &time, sizeof time);
  }
  return table;
}

EventTable EventStore::adopt(const Segment& segment, const std::vector<StoredColumn>& columns) {
  const std::vector<std::vector<std::uint32_t>> codes = adopt_ids(segment, columns);
  EventTable table(columns);
  table.absent = segment.absent;
  std::size_t words = 0;
  for (const std::span<const std::uint32_t> chunk : segment.chunks) words += chunk.size();
  table.words = {words, paging_folder(spec_.cache, segment.lines_read)};
  std::uint32_t* line = table.words.data();
  for (const std::span<const std::uint32_t> chunk : segment.chunks) {
    for (std::size_t at = 0; at < chunk.size(); at += table.width, line += table.width)
      copy_line(&chunk[at], codes, line);
  }
  return table;
}

std::vector<EventStore::ChangedItem> EventStore::put_items(const AttributeRows& rows) {
  AttributeTable& table = item_attributes_;
  const std::vector<std::uint32_t> blank(table.words.begin(), table.words.begin() + table.width);
  std::vector<ChangedItem> changed;
  for (auto word = rows.words.begin(); word != rows.words.end();) {
    ChangedItem& item = changed.emplace_back(ChangedItem{items_.add(rows.dictionaries[0].id(*word++)), false});
    for (; table.count < item.code; ++table.count) table.words.insert(table.words.end(), blank.begin(), blank.end());
    auto target = table.words.begin() + item.code * table.width;
    auto own_ids = rows.dictionaries.begin();
    for (const StoredColumn& column : spec_.items.columns) {
      ++own_ids;
      if (column.has_codes()) {
        const std::uint32_t code = *word > 0 ? dictionaries_[{column.name, column.kind}].add(own_ids->id(*word)) : 0;
        item.has_other_ids |= std::exchange(*target, code) != code;
      } else if (column.name != kVectorColumn || !std::isnan(number_in(*word))) {
        std::copy_n(word, column.width, target);
      }
      word += column.width;
      target += column.width;
    }
  }
  return changed;
}

std::vector<Index> EventStore::words_of_item(const Schema& schema) const {
  std::vector<Index> words{EventTable::kItemWord};
  const InputColumns singles = schema.singles();
  for (std::size_t at = 0; at < singles.size(); ++at) {
    if (singles[at].of_item && spec_.singles[at].from == ValueSource::kLine)
      words.push_back(reader(spec_.singles[at], logs_[kMainLog]).offset);
  }
  return words;
}

WordReader EventStore::reader(const ValueSource& source, const EventTable& table) const {
  WordReader words{source.from, source.column.has_codes()};
  if (source.from == ValueSource::kUserId || source.from == ValueSource::kMoment) {
    words.offset = EventTable::kUserWord;
    words.dictionary = &users_;
  } else if (source.from == ValueSource::kItemId) {
    words.offset = EventTable::kItemWord;
    words.dictionary = &items_;
  } else if (source.from == ValueSource::kHour || source.from == ValueSource::kWeekday) {
    words.dictionary = &small_numbers_;
  } else if (source.from == ValueSource::kLine) {
    words.offset = EventTable::kFirstColumn + offset_of(table.columns, source.column) + source.element;
  } else if (source.from == ValueSource::kItemAttribute || source.from == ValueSource::kUserAttribute) {
    const bool is_of_item = source.from == ValueSource::kItemAttribute;
    words.attributes = is_of_item ? &item_attributes_ : &user_attributes_;
    words.offset = offset_of((is_of_item ? spec_.items : spec_.users).columns, source.column) + source.element;
  }
  if (words.has_codes && words.dictionary == nullptr)
    words.dictionary = &dictionaries_.at({source.column.name, source.column.kind});
  return words;
}

std::function<float(const std::uint32_t*)> EventStore::outcome_reader(const EventOutcome& outcome,
                                                                      const EventTable& table) const {
  const WordReader word = reader(outcome.source, table);
  if (outcome.kind == EventOutcome::kEquals) {
    std::string value = id_of_text(outcome.value, spec_.logs[kMainLog].read.ids);
    const std::uint32_t wanted = word.dictionary->find(value);
    return [word, wanted, value = std::move(value)](const std::uint32_t* line) {
      if (word(line) == 0) return NAN;
      // A value that the store lacks now may yet arrive at a server.
      return (wanted > 0 ? word(line) == wanted : word.dictionary->id(word(line)) == value) ? 1.0F : 0.0F;
    };
  }
  if (outcome.kind == EventOutcome::kMeanOfLog)
    return [word](const std::uint32_t* line) { return signed_log(number_in(word(line))); };
  return [word](const std::uint32_t* line) { return number_in(word(line)); };
}

PagedArray<std::uint32_t> sorted_by_key(std::span<const std::uint32_t> order, std::span<const std::uint32_t> keys,
                                        Index key_count, const Path& pages) {
  constexpr std::size_t kAhead = 16;
  LargeVector<std::uint32_t> next(key_count + 1, 0);
  if (order.size() == keys.size()) {
    for (const std::uint32_t key : keys) ++next[key + 1];
  } else {
    for (const std::uint32_t entry : order) ++next[keys[entry] + 1];
  }
  std::partial_sum(next.begin(), next.end(), next.begin());
  PagedArray<std::uint32_t> sorted(order.size(), {});
  for (std::size_t at = 0; at < order.size(); ++at) {
    // Each entry needs three loads from anywhere in memory, of which each depends on the one before.
    if (at + 3 * kAhead < order.size()) {
      __builtin_prefetch(&keys[order[at + 3 * kAhead]]);
      __builtin_prefetch(&next[keys[order[at + 2 * kAhead]]]);
      __builtin_prefetch(sorted.data() + next[keys[order[at + kAhead]]]);
    }
    sorted[next[keys[order[at]]]++] = order[at];
  }
  return sorted.moved_to(pages);
}

PagedArray<std::uint32_t> counted_up(Index count, const Path& pages) {
  PagedArray<std::uint32_t> numbers(count, pages);
  std::iota(numbers.begin(), numbers.end(), 0U);
  return numbers;
}

}  // namespace din
