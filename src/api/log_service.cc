#include "api/log_service.h"

#include "core/log.h"

namespace din {

LogService::LogService(std::shared_ptr<ModelVersion> version, const LogSpec& spec, const ItemRuleFlags& rules)
    : version_(std::move(version)) {
  workspaces_.emplace(version_->device, version_->turn, [this](Backends backends, ThreadPool& pool) {
    return std::make_unique<Recommender::Workspace>(*recommender_, backends, pool);
  });
  const std::scoped_lock turn(version_->turn);
  recommender_ = std::make_unique<Recommender>(version_->model->view(), spec, read_item_rules(rules, spec),
                                               *version_->device.pool);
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

Index LogService::add_events(const Segment& segment) {
  return workspaces_->with_one(
      [&](Recommender::Workspace& workspace, ThreadPool&) { return recommender_->add_events(segment, workspace); });
}

void LogService::put_items(const AttributeRows& rows) {
  workspaces_->with_one(
      [&](Recommender::Workspace& workspace, ThreadPool&) { recommender_->put_items(rows, workspace); });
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

void LogService::add_request(std::string_view user, Time time, Requests& requests) const {
  requests.all.push_back(index().request_for(code_of(index().store().users(), user, requests.unknown_ids), time));
}

void LogService::add_candidate(std::string_view item, Requests& requests) const {
  std::optional<std::vector<std::uint32_t>>& items = requests.all.back().items;
  if (!items) items.emplace();
  items->push_back(code_of(index().store().items(), item, requests.unknown_ids));
}

}  // namespace din
