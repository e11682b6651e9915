#pragma once

#include "support/ranks.h"

namespace din::test {

/// An invented log of many days, in which an item suits one of two segments of users, and din_update's folder for it.
class OnDailyLog : public TrainingCommand {
 protected:
  static constexpr Index kFirstSecond = 1'709'251'200;  // 2024-03-01
  static constexpr Index kSecondsADay = 86'400;

  struct Line {
    std::string user;
    std::string item;
    Index time;
    int click;
  };
  using Day = std::vector<Line>;

  /// With `is_reversed`, each item suits the other segment. The items' numbers start at `first_item`.
  Day invent_day(Index day, bool is_reversed = false, Index first_item = 0) const;
  /// Writes log/DAY.csv. With `has_only_clicks_` it has the clicked lines, and no label.
  void write_day(Index day, const Day& lines) const;
  /// Writes the days from 0 up to `days` as they are invented, and log.json for them.
  void begin_log(Index days, const std::string& init_flags = "--label click") const;

  /// Returns the line of a call that reads the log up to the start of that day.
  std::string update_line(double day, const std::string& flags = "", const std::string& output = "shop") const;
  /// Makes that call, and returns the line that it adds to the history.
  nlohmann::json update(double day, const std::string& flags = "", const std::string& output = "shop") const;
  std::vector<nlohmann::json> history(const std::string& output = "shop") const;
  /// Returns the figures of a model on the events from one day up to another.
  nlohmann::json figures(const std::string& model, Index since, Index until) const;
  double auc(const std::string& model, Index since, Index until) const {
    return figures(model, since, until).at("auc");
  }

  Index rows_a_day_ = 600;
  Index users_ = 200;
  Index items_ = 40;
  bool has_only_clicks_ = false;
  std::string program_ = launch("din_update", "Cpu", 1);
};

}  // namespace din::test
