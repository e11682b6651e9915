#include "data/events/store.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <deque>
#include <numeric>
#include <set>

#include "core/log.h"
#include "data/events/facts.h"
#include "data/events/posted_attributes.h"
#include "data/formats/journal_parts.h"

namespace din {

namespace {

Index floor_of(Time time, Time unit) { return time / unit - (time % unit < 0 ? 1 : 0); }
Index remainder_of(Index number, Index divisor) { return (number % divisor + divisor) % divisor; }

Time tomorrow() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch() + std::chrono::hours(24)).count();
}

/// Returns how many of a log's events come before those that a wrong clock has dated. These follow a silence: either
/// one that reaches more than a day into the future, or for a thousandth of the log one that is longer than all before
/// it.
Index events_in_good_time(const EventTable& log) {
  constexpr double kSecondsADay = 86'400;
  const auto silence_before = [&](Index event) { return seconds_between(log.time(event - 1), log.time(event)); };
  Index count = log.count_before([latest = tomorrow()](Time time) { return time <= latest; });
  // A log that is mostly in the future, or that runs on into it, is a simulated one.
  if (count == log.size() || 2 * count <= log.size() || silence_before(count) <= kSecondsADay) count = log.size();
  if (count < 100) return count;
  const Time start = log.time(count / 100);  // Wrong clocks also date events to 1970.
  for (Index event = count - 1 - count / 1000; event < count; ++event) {
    if (silence_before(event) > std::max(30 * kSecondsADay, seconds_between(start, log.time(event - 1)))) return event;
  }
  return count;
}

/// A tracker may give one id to every device that has none. Only the user can tell that from a very busy person.
void warn_of_shared_user(const EventTable& log, const Vocabulary& users, const LogFile& file) {
  constexpr double kLargestShare = 0.2;
  constexpr double kMostEqualShares = 5;
  if (log.size() == 0) return;
  std::vector<std::uint32_t> counts(users.size() + 1);
  const Index stride = log.size() / 1'000'000 + 1;
  for (Index event = 0; event < log.size(); event += stride) ++counts[log.user(event)];
  const auto busiest = std::ranges::max_element(counts);
  const double share = static_cast<double>(*busiest * stride) / static_cast<double>(log.size());
  if (share < std::max(kLargestShare, kMostEqualShares / static_cast<double>(users.size()))) return;
  log_warning(
      "{}: the user {} has {:.0f}% of the events, and is taken for one person.\n  If that id stands for all visitors "
      "without one, add --null {} to din_init, or list it in data.nulls.",
      file.path.string(), quote(users.id(busiest - counts.begin())), 100 * share,
      quote(users.id(busiest - counts.begin())));
}

}  // namespace

std::uint32_t wrapped_seconds(Time time) { return static_cast<std::uint32_t>(floor_of(time, kSecond)); }

std::uint32_t WordReader::word_of_time(Time time) const {
  if (from == ValueSource::kAge) return wrapped_seconds(time);
  constexpr Index kThursday = 3;  // the weekday on which 1970 began
  const Index hours = floor_of(time, 3600 * kSecond);
  const Index value =
      from == ValueSource::kHour ? remainder_of(hours, 24) : remainder_of(floor_of(hours, 24) + kThursday, 7);
  return has_codes ? static_cast<std::uint32_t>(value + 1) : std::bit_cast<std::uint32_t>(static_cast<float>(value));
}

EventStore::EventStore(LogSpec spec, ThreadPool& pool) : spec_(std::move(spec)) {
  for (int number = 0; number < 24; ++number) small_numbers_.add(std::to_string(number));
  item_attributes_ = read_attributes(spec_.items, spec_, items_, dictionaries_, dropped_);
  user_attributes_ = read_attributes(spec_.users, spec_, users_, dictionaries_, dropped_);
  read_journals();
  for (const LogKind kind : {kMainLog, kEarlierLog}) {
    logs_[kind] = EventTable(spec_.logs[kind].columns);
    if (!spec_.logs[kind].path.empty()) read_log(kind, pool);
  }
  if (wide_.size() == 0) facts_ = logs_[kMainLog];
  if (spec_.cache.keeps && spec_.cache.use != CacheSpec::kNever) remove_old_segments(spec_.cache);
  check_for_unknown_items();
}

void EventStore::read_journals() {
  const LogFile& log = spec_.logs[kMainLog];
  std::vector<Path> folders = journal_folders(log);
  for (const Path& folder : folders) read_forgotten_users(folder, forgotten_);
  if (!log.read.skipped_journal.empty()) read_forgotten_users(log.read.skipped_journal, forgotten_);
  const std::vector<ForgottenUsers::Past> pasts = forgotten_pasts();
  for (std::uint32_t user = 1; user < pasts.size(); ++user) {
    if (pasts[user].request > -kEndOfTime) user_attributes_.erase(user);
  }
  std::erase_if(folders, [&](const Path& folder) {
    std::error_code absent;
    return std::filesystem::equivalent(folder, log.read.skipped_journal, absent);
  });
  // A post may change some of the columns that the condition reads, and not the others.
  spec_.items.keeps_sheet |= !spec_.items.offered_where.empty() && !folders.empty();
  sheet_.read(spec_, items_);
  for (const Path& folder : folders) {
    for (const AttributeOwner owner : {kOfItems, kOfUsers}) {
      const Path file = folder / PostedAttributes::kFiles[owner];
      if (!std::filesystem::exists(file)) continue;
      const std::unique_ptr<TextSource> posts = open_whole_requests(file);
      for (TextBlock block; posts->next(block);)
        apply(PostedAttributes(*this, owner).parse(file.string(), block.text, block.first_line));
    }
  }
}

std::vector<ForgottenUsers::Past> EventStore::forgotten_pasts() const {
  std::vector<ForgottenUsers::Past> pasts(forgotten_.empty() ? 0 : users_.size() + 1);
  for (Index user = 1; user < std::ssize(pasts); ++user) {
    if (const ForgottenUsers::Past* past = forgotten_.find(users_.id(user))) pasts[user] = *past;
  }
  return pasts;
}

CodeMaps EventStore::adopt_ids(const Segment& segment, const std::vector<StoredColumn>& columns) {
  filtered_.add_all(segment.filtered);
  CodeMaps codes(EventTable::kUserWord);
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

void EventStore::read_log(LogKind kind, ThreadPool& pool) {
  const auto is_posted = [](const Path& part) { return journal_part_number(part) > 0; };
  const LogFile& plain = spec_.logs[kind];
  const bool joins =
      kind == kMainLog &&
      (spec_.join != JoinSpec() || std::ranges::any_of(list_parts(plain.path, plain.read.skipped_journal), is_posted));
  const LogFile file = joins ? with_join_columns(spec_) : plain;
  EventTable& table = (joins ? wide_ : logs_[kind]) = EventTable(file.columns);
  std::vector<Segment> segments = load_segments(file, spec_, pool);
  std::deque<CodeMaps> codes;  // by segment
  std::vector<ParsedLines> chunks;
  Index lines = 0;
  Index lines_read = 0;
  for (Segment& segment : segments) {
    codes.push_back(adopt_ids(segment, file.columns));
    for (const auto& [words, is_of_journal] : segment.chunks) {
      chunks.push_back({words, &codes.back(), is_of_journal});
      lines += std::ssize(words) / table.width;
    }
    segment.dictionaries.clear();
    segment.filtered = {};
    for (const auto& [what, count] : segment.dropped) dropped_[what] += count;
    if (std::exchange(lines_read, lines_read + segment.lines_read) == 0) table.absent = segment.absent;
  }
  if (lines_read == 0) refuse_log_without_lines(file.path.string(), file.read);
  if (lines >= std::numeric_limits<std::uint32_t>::max())
    throw InputError(fmt::format("{}: it has {} events, and the limit is 2^32.\n  Name fewer of its parts.",
                                 file.path.string(), lines));

  const auto [words, file_order, ignored, repeats, journal_copies, forgotten] =
      sort_events(chunks, table, users_, items_, forgotten_pasts(), spec_, pool, pages_for(lines));
  dropped_["events of forgotten users were ignored"] += forgotten;
  table.words = words;
  if (kind == kMainLog) file_order_ = file_order;
  segments.clear();
  if (joins) join_main_log(pool);
  if (ignored > 0)
    dropped_[spec_.period.spoiled.empty() ? "events from --as-of on were ignored"
                                          : "events of spoiled periods, or from --as-of on, were ignored"] += ignored;
  log_info("read {} events of {}", table.size(), file.path.string());
  dropped_["events of the journal are in the log too, and count once"] += journal_copies;
  if (spec_.drops_repeats) dropped_["repeated lines were dropped by --drop-repeats"] += repeats;
  if (kind == kMainLog && !spec_.drops_repeats) kept_repeats_ = repeats;
  if (kind == kMainLog) warn_of_shared_user(table, users_, file);
}

void EventStore::join_main_log(ThreadPool& pool) {
  const Join join(spec_);
  const Path pages = pages_for(wide_.size());
  pool.run_ranges(wide_.size(), kLinesATask, [&](Index begin, Index end, int) {
    for (Index line = begin; line < end; ++line) join.complete(wide_.line(line));
  });
  const Join::Counts& counts = join_counts_ = join.run(wide_, file_order_, pool, pages);
  dropped_["lines were joined to an earlier line of their impression"] += counts.joined;
  dropped_["lines without a user or an item were dropped, since they match no single impression"] += counts.unmatched;
  if (counts.joined_clicks > counts.lone_clicks)
    dropped_["outcomes have no impression, and are kept as rows of their own"] += counts.lone_clicks;
  if (wide_.size() == 0) return;
  facts_ = facts_of_impressions(join, wide_, spec_, users_, items_, pool, pages);
  end_of_outcomes_ = facts_.time(events_in_good_time(facts_) - 1);
  const std::vector<Time> windows = windows_of(join, wide_, end_of_outcomes_);
  for (std::size_t outcome = 0; outcome < windows.size(); ++outcome) {
    if (windows[outcome] > 0) windows_[join.outcomes()[outcome].name] = windows[outcome];
  }
  logs_[kMainLog] = facts_.impressions.empty() && windows_.empty()
                        ? facts_
                        : settled_impressions(join, wide_, facts_.columns, windows, end_of_outcomes_, pool, pages);
  for (const auto& [name, window] : windows_) {
    dropped_[fmt::format("of the newest rows do not count for {}, which may still come", name)] +=
        wide_.size() -
        wide_.count_before([&, own = window](Time time) { return !is_window_open(time, own, end_of_outcomes_); });
  }
}

double EventStore::recent_rate_of(const std::string& flag) const {
  const Join join(spec_);
  return recent_rate(*std::ranges::find(join.outcomes(), flag, &Join::Outcome::name), wide_, windows_.at(flag),
                     end_of_outcomes_);
}

Index EventStore::count_settled(std::span<const ValueSource> labels) const {
  Time window = 0;
  for (const ValueSource& label : labels) window = std::max(window, window_of(label));
  return log(kMainLog).count_before([&](Time time) { return !is_window_open(time, window, end_of_outcomes_); });
}

void EventStore::check_for_unknown_items() const {
  const AttributeFile& catalogue = spec_.items;
  if (catalogue.path.empty() || catalogue.if_mostly_unknown == AttributeFile::kAccept) return;
  const EventTable& events = logs_[kMainLog];
  Index unknown = 0;
  for (Index event = 0; event < events.size(); ++event) unknown += events.item(event) > item_attributes_.count ? 1 : 0;
  if (10 * unknown <= 9 * events.size()) return;
  const std::string finding = fmt::format(
      "{}: the catalogue lacks the item of {} of these {} rows. It has ids such as {}, and they have {}.\n  Check "
      "that both files write the ids alike, and that --items-key names the right column.",
      spec_.logs[kMainLog].path.string(), unknown, events.size(), quote(items_.id(1)), quote(items_.id(items_.size())));
  if (catalogue.if_mostly_unknown == AttributeFile::kRefuse)
    throw InputError(finding +
                     "\n  If it is meant to lack them, add --partial-items to din_init, or set data.items.partial.");
  log_warning("{}", finding);
}

void EventStore::log_dropped() const {
  for (const auto& [what, count] : dropped_) {
    if (count > 0) log_info("{} {}", count, what);
  }
}

Time EventStore::last_time() const {
  Time last = -kEndOfTime;
  for (const LogKind kind : {kMainLog, kEarlierLog}) {
    const EventTable& events = facts(kind);
    const Index count = events_in_good_time(events);
    if (count > 0) last = std::max(last, events.time(count - 1));
    if (count == events.size()) continue;
    log_warning(
        "{}: {} of its events are dated far after the rest, from {} on, so the log is taken to end at {}.\n  The first "
        "is of the user {}. If that time is right, give each row to be scored a time.",
        spec_.logs[kind].path.string(), events.size() - count, time_text(events.time(count)),
        time_text(events.time(count - 1)), quote(users_.id(events.user(count))));
  }
  // A change holds from its time on, and an event is known only after its own.
  for (const AttributeTable* table : {&item_attributes_, &user_attributes_}) {
    const auto later = table->changes.upper_bound(std::max(last + 1, tomorrow()));
    if (later != table->changes.begin() && std::prev(later)->first > last) last = std::prev(later)->first - 1;
  }
  return last;
}

EventTable EventStore::read_requests(const LogFile& file, ThreadPool& pool, std::optional<Time> usual_time) {
  const Segment segment = parse_segment(file, spec_, pool, true);
  if (segment.lines_read == 0) refuse_log_without_lines(file.path.string(), file.read);
  EventTable table = adopt(segment, file.columns);
  for (Index row = 0; row < table.size(); ++row) {
    if (table.time(row) != kEndOfTime) continue;
    if (!usual_time) usual_time = time_after(last_time());
    std::memcpy(table.line(row), &*usual_time, sizeof(Time));
  }
  return table;
}

EventTable EventStore::adopt(const Segment& segment, const std::vector<StoredColumn>& columns) {
  const CodeMaps codes = adopt_ids(segment, columns);
  EventTable table(columns);
  table.absent = segment.absent;
  std::size_t words = 0;
  for (const Segment::Chunk& chunk : segment.chunks) words += chunk.words.size();
  table.words = {words, paging_folder(spec_.cache, segment.lines_read)};
  std::uint32_t* line = table.words.data();
  for (const Segment::Chunk& chunk : segment.chunks) {
    for (std::size_t at = 0; at < chunk.words.size(); at += table.width, line += table.width)
      copy_line(&chunk.words[at], codes, line);
  }
  return table;
}

std::vector<std::uint32_t> EventStore::apply(const AttributePosts& posts) {
  Vocabulary& keys = posts.owner == kOfItems ? items_ : users_;
  std::vector<std::uint32_t> codes;
  for (const AttributePost& post : posts.all) {
    if (post.kind == AttributePost::kForget) {
      forgotten_.add(post.hash, post.past);
      codes.push_back(0);
      continue;
    }
    const std::uint32_t code = codes.emplace_back(keys.add(post.id));
    if (post.kind == AttributePost::kSet) set_attributes(code, post, posts);
    if (posts.owner == kOfItems) sheet_.apply(code, post);
  }
  // A user loses what was set before, and keeps what these posts set after.
  const std::vector<std::uint32_t> forgotten = users_forgotten_by(posts, users_);
  std::set<std::uint32_t> erased;
  for (std::size_t at = 0; at < forgotten.size(); ++at) {
    if (forgotten[at] > 0) {
      user_attributes_.erase(forgotten[at]);
      erased.insert(forgotten[at]);
    } else if (erased.contains(codes[at])) {
      set_attributes(codes[at], posts.all[at], posts);
    }
  }
  return codes;
}

// A post without its kVectorColumn keeps the vector that the item had, even if it is of a time when all were given.
void EventStore::set_attributes(std::uint32_t code, const AttributePost& post, const AttributePosts& posts) {
  AttributeTable& table = posts.owner == kOfItems ? item_attributes_ : user_attributes_;
  const std::vector<StoredColumn>& columns = (posts.owner == kOfItems ? spec_.items : spec_.users).columns;
  const auto before = table.words.begin() + table.row_at(code, post.since) * table.width;
  std::vector<std::uint32_t> row(before, before + table.width);
  for (std::size_t at = 0, offset = 0; at < columns.size(); offset += columns[at++].width) {
    const StoredColumn& column = columns[at];
    const std::uint32_t word = post.words[offset];
    if (!post.is_given[at] || (column.name == kVectorColumn && std::isnan(number_in(word)))) continue;
    std::copy_n(&post.words[offset], column.width, &row[offset]);
    if (column.has_codes() && word > 0)
      row[offset] = dictionaries_[{column.name, column.kind}].add(posts.dictionaries[at].id(word));
  }
  table.add_version(code, post.since, row);
}

std::vector<Index> EventStore::words_of_item(const Schema& schema) const {
  std::vector<Index> words{EventTable::kItemWord};
  const InputColumns row_features = schema.row_features();
  for (std::size_t at = 0; at < row_features.size(); ++at) {
    if (row_features[at].of_item && spec_.row_features[at].from == ValueSource::kLine)
      words.push_back(reader(spec_.row_features[at], logs_[kMainLog]).offset);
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
    words.names_row = source.names_row;
    words.attributes = is_of_item ? &item_attributes_ : &user_attributes_;
    words.offset = offset_of((is_of_item ? spec_.items : spec_.users).columns, source.column) + source.element;
  }
  if (words.has_codes && words.dictionary == nullptr)
    words.dictionary = &dictionaries_.at({source.column.name, source.column.kind});
  return words;
}

ClickReader EventStore::click_reader(const Schema& schema) const {
  if (spec_.labels.empty() || schema.tasks[schema.click_task].predicts_number()) return {};
  return {reader(spec_.labels[schema.click_task], logs_[kMainLog])};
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
      if (wanted > 0 || word(line) > word.dictionary->size()) return word(line) == wanted ? 1.0F : 0.0F;
      return word.dictionary->id(word(line)) == value ? 1.0F : 0.0F;
    };
  }
  if (outcome.kind == EventOutcome::kMeanOfLog)
    return [word](const std::uint32_t* line) { return signed_log(number_in(word(line))); };
  return [word](const std::uint32_t* line) { return number_in(word(line)); };
}

PagedArray<std::uint32_t> counted_up(Index count, const Path& pages) {
  PagedArray<std::uint32_t> numbers(count, pages);
  std::iota(numbers.begin(), numbers.end(), 0U);
  return numbers;
}

}  // namespace din
