#include "api/service.h"

#include "data/formats/expressions.h"
#include "score/catalogue.h"
#include "score/log_figures.h"

namespace din {

Service::Service(const Path& folder, DeviceOptions options, bool verifies)
    : folder_(folder.empty() ? folder : std::filesystem::absolute(folder)),
      options_(std::move(options)),
      verifies_(verifies) {
  options_.announces = false;
  reload();
}

void Service::reload() {
  const std::scoped_lock one_at_a_time(reloading_);
  auto version = std::make_shared<ModelVersion>(folder_, options_, verifies_);
  const std::scoped_lock lock(mutex_);
  version_.swap(version);
}

std::shared_ptr<ModelVersion> Service::current() const {
  const std::scoped_lock lock(mutex_);
  return version_;
}

std::shared_ptr<const LoadedModel> Service::model() const {
  const std::shared_ptr<ModelVersion> version = current();
  return {version, version->model.get()};
}

std::string Service::device_name() const { return current()->device.backend->name(); }

OpenRecords Service::records(const OpenRows& rows, const std::string& name, const SavedModel& model) {
  return [=, options = options_for_model({}, {}, model.config)](const std::vector<WantedColumn>& columns) {
    const auto open = [&](const std::vector<WantedColumn>& asked) {
      FileSyntax syntax = syntax_of(name, asked, options);
      syntax.has_lines = false;
      return rows(std::move(syntax));
    };
    return open_with_expressions(open, options, columns);
  };
}

Scores Service::score(const OpenRows& rows, const BlendOverrides& blend, std::vector<std::string>* warnings) const {
  return score_records([&](const LoadedModel& model, ThreadPool&) { return records(rows, "rows", model); }, blend,
                       warnings);
}

Scores Service::score_log(const LogScoring& log, const BlendOverrides& blend,
                          std::vector<std::string>* warnings) const {
  check_log_flags("", log);
  return score_records(
      [&](const LoadedModel& model, ThreadPool& pool) { return log_opener(log, {}, {}, {}, model.config, pool); },
      blend, warnings);
}

Scores Service::score_records(const std::function<OpenRecords(const LoadedModel&, ThreadPool&)>& open,
                              const BlendOverrides& blend, std::vector<std::string>* warnings) const {
  const std::shared_ptr<ModelVersion> version = current();
  const LoadedModel& model = *version->model;
  return version->scorers.with_one([&](Scorer& scorer, ThreadPool& pool) {
    ModelInput input(model, open(model, pool), model.config.schema.for_scoring(), kInputsAlone, pool);
    const Scoring scoring(model.config.schema.tasks, blend);
    Scores scores{names_of(model.config.schema.tasks)};
    while (input.read())
      scores.add(scoring, scorer.predict(input.rows(), input.maps()), input.rows().rows(), input.source().name());
    std::tie(scores.ids, scores.unknown_ids) = input.count_ids();
    if (warnings != nullptr) *warnings = input.suspicions();
    return scores;
  });
}

Metrics Service::measure(const LogScoring& log) const {
  const std::shared_ptr<ModelVersion> version = current();
  const std::scoped_lock turn(version->turn);
  return measure_pairs(*version->model, log, *version->device.pool);
}

Service::Ranking Service::rank(const OpenRows& rows, const OpenRows& candidates, const RankOptions& options,
                               std::vector<std::string>* warnings) const {
  const std::shared_ptr<ModelVersion> version = current();
  const LoadedModel& model = *version->model;
  return version->scorers.with_one([&](Scorer& scorer, ThreadPool& pool) {
    const OpenRows catalogue = [&](FileSyntax syntax) { return candidates(as_in_catalogue(std::move(syntax), model)); };
    RowRanker ranker(model, records(rows, "rows", model), records(catalogue, "candidates", model), options, pool);
    std::string doubt;
    Ranking ranking{names_of(model.config.schema.tasks)};
    while (ranker.input().read()) {
      if (doubt.empty()) doubt = ranker.doubt_about_seen();
      for (Recommendation& best : ranker.best(scorer, 0, ranker.input().rows().rows(), std::ssize(ranking.lists))) {
        for (const Index place : best.places) ranking.items.emplace_back(ranker.item(place));
        ranking.lists.push_back(std::move(best));
      }
    }
    if (warnings == nullptr) return ranking;
    *warnings = ranker.catalogue().suspicions();
    for (std::string& warning : ranker.input().suspicions()) warnings->push_back(std::move(warning));
    if (!doubt.empty()) warnings->push_back(doubt);
    return ranking;
  });
}

}  // namespace din
