#pragma once

#include <functional>

#include "prepare/stored_log.h"

namespace din {

struct Event {
  enum Flag { kTarget = 1, kClicked = 2, kInHistory = 4 };

  Time time;
  std::uint64_t mark;  // a seeded hash of its content, which orders ties; for a request, its number
  std::uint32_t item;  // a code, or 0
  Index flags;
  std::string values;  // a line with its own attributes, as members of a JSON object; then a line for each of the log's

  bool is(Flag flag) const { return (flags & flag) != 0; }
};

/// All input files, read. The events are in an event store, and the attributes of items and users in memory.
class Log {
 public:
  /// Events from `as_of` on are ignored. The store's working files go into `folder`. Throws InputError.
  Log(const LogFiles& files, const Recipe& recipe, const Columns& columns, Time as_of, const Path& folder,
      Tally& tally);

  const Vocabulary& items() const { return items_; }
  /// As JSON. `attribute` is one of Columns::of_item.
  std::string_view item_value(std::uint32_t item, std::size_t attribute) const;
  bool catalogue_lacks(std::uint32_t item) const { return recipe_.has_catalogue && item > catalogue_size_; }
  /// As members of a JSON object.
  std::string user_values(std::string_view user);

  const Path& folder() const { return store_->spec().cache.folder; }
  Index targets() const { return targets_; }
  /// Calls `visit(time, mark, item, clicked)` for each target, in no order.
  void for_targets(const std::function<void(Time, std::uint64_t, std::uint32_t, bool)>& visit) const;
  /// One user at a time, each with all events from oldest to newest. The files' order changes nothing. It ends
  /// with a warning if lines of the log were repeated.
  void for_users(const std::function<void(std::string_view user, const std::vector<Event>&)>& visit) const;

 private:
  struct Source {
    StoredLog log;
    bool holds_requests;
    PagedArray<std::uint64_t> marks;  // by event
    std::vector<bool> is_dropped;
  };

  void read_catalogue(const std::string& path);
  void read_users(const std::string& path);
  void read_events(const LogFiles& files, Time as_of, const Path& folder);
  /// `order` holds the events in the order of their file, if an item's first values matter.
  void add_source(StoredLog log, bool holds_requests, std::span<const std::uint32_t> order, const std::string& file);
  void note_item_fields(const StoredLog& log, Index event, std::uint32_t item);
  void drop_repeats(Source& source);
  std::uint32_t add_item(std::string_view id);
  static Index flags_of(const Source& source, Index event);
  std::string_view user_of(std::uint32_t code) const { return code > 0 ? store_->users().id(code) : ""; }

  const Recipe& recipe_;
  const Columns& columns_;
  Tally& tally_;
  std::optional<EventStore> store_;
  std::vector<Source> sources_;
  std::vector<std::uint32_t> item_codes_;  // by the store's code. An item of ignored events alone has none.
  Vocabulary items_;
  Index catalogue_size_ = 0;
  Vocabulary values_;                       // every distinct JSON value of an item, and text of a user
  std::vector<std::uint32_t> item_values_;  // [codes, attributes], as codes of those; 0 is null
  Vocabulary users_;
  std::vector<std::uint32_t> user_values_;  // by user, as codes of values_
  Index targets_ = 0;
};

}  // namespace din
