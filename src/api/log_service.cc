#include "api/log_service.h"

#include "core/log.h"
#include "io/checksum.h"

namespace din {

LogService::LogService(std::shared_ptr<ModelVersion> version, LogSpec spec, const ItemRuleFlags& rules,
                       const LogService* twin)
    : version_(std::move(version)), model_id_(model().file.stored_checksum()) {
  if (model_id_.empty()) model_id_ = checksum(read_file(model().file.path()));  // Weights that were edited have none.
  workspaces_.emplace(version_->device, version_->turn, [this](Backends backends, ThreadPool& pool) {
    return std::make_unique<Recommender::Workspace>(*recommender_, backends, pool);
  });
  const std::scoped_lock turn(version_->turn);
  const ItemRules item_rules = read_item_rules(rules, spec);
  ThreadPool& pool = *version_->device.pool;
  if (twin == nullptr) {
    recommender_ = std::make_unique<Recommender>(model().view(), std::move(spec), item_rules, pool);
    return;
  }
  recommender_ = std::make_unique<Recommender>(model().view(), twin->recommender().shared_index(), item_rules);
  if (!model().config.model.shortlist) return;
  Recommender::Workspace workspace(*recommender_, model().weights.backends(), pool);
  recommender_->embed_catalogue(workspace);
}

LogService::~LogService() {
  workspaces_.reset();
  const std::scoped_lock turn(version_->turn);  // Freeing the items' vectors uses the device.
  recommender_.reset();
}

std::vector<Recommendation> LogService::recommend(const Requests& requests, const RecommendOptions& options) {
  return workspaces_->with_one([&](Recommender::Workspace& workspace, ThreadPool&) {
    return recommender_->recommend(requests.all, requests.unknown_ids, options, workspace);
  });
}

Scores LogService::score(const Requests& requests, const BlendOverrides& blend) {
  Scores scores{names_of(model().config.schema.tasks)};
  const Scoring scoring(model().config.schema.tasks, blend);
  const std::vector<float> predictions = workspaces_->with_one([&](Recommender::Workspace& workspace, ThreadPool&) {
    return recommender_->predict(requests.all, requests.unknown_ids, workspace);
  });
  scores.add(scoring, predictions, std::ssize(requests.all), "pairs");
  return scores;
}

void LogService::follow(const LogIndex::Changes& changes) {
  workspaces_->with_one(
      [&](Recommender::Workspace& workspace, ThreadPool&) { recommender_->follow(changes, workspace); });
}

std::vector<float> LogService::item_vectors() {
  require_shortlist(version_->model->config);
  return workspaces_->with_one([&](Recommender::Workspace& workspace, ThreadPool&) {
    return recommender_->item_vectors(recommender_->catalogue(), workspace);
  });
}

std::uint32_t LogService::code_of(const Vocabulary& dictionary, std::string_view id, UnknownIds& unknown_ids) const {
  if (const std::uint32_t known = dictionary.find(id)) return known;
  return unknown_ids.code_of(dictionary, id_of_text(id, index().spec().logs[kMainLog].read.ids));
}

Requests LogService::request_of(std::string_view user) const {
  Requests requests;
  requests.all.push_back(index().request_for(code_of_user(user, requests), index().end()));
  return requests;
}

}  // namespace din
