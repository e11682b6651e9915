#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "data/events/lines.h"

namespace din {

/// The files that describe a log. Each may be empty.
struct LogFiles {
  std::string events;
  std::string items;
  std::string users;
  std::string history_log;
  std::string requests;  // rows to be scored
};

/// The same, and the names of their flags.
enum InputTable { kEvents, kItems, kUsers, kHistoryLog, kRequests };
inline constexpr std::array kInputTables{kEvents, kItems, kUsers, kHistoryLog, kRequests};
inline constexpr std::array kInputTableNames{"events", "items", "users", "history-log", "score"};

/// Returns what the flags that describe that file start with.
inline std::string flag_prefix(InputTable table) {
  return table == kEvents ? "--" : std::string("--") + kInputTableNames[table] + "-";
}

/// How a log becomes rows. It travels in a config's "prepare", and so with every model trained from that config.
struct Recipe {
  static constexpr int kVersion = 1;

  std::string user = "user";
  std::string item = "item";
  std::string time = "time";
  std::string label;
  std::string rating;
  double min_rating = 4;
  std::string lowest_rating;  // a number, or nothing if it was not given
  std::string weight;
  std::string items_key;
  std::string users_key;
  std::string history_user;
  std::string history_item;
  std::string history_time;
  Names keep;
  Names item_fields;
  Names history_fields;
  Names numbers;
  Names lists;
  Names drop;
  Names known_before;
  Names id_columns;
  Names paddings;  // Each is COL=ID.
  bool has_partial_items = false;
  bool age = false;
  Index max_length = 100;
  double negative_rate = 1;

  std::string format = "csv";
  std::string encoding = "utf-8";
  std::string list_separator = "|";
  std::string time_format;
  Names nulls;
  std::string gap;
  std::string split;
  Index negatives = 1;
  Index seed = 1;
  bool drops_repeats = false;
  std::array<TableFlags, kInputTables.size()> tables;  // Those of the requests are not stored.
  IdRule ids = IdRule::kByValue;                       // It is the model's, and not stored here.

  // What a look at the files has decided. A stored recipe does not look again.
  bool has_catalogue = false;
  bool has_users = false;
  bool has_history_log = false;
  bool history_has_items = true;
  Names catalogue_columns;
  Names user_columns;

  bool samples_negatives() const { return label.empty() && rating.empty(); }
  const std::string& item_in_catalogue() const { return items_key.empty() ? item : items_key; }
  const std::string& user_in_table() const { return users_key.empty() ? user : users_key; }
  /// The user's, the item's and the time's column.
  std::vector<WantedColumn> event_keys() const;
  /// The user's, the item's and the time's column in the second log.
  std::vector<WantedColumn> history_keys(bool needs_item) const {
    return {{history_user.empty() ? user : history_user},
            {.name = history_item.empty() ? item : history_item, .required = needs_item, .is_item = true},
            {history_time.empty() ? time : history_time}};
  }
  ReadOptions reading(InputTable table) const;
};

struct Setting {
  std::string flag;  // without its dashes, it is also the key in a stored recipe
  std::string kind;
  std::string help;
  bool shapes_model = true;      // if so, a stored recipe's value cannot be changed
  bool is_always_stored = true;  // if not, a stored recipe may lack it
};

/// Calls `visit(setting, member)` for each setting that has a flag.
template <class Visit>
void for_settings(const Visit& visit) {
  visit({"--user", "COL", "The user's column"}, &Recipe::user);
  visit({"--item", "COL", "The item's column"}, &Recipe::item);
  visit({"--time", "COL", "The time's column"}, &Recipe::time);
  visit({"--label", "COL", "0 or 1, in a log of impressions. Without it every event is a click"}, &Recipe::label);
  visit({"--rating", "COL", "Take the label from this number instead"}, &Recipe::rating);
  visit({"--min-rating", "X", "The least rating that is a click"}, &Recipe::min_rating);
  visit({"--lowest-rating", "X", "Where the ratings' scale starts; a lower number means not rated", false, false},
        &Recipe::lowest_rating);
  visit({"--weight", "COL", "Each event's weight in training"}, &Recipe::weight);
  visit({"--items-key", "COL", "The item's column in --items; by default as --item"}, &Recipe::items_key);
  visit({"--partial-items", "", "--items is meant to lack the items of nine tenths of the events", false, false},
        &Recipe::has_partial_items);
  visit({"--users-key", "COL", "The user's column in --users; by default as --user"}, &Recipe::users_key);
  visit({"--history-user", "COL", "The user's column in --history-log; by default as --user"}, &Recipe::history_user);
  visit({"--history-item", "COL", "Its item's column; by default as --item, if it has that"}, &Recipe::history_item);
  visit({"--history-time", "COL", "Its time's column; by default as --time"}, &Recipe::history_time);
  visit({"--keep", "COL", "Make an event column a feature, such as the page"}, &Recipe::keep);
  visit({"--known-before", "COL", "This column is known before the click, although it alone gives the label away",
         false, false},
        &Recipe::known_before);
  visit({"--item-field", "COL", "Keep an event column that describes the item, as if --items had it"},
        &Recipe::item_fields);
  visit({"--history-field", "COL[=TARGET]",
         "Put a log's column into histories, set against the target's column TARGET or of that name, if any"},
        &Recipe::history_fields);
  visit({"--number", "COL", "This column holds numbers, not ids"}, &Recipe::numbers);
  visit({"--list", "COL[=SEP]", "This column, of any file, holds several ids, perhaps with a separator of its own"},
        &Recipe::lists);
  visit({"--id", "COL", "Each cell of this column is one id, whatever it looks like", false, false},
        &Recipe::id_columns);
  visit({"--padding", "COL=ID", "This list is padded with that id, which is left out; or with none", true, false},
        &Recipe::paddings);
  visit({"--drop", "COL", "Leave out a column of --items or --users, or a log's column that looks like a label"},
        &Recipe::drop);
  visit({"--age", "", "Put each event's age into histories"}, &Recipe::age);
  visit({"--max-length", "N", "The newest events that a history keeps"}, &Recipe::max_length);
  visit({"--negative-rate", "X", "The share of a labelled log's unclicked training rows to keep"},
        &Recipe::negative_rate);
  visit({"--list-separator", "TEXT", "What parts the ids of a list"}, &Recipe::list_separator);
  visit({"--format", "F", "csv, jsonl or parquet, for files whose extension does not say", false}, &Recipe::format);
  visit({"--encoding", "NAME", "The files' encoding, by any name that iconv knows", false}, &Recipe::encoding);
  visit({"--time-format", "F",
         "As for Python's strptime, or seconds, milliseconds, microseconds, nanoseconds or spreadsheet", false},
        &Recipe::time_format);
  visit({"--null", "TEXT", "A cell with this text is missing", false}, &Recipe::nulls);
  visit({"--gap", "DURATION", "The serving lag: histories end so long before their target, as in 90s or 2h", false},
        &Recipe::gap);
  visit({"--split", "HOW", "last, time or user; by default time, or last without --label and dates", false},
        &Recipe::split);
  visit({"--negatives", "N", "Negatives drawn for each click, without labels", false}, &Recipe::negatives);
  visit({"--drop-repeats", "", "Keep one of the lines that have the same user, item, time and kept columns", false,
         false},
        &Recipe::drops_repeats);
  visit({"--seed", "N", "Decides the negatives, the order of ties and the split by user", false}, &Recipe::seed);
}

/// Throws InputError for a setting that is out of range, or at odds with another.
void check_recipe(const Recipe& recipe);

std::string recipe_to_json(const Recipe& recipe);

/// Moves each separator that --list gives to the events' flags, and has every list's column named in `recipe.lists`.
void gather_lists(Recipe& recipe);

/// Throws InputError, naming `file`, if the recipe is damaged or from a later release.
Recipe stored_recipe(const std::string& json, const std::string& file);

using IsGiven = std::function<bool(const std::string& flag)>;

/// Returns a stored recipe, with the settings of `given` whose flags were typed. Throws InputError if one of those
/// would change the model's inputs.
Recipe reuse_recipe(const std::string& json, const std::string& file, const Recipe& given, const IsGiven& is_given);

}  // namespace din
