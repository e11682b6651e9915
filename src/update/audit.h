// Whether new rows look like those before them. It goes by the model in service alone, since a candidate that has
// learned spoiled rows does well on more of them.
#pragma once

#include "update/evidence.h"

namespace din {

/// A period whose rows look spoiled.
struct Finding {
  TimeSpan known;  // when they became known
  TimeSpan shown;  // their own times, which for a slow outcome lie earlier
  std::string series;
  std::string cause;  // for people
};

class Audit {
 public:
  /// `usual` is the evidence of the last few days, and `recent` that of the last few hundred rows. Both must outlive
  /// it.
  Audit(std::vector<Series> series, const Evidence& usual, const Evidence& recent)
      : series_(std::move(series)), usual_(usual), recent_(recent) {}

  /// Judges `span` day by day and then in smaller pieces, none of which crosses an edge of what was `suspected` before.
  /// The findings are in order of time.
  std::vector<Finding> findings(TimeSpan span, const std::vector<TimeSpan>& suspected) const;

  /// Returns whether that span is too short, and has too few rows, to be judged by itself.
  bool is_slight(TimeSpan span) const;

  /// Returns, in words, how the first task or the ranking does clearly worse than usual, or nothing if it does not.
  std::string weakness() const;

  /// Returns whether the model can tell anything of that series within `span`, and of the first task.
  bool has_skill(const std::string& series, TimeSpan span) const;

 private:
  double rows_within(TimeSpan span) const { return series_[0].within(span).n; }
  /// Returns that of the first task or of the ranking, or null.
  const Series* main_series() const;
  /// Adds the finding of that span or else, if it is long enough, those of its halves.
  void judge(TimeSpan span, double errors, std::vector<Finding>& found) const;
  /// Returns the cause, if `now` lies so many standard errors beyond what is usual, and far from it.
  std::string complaint(const Series& series, const Moments& now, double errors) const;
  std::string loss_of_skill(const Series& series, const Moments& now, double kept_share, double errors) const;

  std::vector<Series> series_;
  const Evidence& usual_;
  const Evidence& recent_;
};

/// Joins the findings of one series that follow each other without a gap. They must be in order of time.
std::vector<Finding> joined_findings(const std::vector<Finding>& findings);

}  // namespace din
