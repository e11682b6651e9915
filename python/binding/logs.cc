// What din.Log calls.
#include "binding.h"
#include "core/log.h"
#include "data/events/lines.h"
#include "server/local_feed.h"
#include "server/request_rules.h"

namespace din::python {
namespace {

std::unique_ptr<LocalFeed> open_log(Service* service, LogFlags given) {
  return without_gil([&] {
    const std::shared_ptr<ModelVersion> version = service->current();
    return std::make_unique<LocalFeed>(version, log_spec_for(log_named_in(given), {}, {}, version->model->config),
                                       ItemRuleFlags{given["block"], given["catalogue_where"]});
  });
}

/// A thread that waited for this with the GIL could keep another from ending its own reading.
auto reading_of(LocalFeed& feed) {
  return without_gil([&] { return feed.reading(); });
}

std::array<std::string, 3> keys_of(LocalFeed* feed) { return feed->log().index().spec().logs[kMainLog].keys; }

/// Returns the text that stands for each id in the table's column "id".
Names id_texts(LocalFeed* feed, const Object& table) {
  const OpenRecords open = Service::records(rows_in(table), "ids", feed->log().model());
  return without_gil([&] {
    Names texts;
    for_records(*open({{"id"}}), [&](Record& record) { texts.emplace_back(id_of_cell(record, 0, record.cells[0])); });
    return texts;
  });
}

/// Returns the users, their counts of items, the items, the scores, the tasks, the tasks' scores, the warnings, and the
/// items that explain each. For similar items, those that were asked about stand for the users.
Object recommend(LogService& log, const Requests& requests, const RecommendOptions& options) {
  Names warnings;
  if (std::string doubt = log.recommender().check(options); !doubt.empty()) warnings.push_back(std::move(doubt));
  const auto ids_of = [&](const std::vector<std::uint32_t>& items, std::vector<std::string_view>& ids) {
    for (const std::uint32_t item : items) ids.push_back(log.item_id(requests, item));
  };
  std::vector<std::string_view> users;
  std::vector<std::int64_t> counts;
  std::vector<std::string_view> items;
  std::vector<float> scores;
  std::vector<float> task_scores;
  std::vector<std::vector<std::string_view>> because;
  for (const Recommendation& own : without_gil([&] { return log.recommend(requests, options); })) {
    const Request& request = requests.all[users.size()];
    users.push_back(options.finds_similar ? log.item_id(requests, request.target())
                                          : requests.unknown_ids.id_of(log.index().store().users(), request.user()));
    counts.push_back(std::ssize(own.items));
    ids_of(own.items, items);
    scores.insert(scores.end(), own.scores.begin(), own.scores.end());
    task_scores.insert(task_scores.end(), own.task_scores.begin(), own.task_scores.end());
    for (const std::vector<std::uint32_t>& past : own.because) ids_of(past, because.emplace_back());
  }
  return tuple_of(users, bytes_of(counts), items, bytes_of(scores), names_of(log.model().config.schema.tasks),
                  bytes_of(task_scores), warnings, because);
}

/// `rules` is JSON with a request's `where`, `cap` and `offset`.
RecommendOptions with_rules(RecommendOptions options, const std::string& rules) try {
  read_request_rules(JsonBody(rules).root(), std::numeric_limits<Index>::max(), options);
  return options;
} catch (const Refusal& refusal) {
  throw InputError(refusal.what());
}

/// `tables` has streams under those of the keys users, candidates, exclude and history that are given.
Object top(LocalFeed* feed, const std::map<std::string, Object>& tables, Index count, bool excludes_seen,
           const BlendOverrides& blend, const std::string& rules, bool explains) {
  LogService& log = feed->log();
  std::map<std::string, OpenRecords> open;
  for (const auto& [name, stream] : tables) open[name] = Service::records(rows_in(stream), name, log.model());
  const auto reading = reading_of(*feed);
  const Requests requests = without_gil([&] {
    const bool names_users = open["users"] || open["candidates"] || !open["history"];
    Requests own = names_users ? requests_for_users(log.index(), open["users"], open["candidates"]) : Requests();
    if (open["history"]) add_histories(log.index(), open["history"], !names_users, own);
    if (open["exclude"]) add_exclusions(log.index(), open["exclude"], own);
    return own;
  });
  return recommend(log, requests,
                   with_rules({.top = count,
                               .excludes_seen = excludes_seen,
                               .blend = blend,
                               .reasons = explains ? RecommendOptions::kUsualReasons : 0},
                              rules));
}

Object similar(LocalFeed* feed, const Names& items, const Names& excluded, Index count, const std::string& rules) {
  const auto reading = reading_of(*feed);
  Requests requests;
  for (const std::string& item : items) {
    Request request = request_for_similar(feed->log().index(), item);
    for (const std::string& other : excluded) request.excluded.push_back(feed->log().code_of_item(other, requests));
    requests.all.push_back(std::move(request));
  }
  return recommend(feed->log(), requests, with_rules({.top = count, .finds_similar = true}, rules));
}

Object rank_for_user(LocalFeed* feed, const std::string& user, const Names& items, Index count, bool excludes_seen,
                     const BlendOverrides& blend) {
  const auto reading = reading_of(*feed);
  Requests requests = feed->log().request_of(user);
  requests.all[0].items.emplace();
  for (const std::string& id : items) requests.all[0].items->push_back(feed->log().code_of_item(id, requests));
  return recommend(feed->log(), requests, {count, excludes_seen, blend});
}

/// A few strangers are usual. If all are, the ids are likely spelt otherwise than in the log.
Names doubts_about_ids(const Requests& pairs) {
  constexpr std::size_t kFewestPairs = 20;
  Names doubts;
  for (const auto& [noun, word] : {std::pair("users", EventTable::kUserWord), {"items", EventTable::kItemWord}}) {
    const auto is_unknown = [place = word](const Request& pair) { return UnknownIds::is_one(pair.line[place]); };
    if (pairs.all.size() >= kFewestPairs && std::ranges::all_of(pairs.all, is_unknown))
      doubts.push_back(
          fmt::format("pairs: the log has none of these {}.\n  Check that their ids are spelt as there.", noun));
  }
  return doubts;
}

Object score_pairs(LocalFeed* feed, const Object& table, const BlendOverrides& blend) {
  LogService& log = feed->log();
  const OpenRecords open = Service::records(rows_in(table), "pairs", log.model());
  const auto reading = reading_of(*feed);
  const Requests pairs = without_gil([&] { return log.index().read_requests(open, true, log.index().end()); });
  return tuple_of_scores(without_gil([&] { return log.score(pairs, blend); }), doubts_about_ids(pairs));
}

std::string call_route(LocalFeed* feed, const std::string& method, const std::string& path, const std::string& body) {
  return without_gil([&] { return feed->call({method, path, body}); });
}

Object item_vectors(LocalFeed* feed) {
  const auto reading = reading_of(*feed);
  LogService& log = feed->log();
  std::vector<std::string_view> items;
  for (const std::uint32_t item : log.recommender().catalogue()) items.push_back(log.index().store().items().id(item));
  return tuple_of(items, bytes_of(without_gil([&] { return log.item_vectors(); })));
}

}  // namespace

void define_log_functions(PyObject* module) {
  define<open_log>(module, "open_log");
  define<keys_of>(module, "keys");
  define<id_texts>(module, "id_texts");
  define<top>(module, "top");
  define<similar>(module, "similar");
  define<rank_for_user>(module, "rank_for_user");
  define<score_pairs>(module, "score_pairs");
  define<call_route>(module, "call");
  define<item_vectors>(module, "item_vectors");
}

}  // namespace din::python
