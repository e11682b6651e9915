#include "server/http/routes.h"

#include <malloc.h>

#include <list>
#include <thread>

#include "api/table_source.h"
#include "core/log.h"
#include "io/section.h"
#include "server/inference.h"
#include "server/ranking.h"

namespace din {
namespace {

// Only small requests gain from being scored together: a few dozen without candidates, or with very few.
constexpr std::size_t kScoringBatchBytes = 1 << 10;
constexpr std::size_t kPostingBatchBytes = 1 << 20;

Time time_now() { return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count(); }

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

struct AwaitedAnswer {
  HttpAnswer* answer;
  std::vector<std::string_view> ignored;  // keys of the request's context
};

void answer_together(const Requests& requests, const RecommendOptions& options, LogService& log,
                     const std::vector<AwaitedAnswer>& answers, ServerMetrics& metrics) try {
  const std::vector<Recommendation> best = log.recommend(requests, options);
  for (std::size_t at = 0; at < answers.size(); ++at) {
    const Request& request = requests.all[at];
    *answers[at].answer = ranking_answer(best[at], requests, log, answers[at].ignored);
    metrics.note_ids(ServerMetrics::kUser, 1, UnknownIds::is_one(request.user()) ? 1 : 0);
    if (request.items)
      metrics.note_ids(ServerMetrics::kItem, std::ssize(*request.items),
                       std::ranges::count_if(*request.items, UnknownIds::is_one));
  }
} catch (...) {
  for (const AwaitedAnswer& awaited : answers) *awaited.answer = answer_for_failure();
}

}  // namespace

Routes::Routes(ServedFiles files, RouteOptions options, int workers)
    : files_(std::move(files)),
      options_(std::move(options)),
      scoring_queue_(workers, options_.most_waiting, kScoringBatchBytes,
                     [this](std::vector<Call>& calls) { score(calls); }),
      posting_queue_(1, options_.most_waiting, kPostingBatchBytes, [this](std::vector<Call>& calls) { post(calls); }) {
  if (!files_.journal.empty()) ingester_.emplace(files_.journal, files_.log.events);
  load();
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
    log_info("reloaded {}", files_.model);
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
  if (path == "/rank" || path == "/events" || path == "/items" || of_model == "/infer") {
    if (request.method != "POST") return wrong_method("POST");
    queue = path == "/events" || path == "/items" ? &posting_queue_ : &scoring_queue_;
    return std::nullopt;
  }
  HttpAnswer answer;
  if (path == "/v2/health/live" || path == "/v2/health/ready") {
    answer.body = Json{{path.substr(path.rfind('/') + 1), true}}.dump();
  } else if (path == "/v2" || path == "/v2/") {
    answer.body = Json{{"name", "din"}, {"version", DIN_VERSION}, {"extensions", {"binary_tensor_data"}}}.dump();
  } else if (of_model == "") {
    answer.body = describe_for_inference(options_.name, current()->config().schema);
  } else if (of_model == "/ready") {
    answer.body = Json{{"name", options_.name}, {"ready", true}}.dump();
  } else if (path == "/metrics") {
    answer = {200,
              metrics_.text(
                  std::chrono::duration<double>(std::chrono::system_clock::now() - current()->trained_at()).count()),
              "text/plain; version=0.0.4"};
  } else {
    throw Refusal(
        404, fmt::format(
                 "there is no route {}.\n  The routes are /rank, /events, /items, /metrics and those of /v2/models/{}.",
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
  const Service::Scores scores =
      model.service().score([&](FileSyntax syntax) { return open_table(&inference.table(), std::move(syntax)); });
  metrics_.note_ids(ServerMetrics::kInput, scores.ids, scores.unknown_ids);
  return inference.answer(options_.name, scores);
} catch (...) {
  return answer_for_failure();
}

void Routes::rank(std::vector<Call>& calls, ServedModel& model) {
  const Time now = time_now();
  std::vector<HttpAnswer> answers(calls.size());
  std::list<JsonBody> bodies;
  std::list<std::pair<HttpAnswer*, RankRequest>> waiting;
  for (std::size_t at = 0; at < calls.size(); ++at) {
    try {
      waiting.emplace_back(&answers[at],
                           RankRequest(bodies.emplace_back(calls[at].request.body).root(), options_.most_items));
    } catch (...) {
      answers[at] = answer_for_failure();
    }
  }
  while (!waiting.empty()) {
    const std::shared_lock reading = model.reading();
    const RankRequest first = waiting.front().second;
    Requests requests;
    std::vector<AwaitedAnswer> targets;
    do {
      try {
        targets.push_back({waiting.front().first, waiting.front().second.add_to(requests, model.log(), now)});
      } catch (...) {
        *waiting.front().first = answer_for_failure();
      }
      waiting.pop_front();
    } while (!waiting.empty() && first.goes_with(waiting.front().second));
    if (!targets.empty()) answer_together(requests, first.options, model.log(), targets, metrics_);
  }
  for (std::size_t at = 0; at < calls.size(); ++at) calls[at].reply(std::move(answers[at]));
}

void Routes::score(std::vector<Call>& calls) {
  const std::shared_ptr<ServedModel> model = current();
  if (calls[0].request.path == "/rank") return rank(calls, *model);
  for (Call& call : calls) call.reply(infer(call.request, *model));
}

void Routes::post(std::vector<Call>& calls) {
  const std::string what = calls[0].request.path.substr(1);
  std::vector<std::string_view> bodies;
  for (const Call& call : calls) bodies.emplace_back(call.request.body);
  std::vector<Ingester::Result> results;
  try {
    if (!ingester_)
      throw Refusal(404,
                    "this route needs a journal, or else a restart would lose what is posted.\n  Start din_serve with "
                    "--events and --journal.");
    const std::scoped_lock lock(posting_);
    results = ingester_->take(what == "events" ? Journal::kEvents : Journal::kItems, bodies, *current(), time_now());
  } catch (...) {
    results.assign(calls.size(), {answer_for_failure()});
  }
  for (std::size_t at = 0; at < calls.size(); ++at) {
    metrics_.note_posted(what, "added", results[at].added);
    metrics_.note_posted(what, "updated", results[at].updated);
    metrics_.note_posted(what, "repeated", results[at].repeated);
    calls[at].reply(std::move(results[at].answer));
  }
}

}  // namespace din
