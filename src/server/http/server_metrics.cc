#include "server/http/server_metrics.h"

#include <prometheus/text_serializer.h>

#include "server/post.h"

namespace din {
namespace {

prometheus::Family<prometheus::Counter>& counters(prometheus::Registry& registry, const char* name, const char* help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
}

prometheus::Histogram::BucketBoundaries bounds_of_seconds() {
  return {0.00025, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5};
}

}  // namespace

ServerMetrics::ServerMetrics()
    : answers_(counters(registry_, "din_requests_total", "Answers, by route and status.")),
      posted_(counters(registry_, "din_posted_total", "Events, items and users that were added, or had been before.")),
      model_age_(prometheus::BuildGauge()
                     .Name("din_model_age_seconds")
                     .Help("Since the weights were written.")
                     .Register(registry_)
                     .Add({})) {
  auto& seconds = prometheus::BuildHistogram()
                      .Name("din_request_seconds")
                      .Help("From a request's header to its answer.")
                      .Register(registry_);
  // Every series starts at 0, or else a rate would miss its first step.
  for (const char* route :
       {"rank", "similar", "events", "items", "users", "delete_item", "delete_user", "infer", "other"}) {
    seconds_[route] = &seconds.Add({{"route", route}}, bounds_of_seconds());
    for (const int status : {200, 400, 401, 403, 404, 405, 413, 415, 429, 500, 503})
      answers_.Add({{"route", route}, {"status", std::to_string(status)}});
  }
  for (const char* what : Post::kRouteNames) {
    for (const char* result : {"added", "updated", "repeated"}) note_posted(what, result, 0);
  }
  auto& ids = counters(registry_, "din_ids_total", "Ids in requests.");
  auto& unknown = counters(registry_, "din_unknown_ids_total",
                           "Users and items that the log lacks, and inputs that the model lacks.");
  for (const char* kind : {"user", "item", "input"}) {
    ids_.push_back(&ids.Add({{"kind", kind}}));
    unknown_ids_.push_back(&unknown.Add({{"kind", kind}}));
  }
  auto& reloads = counters(registry_, "din_reloads_total", "Attempts to load the model again.");
  for (const char* result : {"failed", "ok"}) reloads_.push_back(&reloads.Add({{"result", result}}));
}

void ServerMetrics::note_answer(const std::string& path, int status, double seconds) {
  const std::optional<Post::Route> of_post = route_of_post(path);
  auto route = seconds_.find(of_post ? Post::kRouteNames[*of_post] : path.substr(path.rfind('/') + 1));
  if (route == seconds_.end()) route = seconds_.find("other");
  route->second->Observe(seconds);
  answers_.Add({{"route", route->first}, {"status", std::to_string(status)}}).Increment();
}

void ServerMetrics::note_ids(IdKind kind, Index all, Index unknown) {
  ids_[kind]->Increment(static_cast<double>(all));
  unknown_ids_[kind]->Increment(static_cast<double>(unknown));
}

void ServerMetrics::note_posted(const std::string& what, const char* result, Index count) {
  posted_.Add({{"kind", what}, {"result", result}}).Increment(static_cast<double>(count));
}

void ServerMetrics::add_arm(const std::string& name) {
  if (name.empty()) return;
  by_arm_[name] = &prometheus::BuildHistogram()
                       .Name("din_arm_seconds")
                       .Help("The work on each list, by the arm that made it.")
                       .Register(registry_)
                       .Add({{"arm", name}}, bounds_of_seconds());
}

void ServerMetrics::note_list(const std::string& arm, double seconds) {
  if (!arm.empty()) by_arm_.at(arm)->Observe(seconds);
}

void ServerMetrics::note_stream(bool is_followed) {
  prometheus::BuildGauge()
      .Name("din_stream_followed")
      .Help("1 while the replica follows its stream.")
      .Register(registry_)
      .Add({})
      .Set(is_followed ? 1 : 0);
}

void ServerMetrics::note_reload(bool has_succeeded) { reloads_[has_succeeded ? 1 : 0]->Increment(); }

std::string ServerMetrics::text(double model_age) {
  model_age_.Set(model_age);
  return prometheus::TextSerializer().Serialize(registry_.Collect());
}

}  // namespace din
