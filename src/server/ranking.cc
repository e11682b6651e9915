#include "server/ranking.h"

#include <charconv>
#include <cmath>

#include "core/log.h"
#include "data/formats/expressions.h"

namespace din {
namespace {

double number_of(const JsonValue& value, std::string_view name) {
  const std::string_view text = value.require(JsonValue::kNumber, name).text;
  double number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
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

}  // namespace

RankRequest::RankRequest(const JsonValue& body, Index most_items) {
  static const std::vector<std::string> kKeys{"user", "items", "top", "exclude_seen", "time", "context", "blend"};
  for (const JsonValue& member : body.items) {
    if (std::ranges::find(kKeys, member.key) == kKeys.end())
      throw InputError(fmt::format("unknown key {}.{} A column of the log belongs in \"context\".", quote(member.key),
                                   suggest(member.key, kKeys)));
  }
  if (body.find("user") == nullptr) throw InputError("the key \"user\" is missing.");
  user = body.find("user")->id("\"user\"");
  if (const JsonValue* given = body.find("items")) {
    options.top = std::max<Index>(std::ssize(given->require(JsonValue::kList, "\"items\"").items), 1);
    if (options.top > most_items)
      throw Refusal(kTooLarge, fmt::format("the request has {} items, and the limit is {}.", options.top, most_items));
    items.emplace().reserve(given->items.size());
    for (const JsonValue& item : given->items) items->push_back(item.id("an item"));
  }
  if (const JsonValue* top = body.find("top")) {
    const double count = number_of(*top, "\"top\"");
    if (count < 1 || count != std::floor(count))
      throw InputError(fmt::format("\"top\" is {}, and must be a whole number from 1 on.", top->text));
    if (!items && count > static_cast<double>(most_items))
      throw Refusal(kTooLarge, fmt::format("\"top\" is {}, and the limit is {}.", top->text, most_items));
    options.top = static_cast<Index>(std::min(count, static_cast<double>(most_items)));
  }
  if (const JsonValue* given = body.find("exclude_seen"))
    options.excludes_seen = given->require(JsonValue::kBoolean, "\"exclude_seen\"").text == "true";
  if (const JsonValue* given = body.find("time")) time = given->id("\"time\"");
  if (const JsonValue* given = body.find("context");
      given != nullptr && !given->require(JsonValue::kObject, "\"context\"").items.empty())
    context = given;
  if (const JsonValue* given = body.find("blend")) {
    for (const JsonValue& weight : given->require(JsonValue::kObject, "\"blend\"").items)
      options.blend[std::string(weight.key)] = number_of(weight, "a weight of the blend");
  }
}

std::vector<std::string_view> RankRequest::add_to(Requests& requests, const LogService& log, Time now) const {
  const LogSpec& spec = log.index().spec();
  blend_of(log.recommender().model().config.schema.tasks, options.blend);
  if (!time.empty()) {
    TimeParser times(spec.time_format);
    const std::optional<Time> parsed = times.parse(time);
    if (!parsed)
      throw InputError(fmt::format("\"time\" is {}, {}.\n  Write it as the log does.", quote(time), times.problem()));
    now = *parsed;
  }
  const std::array<std::string, 3>& keys = spec.logs[kMainLog].keys;
  Names read;
  if (context != nullptr && log.index().has_context()) {
    const ReadOptions syntax = options_for_requests(spec, {}, "--");
    read = columns_in_expressions(syntax);
    const auto open = [&](const std::vector<WantedColumn>& columns) {
      for (const WantedColumn& column : columns) read.push_back(column.name);
      return json_lines_opener("\"context\"", line_of(user, *context, keys), syntax)(columns);
    };
    requests = log.index().read_requests(open, false, now);
  } else {
    log.add_request(user, now, requests);
  }
  std::vector<std::string_view> ignored;
  if (context != nullptr) {
    for (const JsonValue& member : context->items) {
      const auto reads_it = [&](std::string_view column) {
        return column.starts_with(member.key) && (column == member.key || column[member.key.size()] == '.');
      };
      if (std::ranges::none_of(read, reads_it) || std::ranges::count(keys, member.key) > 0)
        ignored.push_back(member.key);
    }
  }
  if (!items) return ignored;
  requests.all.back().items.emplace().reserve(items->size());
  for (const std::string_view item : *items) log.add_candidate(item, requests);
  return ignored;
}

HttpAnswer ranking_answer(const Recommendation& best, const Requests& requests, const LogService& log,
                          std::span<const std::string_view> ignored) {
  std::string json = R"({"items":[)";
  for (const std::uint32_t& item : best.items)
    append_json_text(log.item_id(requests, item), json += &item == best.items.data() ? "" : ",");
  const auto append_scores = [&](const std::vector<float>& scores, std::size_t first, std::size_t stride) {
    json += '[';
    for (std::size_t at = first; at < scores.size(); at += stride)
      append_json_number(scores[at], json += at == first ? "" : ",");
    json += ']';
  };
  json += R"(],"scores":)";
  append_scores(best.scores, 0, 1);
  json += R"(,"tasks":{)";
  const std::vector<std::string> tasks = names_of(log.recommender().model().config.schema.tasks);
  for (std::size_t task = 0; task < tasks.size(); ++task) {
    append_json_text(tasks[task], json += task == 0 ? "" : ",");
    json += ':';
    append_scores(best.task_scores, task, tasks.size());
  }
  json += R"(},"ignored":[)";
  for (const std::string_view& key : ignored) append_json_text(key, json += &key == ignored.data() ? "" : ",");
  json += "]}";
  return {200, std::move(json)};
}

}  // namespace din
