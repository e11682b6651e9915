#include "update/audit.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>
#include <set>

namespace din {
namespace {

// A user's rows are alike, so standard errors understate chance. A finding therefore needs a large effect as well.
constexpr double kErrorsOfADay = 3;
constexpr double kErrorsOfProof = 4;  // that a model has skill, or has lost some
constexpr double kErrorsOfAPart = 7;  // There are many parts, and the hours of a day differ.
constexpr double kLargestFactor = 3;
constexpr double kEnoughRows = 500;

/// Returns by how many standard errors the two means differ.
double errors_between_means(const Moments& now, const Moments& usual) {
  Moments both = now;
  both.add(usual, 1);
  const double variance = both.variance();
  return variance > 0 ? std::abs(now.mean() - usual.mean()) / std::sqrt(variance / now.n + variance / usual.n) : 0;
}

bool has_collapsed(const Moments& now, const Moments& usual, double kept_share, double errors) {
  return now.mean() < kept_share * usual.mean() && errors_between_means(now, usual) > errors;
}

bool has_other_mean(Series::Kind kind, const Moments& now, const Moments& usual) {
  if (kind == Series::kNumber) return std::abs(now.mean() - usual.mean()) > std::sqrt(usual.variance());
  const double ours = now.mean() * (1 - usual.mean());
  const double theirs = usual.mean() * (1 - now.mean());
  return ours > kLargestFactor * theirs || theirs > kLargestFactor * ours;
}

}  // namespace

std::string Audit::loss_of_skill(const Series& series, const Moments& now, double kept_share, double errors) const {
  const Moments& usual = usual_.at(series.name);
  if (series.kind == Series::kRanking) {
    // Where most clicks are on new items, lists age within hours, and say nothing about the data.
    if (usual_.at("known items").mean() < 0.5 || !has_collapsed(now, usual, kept_share * kept_share, errors)) return "";
    return fmt::format("the {} is {:.4f}, where {:.4f} is usual", series.column, now.mean(), usual.mean());
  }
  // For a flag this is an AUC of about 0.56. Below it, a day's own ups and downs are as large as the skill.
  const double least = 0.2 * (series.kind == Series::kFlag ? std::sqrt(usual.variance()) : 0.5);
  const double before = usual.correlation();
  if (before < least || now.correlation() >= kept_share * before ||
      before - now.correlation() < errors * std::sqrt(1 / now.n + 1 / usual.n))
    return "";
  return fmt::format("the correlation of the scores with the label {} is {:.2f}, where {:.2f} is usual", series.column,
                     now.correlation(), before);
}

std::string Audit::complaint(const Series& series, const Moments& now, double errors) const {
  if (!usual_.contains(series.name) || usual_.at(series.name).n == 0 || now.n == 0) return "";
  const Moments& usual = usual_.at(series.name);
  if (series.kind == Series::kFamiliarity) {
    if (usual.mean() < 0.1 || !has_collapsed(now, usual, 1 / kLargestFactor, errors)) return "";
    return fmt::format("{:.0f}% of the ids in {} are {}, where {:.0f}% is usual. They may be spelt another way",
                       100 * (1 - now.mean()), series.column,
                       series.name.starts_with("known") ? "unknown" : "unknown to their table",
                       100 * (1 - usual.mean()));
  }
  if (series.kind != Series::kRanking && has_other_mean(series.kind, now, usual) &&
      errors_between_means(now, usual) > errors) {
    if (now.variance() == 0 && series.kind == Series::kFlag)
      return fmt::format("all labels in {} are {:g}, where a rate of {:.3g} is usual", series.column, now.mean(),
                         usual.mean());
    return fmt::format("the label {} has a {} of {:.3g}, where {:.3g} is usual", series.column,
                       series.kind == Series::kFlag ? "rate" : "mean", now.mean(), usual.mean());
  }
  const std::string loss = loss_of_skill(series, now, 0.5, errors);
  if (loss.empty()) return "";
  return fmt::format("{}. The {} may be shuffled", loss, series.kind == Series::kRanking ? "users or items" : "labels");
}

bool Audit::is_slight(TimeSpan span) const {
  return span.until - span.from < kDay / 2 && rows_within(span) < kEnoughRows;
}

void Audit::judge(TimeSpan span, double errors, std::vector<Finding>& found) const {
  for (const Series& series : series_) {
    const std::string cause = complaint(series, series.within(span), errors);
    if (!cause.empty())
      return found.push_back({span, {span.from - series.delay, span.until - series.delay}, series.name, cause});
  }
  if (span.until - span.from < kDay / 5 || rows_within(span) < 2 * kEnoughRows) return;
  const Time middle = std::midpoint(span.from, span.until);
  judge({span.from, middle}, kErrorsOfAPart, found);
  judge({middle, span.until}, kErrorsOfAPart, found);
}

std::vector<Finding> Audit::findings(TimeSpan span, const std::vector<TimeSpan>& suspected) const {
  std::set<Time> edges{span.until};
  for (const auto& [from, until] : suspected) {
    for (const Time edge : {from, until}) {
      if (edge > span.from && edge < span.until) edges.insert(edge);
    }
  }
  std::vector<Finding> found;
  Time from = span.from;
  for (const Time until : edges) {
    for (Time days = std::max<Time>((until - from + kDay / 2) / kDay, 1); days > 0; --days) {
      const Time end = from + (until - from) / days;
      judge({std::exchange(from, end), end}, kErrorsOfADay, found);
    }
  }
  if (!found.empty() || rows_within(span) >= kEnoughRows) return found;

  // At short intervals, spoiled rows show only together with those of the calls before.
  const Evidence together = pooled(evidence_of(series_, span), recent_, 1);
  for (const Series& series : series_) {
    const std::string cause = complaint(series, together.at(series.name), kErrorsOfAPart);
    if (!cause.empty()) return {{span, {span.from - series.delay, span.until - series.delay}, series.name, cause}};
  }
  return {};
}

const Series* Audit::main_series() const {
  const auto found =
      std::ranges::find_if(series_, [](const Series& series) { return series.kind != Series::kFamiliarity; });
  return found != series_.end() ? &*found : nullptr;
}

std::string Audit::weakness() const {
  if (main_series() == nullptr) return "";
  const Series& series = *main_series();
  Moments now = series.within(kAllTime);
  if (now.n < kEnoughRows && recent_.contains(series.name)) now.add(recent_.at(series.name), 1);
  return now.n > 0 && usual_.contains(series.name) ? loss_of_skill(series, now, 0.8, kErrorsOfProof) : "";
}

bool Audit::has_skill(const std::string& name, TimeSpan span) const {
  return std::ranges::all_of(series_, [&](const Series& series) {
    if (series.kind == Series::kFamiliarity || (series.name != name && &series != main_series())) return true;
    const Moments now = series.within(span);
    return series.kind == Series::kRanking ? now.y > 0 : now.correlation() * std::sqrt(now.n) > kErrorsOfProof;
  });
}

std::vector<Finding> joined_findings(const std::vector<Finding>& findings) {
  std::vector<Finding> joined;
  for (const Finding& finding : findings) {
    if (joined.empty() || joined.back().known.until != finding.known.from || joined.back().series != finding.series) {
      joined.push_back(finding);
      continue;
    }
    joined.back().known.until = finding.known.until;
    joined.back().shown.until = finding.shown.until;
  }
  return joined;
}

}  // namespace din
