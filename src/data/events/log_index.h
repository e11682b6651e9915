#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "data/events/counter_index.h"
#include "data/events/posted_join.h"
#include "data/formats/source.h"

namespace din {

/// What is asked of a log: for whom, when, in what context, and perhaps among which items.
struct Request {
  std::vector<std::uint32_t> line;                  // as the main log's. Its item is 0, or one whose rank is wanted.
  std::optional<std::vector<std::uint32_t>> items;  // the user's own candidates
  std::vector<std::uint32_t> excluded;              // the items that it must not get
  std::vector<std::uint32_t> history;               // Lines of its own events, oldest first, which follow the user's.
  std::uint32_t hidden_item = 0;                    // The histories leave this item's events out.

  Matrix<const std::uint32_t> own_events() const {
    return {history.data(), std::ssize(history) / std::ssize(line), std::ssize(line)};
  }
  std::uint32_t user() const { return line[EventTable::kUserWord]; }
  std::uint32_t target() const { return line[EventTable::kItemWord]; }
  Time time() const { return EventTable::time_in(line.data()); }
};

struct Requests {
  std::vector<Request> all;
  UnknownIds unknown_ids;
};

/// A store, indexed so that a row can be made for any user, item and time without a pass over the log. Any number of
/// threads may read it.
class LogIndex {
 public:
  /// Reads the logs. Throws InputError.
  LogIndex(LogSpec spec, const Schema& schema, ThreadPool& pool);

  const EventStore& store() const { return store_; }
  const LogSpec& spec() const { return store_.spec(); }
  const IndexedLog& log(LogKind kind) const { return logs_[kind]; }
  const CounterIndex& counters(LogKind kind) const { return counters_[kind]; }

  /// Returns the first time at which all events are known.
  Time end() const { return store_.time_after(last_time_); }

  Time last_time() const { return last_time_; }

  /// Returns a request whose context, such as the page, is that of the user's last event.
  Request request_for(std::uint32_t user, Time time) const;

  /// Reads a request from each record. It needs the user, and the item if it `has_items`. Without a time it is for
  /// `usual_time`, and a column of context that the source lacks is as in request_for(). Throws InputError.
  Requests read_requests(const OpenRecords& open, bool has_items, Time usual_time) const;

  /// Returns whether the model reads any column of the log for a row, besides its keys.
  bool has_context() const { return !context_.empty(); }

  /// Makes `line`, a copy of the request's, the row of one item. What only the log says of an item is as in its last
  /// event that is known at the request's time, unless the request says it.
  void put_item(const Request& request, std::uint32_t item, std::uint32_t* line) const;

  bool is_click(const std::uint32_t* line) const { return is_click_(line); }

  /// Returns the request for which the line of a click would be the right answer: it has the line's user, time and
  /// context, and its item as the target.
  Request request_of_click(const std::uint32_t* line) const;

  /// Returns the lines of the last `most` events of one of the user's histories that are known at the request's time,
  /// with the request's own. They last until the index or the request changes.
  std::vector<const std::uint32_t*> history(std::size_t number, const Request& request, Index most) const;

  /// Reads events as the main log has them, which need only their items, and returns them by user. Without a user that
  /// is 0, and without a time kEndOfTime. One that lacks the first label is a click. Throws InputError.
  std::map<std::uint32_t, std::vector<std::uint32_t>> read_histories(const OpenRecords& open, bool has_users,
                                                                     UnknownIds& unknown_ids) const;
  /// Gives a request such events. Those without a time lie a minute apart, just before it. If it `takes_context`, its
  /// own becomes that of the last.
  void give_history(std::vector<std::uint32_t> lines, bool takes_context, Request& request) const;

  /// Returns each item's clicks, by its code.
  const std::vector<std::uint32_t>& clicks() const { return clicks_; }

  /// Returns the items of which the log or the catalogue says something else at one time than at the other, in
  /// ascending order.
  std::vector<std::uint32_t> items_changed_between(Time one, Time other) const;

  /// What a post has done.
  struct Changes {
    std::vector<std::uint32_t> items;  // the codes of those concerned
    bool are_listed = false;           // The items were posted themselves, and not only in events.
    Index joined = 0;                  // So many lines belong to impressions that were known,
    Index forgotten = 0;               // and so many to a past that has been forgotten.
  };

  /// These two change the index, so nobody may read it meanwhile. The segment has wide lines.
  Changes add_events(const Segment& segment);
  Changes apply(const AttributePosts& posts);

  /// Returns the time of a user's last event in either log, or -kEndOfTime.
  Time last_event_of(std::string_view user) const;

  /// Returns whether add_events() would change an impression that is known. Only the thread that adds may call it.
  bool would_update(const Segment& segment) const;

  /// Returns whether the log itself describes the items, so that an event can change one.
  bool describes_items() const { return std::ranges::any_of(context_, &Context::is_of_item); }

 private:
  /// A column of the main log that a row reads.
  struct Context {
    StoredColumn column;
    WordReader word;
    bool is_of_item;
  };

  /// Each user's events for a history that takes only one kind.
  struct FilteredHistory {
    std::function<float(const std::uint32_t*)> outcome;
    std::vector<std::vector<std::uint32_t>> by_user;
  };

  void exchange_facts(const PostedJoin::Change& change);
  void remove_past(std::uint32_t user, Time last);
  /// Returns by log the events that see the attributes which those posts set.
  std::array<std::vector<std::uint32_t>, 2> events_changed_by(const AttributePosts& posts) const;
  void note_event(Index event);
  void remove_event(Index event);

  /// Returns the line that says what the item is at that time.
  const std::uint32_t* line_of_item(std::uint32_t item, Time time) const;

  EventStore store_;
  std::array<IndexedLog, 2> logs_;
  std::array<CounterIndex, 2> counters_;
  PostedJoin posted_;
  std::vector<std::uint32_t> blank_;
  std::vector<Context> context_;
  std::map<std::size_t, FilteredHistory> filtered_histories_;  // by number
  ClickReader is_click_;
  std::vector<std::uint32_t> clicks_;  // by item
  Time last_time_;
};

}  // namespace din
