#pragma once

#include "server/http/server_metrics.h"
#include "server/http/work_queue.h"
#include "server/replica.h"
#include "server/served_model.h"

namespace din {

struct RouteOptions {
  std::string name = "din";
  Index most_items = 10'000;
  Index most_waiting = 128;
  std::string stream;        // These two are for a replica: what people call its stream,
  Replica::Connect connect;  // and the way to it.
};

/// What the server does with a request, and the model that it does it with.
class Routes {
 public:
  /// Loads the model, its log and the journal. So many `workers` score at a time. Throws InputError or RunError.
  Routes(ServedFiles files, RouteOptions options, int workers);

  /// Any thread may call it, and may be kept to work on other calls too.
  void handle(Call call);

  /// Loads the model again, beside the requests. If that fails, it says so in the log, and the old one stays.
  void reload();

  ServerMetrics& metrics() { return metrics_; }

 private:
  std::shared_ptr<ServedModel> current() const;
  void load();
  /// Returns false, and keeps the old model, if files of the journal were moved meanwhile.
  bool try_to_load();

  /// Returns the answer of a route that takes no time, or else nothing, with the call's queue in `queue`.
  std::optional<HttpAnswer> answer_at_once(const HttpRequest& request, WorkQueue*& queue);
  void score(std::vector<Call>& calls);
  HttpAnswer infer(const HttpRequest& request, ServedModel& model);
  void rank(std::vector<Call>& calls, ServedModel& model);
  void post(std::vector<Call>& calls);
  /// Takes posts of one route into the journal and the log. The caller holds `posting_`.
  std::vector<Ingester::Result> take(std::span<const Post> posts);

  ServedFiles files_;
  RouteOptions options_;
  ServerMetrics metrics_;
  std::optional<Ingester> ingester_;
  std::mutex posting_;  // It guards the ingester, and keeps the model from being replaced meanwhile.
  mutable std::mutex mutex_;
  std::shared_ptr<ServedModel> model_;
  WorkQueue scoring_queue_;
  WorkQueue posting_queue_;
  std::optional<Replica> replica_;  // Its thread uses the others, so it comes last.
};

/// openapi.json, as the build has embedded it.
extern const std::string_view kOpenApi;

}  // namespace din
