#pragma once

#include "prepare/log.h"

namespace din {

/// Writes one user's rows as JSON Lines.
class RowText {
 public:
  RowText(Log& log, const Recipe& recipe, const Columns& columns);

  /// `events` are in order of time, and must last until the next user's.
  void start_user(std::string_view user, const std::vector<Event>& events);
  /// How many of the user's events a history at `time` may hold: the clicks strictly before it, less the gap.
  Index events_before(Time time) const;
  /// The rows that follow have this event's time, attributes and history.
  void start_event(const Event& event);
  /// They also get the items of all of the user's `events` that were clicked before this one.
  void add_seen(const Event& event, const std::vector<Event>& events);
  /// `label` is empty in a row to be scored.
  void append_row(std::string_view label, std::uint32_t item, std::string& text) const;

 private:
  /// A field's values for all the user's events, each followed by a comma, so that any history is one piece of it.
  struct Joined {
    std::string text;
    std::vector<std::size_t> starts;
  };

  Log& log_;
  const Recipe& recipe_;
  const Columns& columns_;
  Time gap_;
  std::string label_key_;
  std::string time_key_;
  std::vector<Time> times_;     // of the events in histories
  std::vector<Joined> fields_;  // as Columns::history
  std::string of_user_;
  std::string of_event_;
};

}  // namespace din
