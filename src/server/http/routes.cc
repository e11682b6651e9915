#include "server/http/routes.h"

#include <malloc.h>

#include <thread>

#include "api/table_source.h"
#include "core/log.h"
#include "core/progress.h"
#include "io/section.h"
#include "server/inference.h"
#include "server/ranking.h"

namespace din {
namespace {

// Only small requests gain from being scored together: a few dozen without candidates, or with very few.
constexpr std::size_t kScoringBatchBytes = 1 << 10;
constexpr std::size_t kPostingBatchBytes = 1 << 20;

/// Returns what follows the model's name and any version in a path of the Open Inference Protocol.
std::optional<std::string_view> route_of_model(std::string_view path, const std::string& name) {
  const auto skips = [&](std::string_view part) {
    const bool starts_so = path.starts_with(part) && (path.size() == part.size() || path[part.size()] == '/');
    if (starts_so) path.remove_prefix(part.size());
    return starts_so;
  };
  if (!skips("/v2/models/" + name)) return std::nullopt;
  skips("/versions/1");
  return path;
}

}  // namespace

Routes::Routes(ServedFiles files, RouteOptions options, int workers)
    : files_(std::move(files)),
      options_(std::move(options)),
      scoring_queue_(workers, options_.most_waiting, kScoringBatchBytes,
                     [this](std::vector<Call>& calls) { score(calls); }),
      posting_queue_(1, options_.most_waiting, kPostingBatchBytes, [this](std::vector<Call>& calls) { post(calls); }) {
  if (!files_.journal.empty()) ingester_.emplace(files_.journal, files_.log.events);
  for (const NamedModel& model : files_.models) metrics_.add_arm(model.name);
  load();
  if (options_.connect)
    replica_.emplace(options_.connect, options_.stream, ingester_->journal(), posting_,
                     [this](std::span<const Post> posts) { return take(posts); });
}

std::shared_ptr<ServedModel> Routes::current() const {
  const std::scoped_lock lock(mutex_);
  return model_;
}

void Routes::load() {
  constexpr int kAttempts = 3;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (try_to_load()) return;
  }
  throw RunError(fmt::format("{}: its parts keep being moved while they are read.\n  Try again once that has ended.",
                             files_.journal));
}

bool Routes::try_to_load() {
  std::vector<Path> journal_parts;
  if (ingester_) {
    const std::scoped_lock no_posts(posting_);
    journal_parts = ingester_->journal().end_part();
  }
  auto model = std::make_shared<ServedModel>(files_, journal_parts);
  if (ingester_) model->replay(ingester_->journal());
  model->warn_of_a_stale_log(time_now());
  {
    const std::scoped_lock no_posts(posting_);
    if (ingester_) model->replay(ingester_->journal());
    if (model->has_lost_a_file()) return false;
    const std::scoped_lock lock(mutex_);
    model_.swap(model);
  }
  // The old model is freed here once its requests have ended, so that none of them has to wait for that.
  while (model.use_count() > 1) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return true;
}

void Routes::reload() {
  try {
    load();
    log_info("reloaded {}", describe(files_.models));
    metrics_.note_reload(true);
  } catch (...) {
    log_line(LogLevel::kError,
             fmt::format("the old model stays, since the new one cannot be served.\n  {}", current_failure().message));
    metrics_.note_reload(false);
  }
  malloc_trim(0);
}

std::optional<HttpAnswer> Routes::answer_at_once(const HttpRequest& request, WorkQueue*& queue) {
  const std::string& path = request.path;
  const auto wrong_method = [&](const char* allowed) {
    HttpAnswer refusal = error_answer(405, fmt::format("{} takes {}.", quote(path), allowed));
    refusal.allowed = allowed;
    return refusal;
  };
  const std::optional<std::string_view> of_model = route_of_model(path, options_.name);
  const std::optional<Post::Route> of_post = route_of_post(path);
  if (of_post || path == "/rank" || path == "/similar" || of_model == "/infer") {
    if (const char* method = of_post ? method_of(*of_post) : "POST"; request.method != method)
      return wrong_method(method);
    queue = of_post ? &posting_queue_ : &scoring_queue_;
    return std::nullopt;
  }
  HttpAnswer answer;
  if (path == "/v2/health/live" || path == "/v2/health/ready") {
    const bool is_well = path.ends_with("live") || !replica_ || !replica_->has_missed_posts();
    answer = {is_well ? 200 : 503, Json{{path.substr(path.rfind('/') + 1), is_well}}.dump()};
  } else if (path == "/openapi.json") {
    answer.body = kOpenApi;
  } else if (path == "/v2" || path == "/v2/") {
    answer.body = Json{{"name", "din"}, {"version", DIN_VERSION}, {"extensions", {"binary_tensor_data"}}}.dump();
  } else if (of_model == "") {
    answer.body = describe_for_inference(options_.name, current()->config().schema);
  } else if (of_model == "/ready") {
    answer.body = Json{{"name", options_.name}, {"ready", true}}.dump();
  } else if (path == "/metrics") {
    if (replica_) metrics_.note_stream(replica_->is_connected() && !replica_->has_missed_posts());
    answer = {200,
              metrics_.text(
                  std::chrono::duration<double>(std::chrono::system_clock::now() - current()->trained_at()).count()),
              "text/plain; version=0.0.4"};
  } else {
    throw Refusal(404, fmt::format("there is no route {}.\n  The routes are /rank, /similar, /events, /items, /users, "
                                   "/metrics and those of /v2/models/{}. /openapi.json describes them.",
                                   quote(path), options_.name));
  }
  if (request.method != "GET" && request.method != "HEAD") return wrong_method("GET, HEAD");
  return answer;
}

void Routes::handle(Call call) {
  WorkQueue* queue = nullptr;
  std::optional<HttpAnswer> answer;
  try {
    answer = answer_at_once(call.request, queue);
  } catch (...) {
    answer = answer_for_failure();
  }
  if (answer) return call.reply(std::move(*answer));
  queue->submit(std::move(call));
}

HttpAnswer Routes::infer(const HttpRequest& request, ServedModel& model) try {
  const InferenceRequest inference(request, options_.most_items);
  const Scores scores =
      model.service().score([&](FileSyntax syntax) { return open_table(&inference.table(), std::move(syntax)); });
  metrics_.note_ids(ServerMetrics::kInput, scores.ids, scores.unknown_ids);
  return inference.answer(options_.name, scores);
} catch (...) {
  return answer_for_failure();
}

void Routes::rank(std::vector<Call>& calls, ServedModel& model) {
  const bool finds_similar = calls[0].request.path == "/similar";
  std::vector<std::string_view> bodies;
  for (const Call& call : calls) bodies.emplace_back(call.request.body);
  const Stopwatch clock;
  const auto observe = [&](const LiveFeed::Arm& arm, const Request& request) {
    metrics_.note_list(arm.name, clock.seconds());
    if (!finds_similar && request.history.empty())
      metrics_.note_ids(ServerMetrics::kUser, 1, UnknownIds::is_one(request.user()) ? 1 : 0);
    if (request.items)
      metrics_.note_ids(ServerMetrics::kItem, std::ssize(*request.items),
                        std::ranges::count_if(*request.items, UnknownIds::is_one));
  };
  std::vector<HttpAnswer> answers;
  try {
    answers = answer_rankings(model.feed(), bodies, finds_similar, options_.most_items, time_now(), observe);
  } catch (...) {
    answers.assign(calls.size(), answer_for_failure());
  }
  for (std::size_t at = 0; at < calls.size(); ++at) calls[at].reply(std::move(answers[at]));
}

void Routes::score(std::vector<Call>& calls) {
  const std::shared_ptr<ServedModel> model = current();
  if (!calls[0].request.path.starts_with("/v2")) return rank(calls, *model);
  for (Call& call : calls) call.reply(infer(call.request, *model));
}

std::vector<Ingester::Result> Routes::take(std::span<const Post> posts) {
  std::vector<Ingester::Result> results = ingester_->take(posts, current()->feed());
  const char* route = Post::kRouteNames[posts[0].route];
  for (const Ingester::Result& result : results) {
    metrics_.note_posted(route, "added", result.added);
    metrics_.note_posted(route, "updated", result.updated);
    metrics_.note_posted(route, "repeated", result.repeated);
  }
  return results;
}

void Routes::post(std::vector<Call>& calls) {
  std::vector<Ingester::Result> results;
  try {
    if (!ingester_)
      throw Refusal(404,
                    "this route needs a journal, or else a restart would lose what is posted.\n  Start din_serve with "
                    "--events and --journal.");
    std::vector<Post> posts;
    for (Call& call : calls) posts.push_back(post_of_request(std::move(call.request), time_now()));
    std::unique_lock lock(posting_, std::defer_lock);
    if (!replica_) lock.lock();
    results = replica_ ? replica_->post(posts) : take(posts);
  } catch (...) {
    results.assign(calls.size(), {answer_for_failure()});
  }
  for (std::size_t at = 0; at < calls.size(); ++at) calls[at].reply(std::move(results[at].answer));
}

}  // namespace din
