#pragma once

#include "data/events/attributes.h"
#include "data/events/event_sort.h"
#include "data/events/item_sheet.h"
#include "data/events/join.h"
#include "data/events/segment.h"
#include "data/rows/schema.h"

namespace din {

/// Gives one word for any line of an EventTable.
struct WordReader {
  std::uint32_t operator()(const std::uint32_t* line) const {
    if (attributes != nullptr) {
      const Index code = line[from == ValueSource::kItemAttribute ? EventTable::kItemWord : EventTable::kUserWord];
      const Index row = attributes->row_at(code, EventTable::time_in(line));
      return names_row ? static_cast<std::uint32_t>(row) : attributes->words[row * attributes->width + offset];
    }
    const bool is_of_time = from == ValueSource::kHour || from == ValueSource::kWeekday || from == ValueSource::kAge;
    return is_of_time ? word_of_time(EventTable::time_in(line)) : line[offset];
  }
  std::uint32_t word_of_time(Time time) const;

  ValueSource::From from = ValueSource::kLine;
  bool has_codes = false;
  Index offset = 0;  // in the line, or in the attributes' row
  const AttributeTable* attributes = nullptr;
  const Vocabulary* dictionary = nullptr;  // of its codes
  bool names_row = false;                  // as in ValueSource
};

/// Says whether a line of the main log is a click. Without a label of 0 and 1, every line is.
struct ClickReader {
  bool operator()(const std::uint32_t* line) const { return !label || number_in((*label)(line)) > 0; }

  std::optional<WordReader> label;
};

/// Every event of the logs, once and in order of time, with each item's and each user's attributes. Events of one time
/// stand in the order of a seeded hash of their user and their item, because a file's own order can give labels away.
class EventStore {
 public:
  /// Throws InputError for a bad line, or for a log without events.
  EventStore(LogSpec spec, ThreadPool& pool);
  EventStore(const EventStore&) = delete;
  EventStore& operator=(const EventStore&) = delete;

  const LogSpec& spec() const { return spec_; }
  /// Returns the impressions, with all outcomes whose windows have closed. Rows are made of these.
  const EventTable& log(LogKind kind) const { return logs_[kind]; }
  /// Returns the impressions as they were when they were shown, and an update for each outcome that came later.
  /// Histories and counters are made of these.
  const EventTable& facts(LogKind kind) const { return kind == kMainLog ? facts_ : logs_[kind]; }
  /// Returns the main log's impressions as a Join leaves them. It is empty if the log needs none.
  const EventTable& wide_impressions() const { return wide_; }
  const Join::Counts& join_counts() const { return join_counts_; }
  /// Returns how long each outcome that can be late may take, by its column.
  const std::map<std::string, Time>& windows() const { return windows_; }
  Time window_of(const ValueSource& label) const {
    return windows_.contains(label.column.name) ? windows_.at(label.column.name) : 0;
  }
  /// Returns how many impressions, from the first on, are past the windows of all those labels.
  Index count_settled(std::span<const ValueSource> labels) const;
  /// Returns the rate that a flag with a window will come to among the newest impressions.
  double recent_rate_of(const std::string& flag) const;
  const AttributeTable& item_attributes() const { return item_attributes_; }
  const AttributeTable& attributes(AttributeOwner owner) const {
    return owner == kOfItems ? item_attributes_ : user_attributes_;
  }
  const ItemSheet& sheet() const { return sheet_; }
  const ForgottenUsers& forgotten() const { return forgotten_; }
  /// Returns the events that either log `keeps_filtered`.
  const FilteredEvents& filtered() const { return filtered_; }
  /// Returns where an event of the main log stood in its files.
  Index file_order(Index event) const { return file_order_[event]; }
  /// Returns a line for each kind of line that was dropped.
  std::string describe_dropped() const { return describe(dropped_); }
  const Tally& dropped() const { return dropped_; }
  void log_dropped() const;

  /// Returns how many lines of the main log repeat another in all that is read of them, and are kept.
  Index kept_repeats() const { return kept_repeats_; }

  /// Returns whether most times of the main log are dates, and not places in each user's sequence.
  bool has_dates() const { return log(kMainLog).size() > 0 && is_date(log(kMainLog).time(log(kMainLog).size() / 2)); }

  /// Returns the time of the last event in either log, or of the last change in a table. It passes over those that a
  /// wrong clock has dated far after the rest, and warns of them.
  Time last_time() const;

  /// Returns the first time at which an event of that time is known.
  Time time_after(Time time) const { return time + std::min(spec_.gap, kEndOfTime - 1 - std::max<Time>(time, 0)) + 1; }

  /// Reads rows to be scored, in their order. One without a time gets `usual_time`, or else comes just after the last
  /// event has arrived.
  EventTable read_requests(const LogFile& file, ThreadPool& pool, std::optional<Time> usual_time = {});

  /// Returns a segment's lines in the store's codes. The store learns their ids and the filtered events, and keeps no
  /// line.
  EventTable adopt(const Segment& segment, const std::vector<StoredColumn>& columns);

  /// Makes those changes, and returns the code of each one's item or user, or 0. A user who is forgotten loses the
  /// attributes. The store's own lines stay.
  std::vector<std::uint32_t> apply(const AttributePosts& posts);

  /// `table` is one of the logs, or has rows with the store's codes.
  WordReader reader(const ValueSource& source, const EventTable& table) const;
  /// Returns an outcome of one line: its number, or 0 or 1, or NaN if it is unknown.
  std::function<float(const std::uint32_t* line)> outcome_reader(const EventOutcome& outcome,
                                                                 const EventTable& table) const;
  ClickReader click_reader(const Schema& schema) const;
  const Vocabulary& users() const { return users_; }
  const Vocabulary& items() const { return items_; }

  /// The items' codes up to this one are the catalogue: the items of its file or, without one, all of the logs'.
  Index catalogue_size() const { return spec_.items.path.empty() ? items_.size() : item_attributes_.count; }

  /// The users' codes up to this one are those of the users' file.
  Index listed_users() const { return user_attributes_.count; }

  /// Returns the words of a main log's line that describe its item, for a model of that schema.
  std::vector<Index> words_of_item(const Schema& schema) const;

  /// Returns where an array with an entry for each of so many lines is to be kept; see PagedArray.
  Path pages_for(Index lines) const { return paging_folder(spec_.cache, std::max(lines, logs_[kMainLog].size())); }

 private:
  /// Adds the segment's ids and filtered events to the store's.
  CodeMaps adopt_ids(const Segment& segment, const std::vector<StoredColumn>& columns);
  void read_journals();
  void set_attributes(std::uint32_t code, const AttributePost& post, const AttributePosts& posts);
  /// Returns the forgotten past of each user, by code, or nothing if nobody is forgotten.
  std::vector<ForgottenUsers::Past> forgotten_pasts() const;
  void read_log(LogKind kind, ThreadPool& pool);
  void join_main_log(ThreadPool& pool);
  void check_for_unknown_items() const;

  LogSpec spec_;
  Vocabulary users_;
  Vocabulary items_;
  Vocabulary small_numbers_;  // "0" to "23", for hours and weekdays
  ColumnDictionaries dictionaries_;
  AttributeTable item_attributes_;
  AttributeTable user_attributes_;
  std::array<EventTable, 2> logs_;
  EventTable wide_;
  EventTable facts_;
  Join::Counts join_counts_;
  std::map<std::string, Time> windows_;
  Time end_of_outcomes_ = kEndOfTime;  // The log has all that came by then.
  PagedArray<std::uint32_t> file_order_;
  FilteredEvents filtered_;
  ItemSheet sheet_;
  ForgottenUsers forgotten_;
  Tally dropped_;
  Index kept_repeats_ = 0;
};

/// Returns a time in whole seconds, modulo 2^32, so that differences of up to 136 years come out right.
std::uint32_t wrapped_seconds(Time time);

/// Returns 0 to count - 1.
PagedArray<std::uint32_t> counted_up(Index count, const Path& pages);

}  // namespace din
