#include "server/ranking.h"

#include <set>

#include "core/log.h"
#include "data/formats/expressions.h"
#include "server/request_rules.h"

namespace din {
namespace {

constexpr Index kLongestHistory = 1000;
constexpr Index kMostExplained = 100;
/// The user of a request that has none. No tracker writes such an id.
constexpr std::string_view kVisitor = "\x01visitor";

void require_known_keys(const JsonValue& body, bool finds_similar) {
  static const Names kOfRank{"user",  "items",   "top", "exclude_seen", "time",    "context", "blend",
                             "where", "exclude", "cap", "offset",       "history", "explain", "arm"};
  static const Names kOfSimilar{"item", "top", "where", "exclude", "cap", "offset", "user", "arm"};
  const Names& keys = finds_similar ? kOfSimilar : kOfRank;
  for (const JsonValue& member : body.items) {
    if (std::ranges::find(keys, member.key) == keys.end())
      throw InputError(fmt::format("unknown key {}.{}{}", quote(member.key), suggest(member.key, keys),
                                   finds_similar ? "" : " A column of the log belongs in \"context\"."));
  }
}

std::vector<std::string_view> ids_in(const JsonValue& list, const std::string& key, Index most,
                                     std::string_view things) {
  require_at_most(std::ssize(list.require(JsonValue::kList, quote(key)).items), most, things);
  std::vector<std::string_view> ids;
  ids.reserve(list.items.size());
  for (const JsonValue& item : list.items) ids.push_back(item.id("an item"));
  return ids;
}

bool is_true(const JsonValue& body, const std::string& key) {
  const JsonValue* given = body.find(key);
  return given != nullptr && given->require(JsonValue::kBoolean, quote(key)).text == "true";
}

/// Returns the context as a line of a file of requests. The request's own keys go before any that it repeats.
std::string line_of(std::string_view user, const JsonValue& context, const std::array<std::string, 3>& keys) {
  JsonValue line{.kind = JsonValue::kObject, .items = {{JsonValue::kText, keys[EventLines::kUser], user}}};
  std::ranges::copy_if(context.items, std::back_inserter(line.items),
                       [&](const JsonValue& member) { return std::ranges::find(keys, member.key) == keys.end(); });
  std::string json;
  line.append_to(json);
  return json + '\n';
}

/// Returns a history as the lines of a log. A file's header comes from its first lines, so that one has every key.
std::string lines_of_history(const JsonValue& history, const std::string& item_key) {
  std::vector<JsonValue> events;
  for (const JsonValue& event : history.items)
    events.push_back(event.kind == JsonValue::kObject
                         ? event
                         : JsonValue{.kind = JsonValue::kObject, .items = {{event.kind, item_key, event.text}}});
  std::set<std::string_view> keys;
  std::string lines;
  for (const JsonValue& event : events) {
    for (const JsonValue& member : JsonValue(event).items) {
      if (keys.insert(member.key).second && &event != events.data())
        events[0].items.push_back({JsonValue::kNull, member.key, "null"});
    }
  }
  for (const JsonValue& event : events) {
    event.append_to(lines);
    lines += '\n';
  }
  return lines;
}

template <class Items, class Append>
void append_json_list(const Items& items, std::string& json, const Append& append) {
  json += '[';
  for (const auto& item : items) {
    if (json.back() != '[') json += ',';
    append(item);
  }
  json += ']';
}

HttpAnswer ranking_answer(const Recommendation& best, const Requests& requests, const RecommendOptions& options,
                          const LiveFeed::Arm& arm, std::span<const std::string_view> ignored) {
  const LogService& log = *arm.log;
  std::string json = R"({"items":)";
  const auto append_items = [&](const std::vector<std::uint32_t>& items) {
    append_json_list(items, json, [&](std::uint32_t item) { append_json_text(log.item_id(requests, item), json); });
  };
  const auto append_scores = [&](const std::vector<float>& scores, std::size_t first, std::size_t stride) {
    json += '[';
    for (std::size_t at = first; at < scores.size(); at += stride)
      append_json_number(scores[at], json += at == first ? "" : ",");
    json += ']';
  };
  append_items(best.items);
  json += R"(,"scores":)";
  append_scores(best.scores, 0, 1);
  if (!options.finds_similar) {
    json += R"(,"tasks":{)";
    const std::vector<std::string> tasks = names_of(log.model().config.schema.tasks);
    for (std::size_t task = 0; task < tasks.size(); ++task) {
      append_json_text(tasks[task], json += task == 0 ? "" : ",");
      json += ':';
      append_scores(best.task_scores, task, tasks.size());
    }
    append_json_list(ignored, json += R"(},"ignored":)", [&](std::string_view key) { append_json_text(key, json); });
  }
  if (options.reasons > 0) append_json_list(best.because, json += R"(,"because":)", append_items);
  append_json_text(log.model_id(), json += R"(,"model":)");
  if (!arm.name.empty()) append_json_text(arm.name, json += R"(,"arm":)");
  return {200, std::move(json += '}')};
}

struct AwaitedAnswer {
  HttpAnswer* answer;
  std::vector<std::string_view> ignored;  // keys of the request's context
};

void answer_together(const Requests& requests, const RecommendOptions& options, const LiveFeed::Arm& arm,
                     const std::vector<AwaitedAnswer>& answers, const RankingObserver& observe) try {
  const std::vector<Recommendation> best = arm.log->recommend(requests, options);
  for (std::size_t at = 0; at < answers.size(); ++at) {
    *answers[at].answer = ranking_answer(best[at], requests, options, arm, answers[at].ignored);
    if (observe) observe(arm, requests.all[at]);
  }
} catch (...) {
  for (const AwaitedAnswer& awaited : answers) *awaited.answer = answer_for_failure();
}

}  // namespace

RankRequest::RankRequest(const JsonValue& body, Index most_items, bool finds_similar) {
  require_known_keys(body, finds_similar);
  options.finds_similar = finds_similar;
  history = body.find("history");
  if (const char* key = finds_similar ? "item" : "user"; body.find(key) == nullptr && history == nullptr)
    throw InputError(fmt::format("the key {} is missing.{}", quote(key),
                                 finds_similar ? "" : "\n  For a visitor without an id, send \"history\"."));
  for (const auto& [key, text] : {std::pair("user", &user), {"item", &item}, {"arm", &arm}, {"time", &time}}) {
    if (const JsonValue* given = body.find(key)) *text = given->id(quote(key));
  }
  if (const JsonValue* given = body.find("items")) {
    items = ids_in(*given, "items", most_items, "items");
    options.top = std::max<Index>(std::ssize(*items), 1);
  }
  if (const JsonValue* given = body.find("exclude"))
    excluded = ids_in(*given, "exclude", most_items, "items to exclude");
  if (const JsonValue* top = body.find("top")) {
    options.top = whole_number_of(*top, "\"top\"", 1);
    if (!items && options.top > most_items)
      throw Refusal(kTooLarge, fmt::format("\"top\" is {}, and the limit is {}.", top->text, most_items));
    options.top = std::min(options.top, items ? std::max<Index>(std::ssize(*items), 1) : most_items);
  }
  read_request_rules(body, most_items, options);
  if (options.offset > 0)
    require_at_most(options.offset + (items ? 0 : options.top), most_items, "items on its page and those before");
  options.excludes_seen = is_true(body, "exclude_seen");
  if (is_true(body, "explain")) {
    require_at_most(options.top, kMostExplained, "items to explain");
    options.reasons = RecommendOptions::kUsualReasons;
  }
  if (history != nullptr) {
    require_at_most(std::ssize(history->require(JsonValue::kList, "\"history\"").items), kLongestHistory,
                    "events in its history");
    for (const JsonValue& event : history->items) {
      if (event.kind != JsonValue::kObject) event.id("an event of \"history\" that is no object");
    }
  }
  if (const JsonValue* given = body.find("context");
      given != nullptr && !given->require(JsonValue::kObject, "\"context\"").items.empty())
    context = given;
  if (const JsonValue* given = body.find("blend")) {
    for (const JsonValue& weight : given->require(JsonValue::kObject, "\"blend\"").items)
      options.blend[std::string(weight.key)] = number_of(weight, "a weight of the blend");
  }
}

bool RankRequest::goes_with(const RankRequest& other) const {
  const auto terms = [](const RecommendOptions& own) {
    return std::tie(own.top, own.excludes_seen, own.blend, own.conditions, own.caps, own.offset, own.reasons);
  };
  return !context && !other.context && terms(options) == terms(other.options);
}

// A visitor's first item stays the same as the history grows, and so does the arm.
const LiveFeed::Arm& RankRequest::arm_in(const LiveFeed& feed) const {
  if (arm.empty() && user.empty() && history != nullptr && !history->items.empty()) {
    const JsonValue& first = history->items[0];
    const JsonValue* id =
        first.kind == JsonValue::kObject ? first.find(feed.specs()[0]->logs[kMainLog].keys[EventLines::kItem]) : &first;
    return feed.arm_of(id != nullptr ? id->text : "");
  }
  if (arm.empty()) return feed.arm_of(user.empty() ? item : user);
  Names names;
  for (const LiveFeed::Arm& one : feed.arms()) {
    if (one.name == arm) return one;
    if (!one.name.empty()) names.push_back(one.name);
  }
  throw InputError(fmt::format("there is no arm {}.{}", quote(arm),
                               names.empty() ? " The server runs no experiment." : suggest(arm, names)));
}

std::vector<std::string_view> RankRequest::add_to(Requests& requests, const LogService& log, Time now) const {
  const LogIndex& index = log.index();
  const LogSpec& spec = index.spec();
  log.recommender().check(options);
  if (!time.empty()) {
    TimeParser times(spec.time_format);
    const std::optional<Time> parsed = times.parse(time);
    if (!parsed)
      throw InputError(fmt::format("\"time\" is {}, {}.\n  Write it as the log does.", quote(time), times.problem()));
    now = *parsed;
  }
  const std::array<std::string, 3>& keys = spec.logs[kMainLog].keys;
  const std::string_view asker = user.empty() ? kVisitor : user;
  Names read;
  Request request;
  const bool has_own_context = context != nullptr && index.has_context();
  if (options.finds_similar) {
    request = request_for_similar(index, item);
  } else if (has_own_context) {
    const ReadOptions syntax = options_for_requests(spec, {}, "--");
    read = columns_in_expressions(syntax);
    const auto open = [&](const std::vector<WantedColumn>& columns) {
      for (const WantedColumn& column : columns) read.push_back(column.name);
      return json_lines_opener("\"context\"", line_of(asker, *context, keys), syntax)(columns);
    };
    Requests own = index.read_requests(open, false, now);
    request = std::move(own.all.at(0));
    requests.unknown_ids = std::move(own.unknown_ids);
  } else {
    request = index.request_for(log.code_of_user(asker, requests), now);
  }
  if (history != nullptr && !history->items.empty()) {
    const OpenRecords open = json_lines_opener("\"history\"", lines_of_history(*history, keys[EventLines::kItem]),
                                               options_for_requests(spec, {}, "--"));
    index.give_history(index.read_histories(open, false, requests.unknown_ids)[0], !has_own_context, request);
  }
  for (const std::string_view id : excluded) request.excluded.push_back(log.code_of_item(id, requests));
  if (items) {
    request.items.emplace().reserve(items->size());
    for (const std::string_view id : *items) request.items->push_back(log.code_of_item(id, requests));
  }
  requests.all.push_back(std::move(request));

  std::vector<std::string_view> ignored;
  for (const JsonValue& member : context != nullptr ? std::span(context->items) : std::span<const JsonValue>()) {
    const auto reads_it = [&](std::string_view column) {
      return column.starts_with(member.key) && (column == member.key || column[member.key.size()] == '.');
    };
    if (std::ranges::none_of(read, reads_it) || std::ranges::count(keys, member.key) > 0) ignored.push_back(member.key);
  }
  return ignored;
}

std::vector<HttpAnswer> answer_rankings(LiveFeed& feed, std::span<const std::string_view> bodies, bool finds_similar,
                                        Index most_items, Time now, const RankingObserver& observe) {
  struct Waiting {
    HttpAnswer* answer;
    const LiveFeed::Arm* arm;
    RankRequest request;
  };
  std::vector<HttpAnswer> answers(bodies.size());
  std::list<JsonBody> parsed;
  std::list<Waiting> waiting;
  for (std::size_t at = 0; at < bodies.size(); ++at) {
    try {
      RankRequest request(parsed.emplace_back(bodies[at]).root(), most_items, finds_similar);
      const LiveFeed::Arm& arm = request.arm_in(feed);
      waiting.push_back({&answers[at], &arm, std::move(request)});
    } catch (...) {
      answers[at] = answer_for_failure();
    }
  }
  for (auto first = waiting.begin(), next = first; first != waiting.end(); first = next) {
    const std::shared_lock reading = feed.reading();
    Requests requests;
    std::vector<AwaitedAnswer> targets;
    do {
      try {
        targets.push_back({next->answer, next->request.add_to(requests, *next->arm->log, now)});
      } catch (...) {
        *next->answer = answer_for_failure();
      }
      ++next;
    } while (next != waiting.end() && next->arm == first->arm && first->request.goes_with(next->request));
    if (!targets.empty()) answer_together(requests, first->request.options, *first->arm, targets, observe);
  }
  return answers;
}

}  // namespace din
