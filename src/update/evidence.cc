#include "update/evidence.h"

#include <cmath>

#include "metrics/predictions.h"

namespace din {
namespace {

constexpr std::array kMomentMembers{&Moments::n, &Moments::x, &Moments::y, &Moments::xx, &Moments::xy, &Moments::yy};

}  // namespace

void Moments::add(double own_x, double own_y) {
  add({1, own_x, own_y, own_x * own_x, own_x * own_y, own_y * own_y}, 1);
}

void Moments::add(const Moments& other, double share) {
  for (const auto member : kMomentMembers) this->*member += share * other.*member;
}

double Moments::correlation() const {
  constexpr double kRounding = 1e-9;
  const double of_x = n * xx - x * x;
  const double of_y = n * yy - y * y;
  return of_x > kRounding * n * xx && of_y > kRounding * n * yy ? (n * xy - x * y) / std::sqrt(of_x * of_y) : 0;
}

Evidence pooled(Evidence fresh, const Evidence& older, double share) {
  for (auto& [name, moments] : fresh) {
    if (older.contains(name)) moments.add(older.at(name), share);
  }
  return fresh;
}

Json json_of_evidence(const Evidence& evidence) {
  Json json = Json::object();
  for (const auto& [name, moments] : evidence) {
    for (const auto member : kMomentMembers) json[name].push_back(moments.*member);
  }
  return json;
}

Evidence evidence_from(const Json& json) {
  Evidence evidence;
  for (const auto& [name, sums] : json.items()) {
    for (std::size_t at = 0; at < kMomentMembers.size(); ++at) evidence[name].*kMomentMembers[at] = sums.at(at);
  }
  return evidence;
}

Moments Series::within(TimeSpan span) const {
  const auto place_of = [&](Time time) {
    return std::ranges::partition_point(times, [&](Time own) { return own + delay < time; }) - times.begin();
  };
  Moments moments;
  for (Index at = place_of(span.from), end = place_of(span.until); at < end; ++at) moments.add(xs[at], ys[at]);
  return moments;
}

std::vector<Series> series_of(const ScoredNewRows& scored) {
  std::vector<Series> all;
  const auto add = [&](Index row, float x, float y) {
    all.back().times.push_back(scored.rows.times[row]);
    all.back().xs.push_back(x);
    all.back().ys.push_back(y);
  };
  for (const auto& [name, column, holds] : scored.rows.familiarity) {
    all.push_back({name, Series::kFamiliarity, column});
    for (Index row = 0; row < scored.size(); ++row) add(row, 0, holds[row] ? 1 : 0);
  }
  for (Index at = 0; at < std::ssize(scored.tasks); ++at) {
    const Task& task = scored.tasks[at];
    all.push_back({"task " + scored.name_of(at), task.predicts_number() ? Series::kNumber : Series::kFlag, task.label,
                   scored.rows.windows[at]});
    for (Index row = 0; row < scored.size(); ++row) {
      if (!std::isnan(scored.label(row, at)))
        add(row, scored.prediction(row, at), transformed_label(task, scored.label(row, at)));
    }
  }
  if (!scored.tasks.empty()) return all;  // A ranker's own figures show more than its shortlist's few clicks do.
  all.push_back({"ranking", Series::kRanking, fmt::format("NDCG@{}", scored.top)});
  const std::vector<float> terms = scored.ndcg_terms();
  for (std::size_t click = 0; click < terms.size(); ++click) add(scored.clicks[click], 0, terms[click]);
  return all;
}

Evidence evidence_of(const std::vector<Series>& all, TimeSpan span) {
  Evidence evidence;
  for (const Series& series : all) evidence[series.name] = series.within(span);
  return evidence;
}

}  // namespace din
