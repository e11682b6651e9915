#pragma once

#include <functional>
#include <limits>
#include <map>

#include "data/vocabulary.h"
#include "prepare/columns.h"
#include "prepare/database.h"
#include "prepare/files.h"
#include "prepare/times.h"

namespace din {

/// Stands for the time of a request that has none, and of a cut that is not made.
inline constexpr Time kEndOfTime = std::numeric_limits<Time>::max();

struct Event {
  enum Flag { kTarget = 1, kClicked = 2, kInHistory = 4 };

  Time time;
  std::uint64_t mark;  // a seeded hash of its content, which orders ties; for a request, its number
  std::uint32_t item;  // a code, or 0
  Index flags;
  std::string values;  // a line with its own attributes, as members of a JSON object; then a line for each of the log's

  bool is(Flag flag) const { return (flags & flag) != 0; }
};

/// How often each thing that people should hear of has happened.
using Tally = std::map<std::string, Index>;

/// All input files, read. Events and users are on disk, and items in memory.
class Log {
 public:
  /// Events from `as_of` on are ignored. Throws InputError.
  Log(const LogFiles& files, const Recipe& recipe, const Columns& columns, Time as_of, const Database& database,
      Tally& tally);

  const Vocabulary& items() const { return items_; }
  /// As JSON. `attribute` is one of Columns::of_item.
  std::string_view item_value(std::uint32_t item, std::size_t attribute) const;
  bool catalogue_lacks(std::uint32_t item) const { return recipe_.has_catalogue && item > catalogue_size_; }
  /// As members of a JSON object.
  std::string user_values(std::string_view user);

  Index targets() const { return targets_; }
  /// Calls `visit(time, mark, item, clicked)` for each target, in no order.
  void for_targets(const std::function<void(Time, std::uint64_t, std::uint32_t, bool)>& visit) const;
  /// One user at a time, each with all events from oldest to newest. The files' order changes nothing. It ends
  /// with a warning if lines of the log were repeated.
  void for_users(const std::function<void(std::string_view user, const std::vector<Event>&)>& visit) const;

 private:
  struct Reading;

  void read_catalogue(const std::string& path);
  void read_users(const std::string& path);
  void drop_repeats();
  void read_log(InputTable table, const std::string& path, const Reading& reading);
  std::uint32_t add_item(std::string_view id);
  std::string members(Record& record, std::size_t first_cell, std::span<const Attribute> attributes) const;
  bool is_click(const Record& record, std::size_t cell) const;

  const Recipe& recipe_;
  const Columns& columns_;
  Time as_of_;
  const Database& database_;
  Tally& tally_;
  Vocabulary items_;
  Index catalogue_size_ = 0;
  Vocabulary values_;                       // every distinct JSON value of an item
  std::vector<std::uint32_t> item_values_;  // [codes, attributes], as codes of those; 0 is null
  std::optional<Database::Statement> find_user_;
  Index targets_ = 0;
  Index targets_not_in_catalogue_ = 0;
};

}  // namespace din
