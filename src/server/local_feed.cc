#include "server/local_feed.h"

#include "core/log.h"
#include "server/ranking.h"

namespace din {

LocalFeed::LocalFeed(std::shared_ptr<ModelVersion> model, LogSpec spec, const ItemRuleFlags& rules) {
  feed_.add_arm("", 1, std::move(model), std::move(spec), rules);
  feed_.times();  // The caller may remove the log's files from now on.
}

std::string LocalFeed::call(const HttpRequest& request) {
  constexpr Index kMostItems = Index{1} << 30;
  const std::optional<Post::Route> route = route_of_post(request.path);
  if (!route && request.path != "/rank" && request.path != "/similar")
    throw InputError(fmt::format("there is no route {}.\n  The routes are /rank, /similar, /events, /items and /users.",
                                 quote(request.path)));
  if (const char* method = route ? method_of(*route) : "POST"; request.method != method)
    throw InputError(fmt::format("{} takes {}.", quote(request.path), method));
  HttpAnswer answer;
  if (route) {
    const std::scoped_lock lock(posting_);
    answer = ingester_.take(std::array{post_of_request(request, time_now())}, feed_)[0].answer;
  } else {
    std::shared_lock lock = reading();
    const Time end = log().index().end();
    lock.unlock();
    answer = answer_rankings(feed_, std::array{std::string_view(request.body)}, request.path == "/similar", kMostItems,
                             end)[0];
  }
  if (answer.status == 200) return std::move(answer.body);
  const std::string message(JsonBody(answer.body).root().member("error", JsonValue::kText).text);
  if (answer.status < 500) throw InputError(message);
  throw RunError(message);
}

}  // namespace din
