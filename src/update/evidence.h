// Sums over rows by which spoiled data shows. They add up, so that periods of any length can be compared and pooled.
#pragma once

#include <map>

#include "update/scored_rows.h"

namespace din {

/// The sums of a prediction x and of what happened, y.
struct Moments {
  void add(double own_x, double own_y);
  /// Adds that share of other sums.
  void add(const Moments& other, double share);

  double mean() const { return n > 0 ? y / n : 0; }
  double variance() const { return n > 0 ? std::max(yy / n - mean() * mean(), 0.0) : 0; }
  /// It is 0 if either is constant.
  double correlation() const;

  double n = 0;
  double x = 0;
  double y = 0;
  double xx = 0;
  double xy = 0;
  double yy = 0;
};

/// By the name of a Series.
using Evidence = std::map<std::string, Moments>;

/// Returns `fresh` with that share of `older`.
Evidence pooled(Evidence fresh, const Evidence& older, double share);

Json json_of_evidence(const Evidence& evidence);
Evidence evidence_from(const Json& json);

/// One thing that is watched, for each new row that has it, in order of time.
struct Series {
  enum Kind {
    kFamiliarity,  // y is 1 if the row's id is known, or listed
    kFlag,         // x is a task's logit, and y its label
    kNumber,       // both are in the unit in which the task is learned
    kRanking,      // y is a click's NDCG
  };

  /// Returns the sums of the rows that became known within that span.
  Moments within(TimeSpan span) const;

  std::string name;  // such as "known items", "task click" or "ranking"
  Kind kind;
  std::string column;
  Time delay = 0;  // A row becomes known so long after its time.
  std::vector<Time> times;
  std::vector<float> xs;
  std::vector<float> ys;
};

inline constexpr TimeSpan kAllTime{-kEndOfTime, kEndOfTime};

/// The ids' come first, then the tasks', and then a shortlist's.
std::vector<Series> series_of(const ScoredNewRows& scored);

Evidence evidence_of(const std::vector<Series>& all, TimeSpan span = kAllTime);

}  // namespace din
