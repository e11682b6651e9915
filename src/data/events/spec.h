// How a config makes rows from a log.
#pragma once

#include <array>

#include "data/events/lines.h"
#include "data/events/splitter.h"

namespace din {

/// One column of a file, as it is stored: `width` words for each line.
struct StoredColumn {
  enum Kind {
    kId,      // a code in the column's dictionary, or 0 if it is missing
    kList,    // likewise, for its ids joined by kEventSeparator
    kText,    // likewise, for the cell as it was written
    kNumber,  // the bits of a float, which is NaN if it is missing; the kinds below are numbers too
    kFlag,    // 0 or 1
    kAmount,  // 0 or more
    kVector,
    kDouble,     // two words
    kKey,        // two words: a hash of an id that lines are joined by, or 0
    kPostedKey,  // the same, but only in a journal's lines and in posted ones
    kTime,       // three words, of which two have a time: that of the line if the cell is empty
  };

  std::string name;
  Kind kind = kId;
  Index width = 1;
  bool is_required = true;
  std::function<void(const Record&, std::size_t cell)> check;  // If set, it may refuse a cell.
  std::string padding;                                         // as in InputColumn

  bool has_codes() const { return kind < kNumber; }
  bool is_key() const { return kind == kKey || kind == kPostedKey; }
};

/// No file has a column of this name. A log whose time it is has no order.
inline constexpr const char* kNoColumn = "@none";
inline constexpr const char* kPostedEventId = "event_id";

/// Where one word of a row, or of a history's event, comes from.
struct ValueSource {
  enum From {
    kLine,
    kUserId,
    kItemId,
    kItemAttribute,
    kUserAttribute,
    kHour,
    kWeekday,
    kMoment,
    kAge,
    kCounter,
    kCounterCopy
  };

  From from = kLine;
  StoredColumn column;
  Index element = 0;       // of a vector, or the word of a kDouble
  bool names_row = false;  // If so, the word is the row of the attributes that holds the vector.
};

/// What came of an event, for counters to average or for a history to choose by.
struct EventOutcome {
  enum Kind { kFlag, kEquals, kMean, kMeanOfLog };

  std::string name;  // as the config writes it
  Kind kind = kFlag;
  ValueSource source;
  std::string value;  // for kEquals

  bool is_share() const { return kind == kFlag || kind == kEquals; }
};

struct LogFile {
  Path path;  // It is empty if there is no such log.
  ReadOptions read;
  std::array<std::string, 3> keys;  // the columns of the user, the item and the time
  std::vector<EventOutcome> outcomes;
  std::vector<StoredColumn> columns;  // all others that are read
  bool needs_items = true;            // If not, an event may lack its item.
  bool has_item_column = true;
  bool keeps_filtered = false;  // The events that `read.where` leaves out become a segment's FilteredEvents.
  bool has_slates = false;      // Each line lists several items. They get a flag, kSlateLabel.
  std::string clicked;          // For slates, the list of the clicked items. Without it, items end in -0 or -1.

  bool is_unordered() const { return keys[EventLines::kTime] == kNoColumn; }
};

/// Which lines of the main log are one impression, and when its outcomes become known. Outcomes go by their columns.
struct JoinSpec {
  std::string event_id;    // Without one, only posted lines have ids, in kPostedEventId.
  std::string request;     // It joins lines with the same item.
  Names by_user_and_item;  // A line with one of these outcomes joins the last such line before it.
  Names zero_if_blank;
  std::map<std::string, std::string> known_at;  // the column with an outcome's time
  std::map<std::string, Time> windows;

  bool operator==(const JoinSpec&) const = default;
};

inline constexpr const char* kSlateLabel = "click";

/// A table with a row for each item, or for each user.
struct AttributeFile {
  Path path;  // It is empty if there is no such table.
  ReadOptions read;
  std::string key;
  Names attributes;
  std::vector<StoredColumn> columns;  // those of the attributes that are used
  Path vectors;                       // A file that gives the attribute kVectorColumn, or nothing.
  std::string vector_column;          // Without one, that file is a .npy array with a row for each of the table's.
  /// What to do if the items' table lacks the items of nine tenths of the events. A catalogue for scoring may be a
  /// selection, whereas one for training rarely is.
  enum IfMostlyUnknown { kRefuse, kWarn, kAccept } if_mostly_unknown = kRefuse;
  std::string time;  // If there is such a column, each row holds from its time until the next row of its key.

  bool keeps_sheet = false;   // These two are for the items' ItemSheet. It gets all the file's columns.
  std::string offered_where;  // An item is withdrawn unless this SQLite expression holds.
};

inline constexpr const char* kVectorColumn = "@vector";

/// The first gives the rows. The second only feeds histories and counters.
enum LogKind { kMainLog, kEarlierLog };

/// Tallies of the earlier events that share a row's keys. For each half-life they give the row a count and a rate for
/// each of the log's outcomes, and then perhaps the ages of the first and the last such event.
struct CounterSpec {
  LogKind log = kMainLog;
  std::vector<ValueSource> keys;
  std::vector<double> half_lives;  // in seconds, or infinite
  bool has_ages = false;
  Index first_feature = 0;  // where its numbers lie among a row's words
};

struct HistorySource {
  LogKind log = kMainLog;
  std::optional<EventOutcome> only;
  std::vector<ValueSource> fields;  // as HistorySpec::lists()
};

/// Makes a log's rows those of an update. The events that would be held out are its new ones. Each gives a validation
/// row and a training row, and a sample of the others gives more training rows.
struct UpdateSpec {
  /// If the model has learned the log up to valid_from, the rows whose slow outcomes have settled since are new too.
  bool adds_settled_rows = false;
  std::optional<Time> cut;  // The rows from this time on are scored only when all before it have been learned.

  double older_for_each_new = 0;  // These three describe the sample.
  Index fewest_older_rows = 0;
  double recent_share = 0;  // An event's chance halves over so large a share of the log, from its end back.
};

struct LogSpec {
  std::array<LogFile, 2> logs;
  AttributeFile items;
  AttributeFile users;
  std::string time_format;
  JoinSpec join;
  Time gap = 0;
  bool drops_repeats = false;
  std::uint64_t seed = 1;
  CacheSpec cache;

  Period period;
  Splitter::Rule split = Splitter::kTime;
  std::optional<UpdateSpec> update;
  double negative_rate = 1;
  Index negatives = 0;  // If so many are drawn for each event, then every event is a click.
  /// If so, a negative is an item that its user never clicks, drawn by its popularity up to the end of the row's split,
  /// and a click without a history gets no row. Otherwise a negative depends on nothing after its row.
  bool draws_unclicked_items = false;
  bool has_repeat_clicks = false;  // Users come back to items, so their past ones can be negatives and hits.
  /// If they are drawn for a shortlist, its training rows have room for negatives that each step draws, or none.
  /// Held-out rows always have theirs.
  enum TrainingNegatives { kByPopularity, kFromShortlist, kNoNegatives } training_negatives = kByPopularity;
  std::optional<Index> shortlist_history;  // the first that a shortlist reads, if there is one
  std::optional<Index> ranking_rows;       // the most held-out clicks for which a shortlist ranks the catalogue

  std::vector<ValueSource> row_features;  // as Schema::row_features()
  std::vector<CounterSpec> counters;
  std::vector<HistorySource> histories;
  std::vector<ValueSource> labels;  // by task, unless negatives are drawn
  std::optional<ValueSource> group;
  std::optional<ValueSource> request;
  std::optional<ValueSource> weight;
  std::vector<ValueSource> reported;  // the columns of report.by

  bool has_shortlist() const { return shortlist_history.has_value(); }

  /// Returns that history's field with the item's id, or -1.
  Index item_field() const;

  /// Returns where that log's events get a column from, and has it read from there.
  ValueSource use(LogKind log, const StoredColumn& column);
};

/// Adds a column to those that are read, unless it is among them.
void add_column(const StoredColumn& column, std::vector<StoredColumn>& columns);

}  // namespace din
