#include "score/recommender.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "core/interruption.h"
#include "core/log.h"
#include "score/sampling_correction.h"

namespace din {
namespace {

constexpr Index kPairsAtATime = 1 << 15;
constexpr Index kExclusionsAtATime = 1 << 21;
constexpr std::array<std::uint32_t, 1> kNoItem{};

bool is_known_value(const ResidentIds::Column& column, const std::uint32_t* line) {
  const std::uint32_t word = column.word(line);
  if (column.ids == nullptr) return !std::isnan(number_in(word));
  if (word == 0) return false;
  const TableIndex& table = *column.ids->table;
  bool is_known = table.spec.hashed();
  const auto look_up = [&](std::string_view id) { is_known = is_known || table.vocabulary.find(id) > 0; };
  if (column.ids->holds_lists) {
    for_ids_of_list(column.ids->dictionary->id(word), look_up);
  } else {
    look_up(column.ids->dictionary->id(word));
  }
  return is_known;
}

LogSpec with_filtered_events(LogSpec spec, const ItemRules& rules) {
  for (LogFile& log : spec.logs) log.keeps_filtered = rules.sees_filtered && !log.read.where.empty();
  return spec;
}

}  // namespace

struct Recommender::PendingRequest {
  const Request& request;
  Recommendation& result;
  std::vector<std::uint32_t> excluded;
  std::vector<std::uint32_t> candidates;
  std::vector<std::uint32_t> places;  // of those among the user's own
  bool is_shortlisted = false;

  bool excludes(std::uint32_t item) const { return std::ranges::binary_search(excluded, item); }

  /// With `for_ranker` above 0 the items are only candidates.
  void take_popular(PopularItems& popular, Index top, Index for_ranker) {
    is_shortlisted = true;
    (for_ranker > 0 ? candidates : result.items) = popular.best(request.time(), std::max(top, for_ranker), excluded);
    for (const std::uint32_t item : result.items) result.scores.push_back(popular.share_of(item));
    result.rank_of_target = result.rank_before_ranker = popular.rank_of(request.target(), excluded);
  }

  void take_best(CandidateRanker& ranker, Index top, Index row) {
    const Index count = std::ssize(candidates);
    const Index target = std::ranges::find(candidates, request.target()) - candidates.begin();
    // A target that the shortlist has not put among the candidates keeps its rank there.
    const bool has_target = target < count && (!is_shortlisted || result.rank_before_ranker <= count);
    Recommendation best = ranker.take_best(count, top, row, has_target ? target : -1);
    for (const Index at : std::exchange(best.places, {})) {
      best.items.push_back(candidates[at]);
      if (request.items) best.places.push_back(places[at]);
    }
    best.rank_before_ranker = result.rank_before_ranker;
    if (!has_target) best.rank_of_target = result.rank_before_ranker;
    result = std::move(best);
  }
};

Recommender::Workspace::Workspace(const Recommender& recommender, Backends backends, ThreadPool& pool)
    : backend_(backends.compute),
      rows_(recommender.model_, *recommender.index_, recommender.ids_),
      scorer_(recommender.model_.weights, backends, pool) {
  if (recommender.model_.config.model.shortlist) shortlister_.emplace(recommender.model_.weights, backends, pool);
}

Recommender::Recommender(ModelView model, std::shared_ptr<LogIndex> index, const ItemRules& rules)
    : model_(std::move(model)), index_(std::move(index)), ids_(model_, *index_), items_(*index_, rules) {}

Recommender::Recommender(const ModelView& model, LogSpec spec, const ItemRules& rules, ThreadPool& pool)
    : Recommender(model,
                  std::make_shared<LogIndex>(with_filtered_events(std::move(spec), rules), model.config.schema, pool),
                  rules) {
  if (!model.config.model.shortlist) return;
  Workspace workspace(*this, model.weights.backends(), pool);
  embed_catalogue(workspace);
}

void Recommender::embed_catalogue(Workspace& workspace) {
  if (!vectors_) vectors_.emplace(model_.weights.backend(), workspace.shortlister_->width()).reserve(items_.size());
  for (Index first = 0; first < items_.size(); first += kPairsAtATime)
    vectors_->put(first, item_vectors(batch_of(items_.codes(), first, kPairsAtATime), workspace));
}

Index Recommender::add_events(const Segment& segment, Workspace& workspace) {
  auto [items, joined] = index_->add_events(segment);
  refresh(std::move(items), false, index_->describes_items(), workspace);
  return joined;
}

void Recommender::put_items(const AttributeRows& rows, Workspace& workspace) {
  refresh(index_->put_items(rows), true, true, workspace);
}

void Recommender::refresh(std::vector<std::uint32_t> items, bool are_listed, bool have_changed, Workspace& workspace) {
  ids_.extend();
  std::erase_if(items, [&](std::uint32_t item) { return !items_.add(item, are_listed) && !have_changed; });
  if (vectors_) embed(index_->end(), std::move(items), *vectors_, workspace);
}

void Recommender::embed(Time time, std::vector<std::uint32_t> items, ItemVectors& vectors, Workspace& workspace) const {
  std::erase_if(items, [&](std::uint32_t item) { return items_.place_of(item) < 0; });
  const std::vector<float> values = item_vectors_at(time, items, workspace);
  const std::size_t width = vectors.matrix().width;
  for (std::size_t at = 0; at < items.size(); ++at)
    vectors.put(items_.place_of(items[at]), std::span(values).subspan(at * width, width));
}

std::string Recommender::check(const RecommendOptions& options) const {
  const ModelSpec& spec = model_.config.model;
  if (options.top < 1) throw InputError(fmt::format("top is {}, and must be 1 or more.", options.top));
  if (options.candidates && (!spec.has_two_stages() || *options.candidates < 0))
    throw InputError(
        "--shortlist takes 0 or more candidates, for a model with a shortlist and a ranker.\n  Leave it out.");
  blend_of(model_.config.schema.tasks, options.blend);
  return doubt_about_sampling(model_.config);
}

Index Recommender::candidates_for_ranker(const RecommendOptions& options) const {
  const ModelSpec& spec = model_.config.model;
  return spec.has_two_stages() ? options.candidates.value_or(spec.shortlist->candidates) : 0;
}

std::vector<std::uint32_t> Recommender::exclusions_of(const Request& request, const UnknownIds& unknown_ids,
                                                      const RecommendOptions& options) const {
  std::vector<std::uint32_t> seen;
  if (!options.excludes_seen) return seen;
  index_->log(kMainLog).append_seen_items(request.user(), request.time(), request.items ? &*request.items : nullptr,
                                          seen);
  const Index of_main_log = std::ssize(seen);
  index_->log(kEarlierLog)
      .append_seen_items(request.user(), request.time(), request.items ? &*request.items : nullptr, seen);
  const EventStore& store = index_->store();
  std::set<std::string_view> unknown;  // to the store, though they may be among the user's own candidates
  store.filtered().for_events_of(
      unknown_ids.id_of(store.users(), request.user()), [&](std::string_view item, Time time) {
        // The log's end is that of the events which pass the filter, and others can follow it.
        const bool is_past = request.time() == index_->end() || is_known_at(time, store.spec().gap, request.time());
        if (!is_past || time >= store.spec().period.as_of.value_or(kEndOfTime)) return;
        if (const std::uint32_t code = store.items().find(item)) {
          seen.push_back(code);
        } else if (request.items) {
          unknown.insert(item);
        }
      });
  if (request.items && !unknown.empty()) {
    std::ranges::copy_if(*request.items, std::back_inserter(seen),
                         [&](std::uint32_t item) { return unknown.contains(unknown_ids.id_of(store.items(), item)); });
  }
  std::sort(seen.begin() + of_main_log, seen.end());
  std::inplace_merge(seen.begin(), seen.begin() + of_main_log, seen.end());
  seen.erase(std::unique(seen.begin(), seen.end()), seen.end());
  return seen;
}

bool Recommender::has_history(const Request& request) const {
  for (std::size_t history = index_->spec().shortlist_history.value_or(0); history < index_->spec().histories.size();
       ++history) {
    const HistorySpec& spec = model_.config.schema.histories[history];
    const IndexedLog& log = index_->log(index_->spec().histories[history].log);
    const IndexedLog::Events events = index_->history(history, request);
    const auto of_item = std::span(ids_.fields(history)).first(spec.targets.size());
    for (const Index event : events.last(std::min(std::ssize(events), spec.max_length))) {
      const auto is_known = [&](const ResidentIds::Column& field) { return is_known_value(field, log.line(event)); };
      if (of_item.empty() || std::ranges::any_of(of_item, is_known)) return true;
    }
  }
  return false;
}

void Recommender::take_own_candidates(PendingRequest& pending, const UnknownIds& unknown_ids) const {
  for (const std::uint32_t& item : *pending.request.items) {
    if (items_.is_blocked(unknown_ids.id_of(index_->store().items(), item)) || pending.excludes(item)) continue;
    pending.candidates.push_back(item);
    pending.places.push_back(static_cast<std::uint32_t>(&item - pending.request.items->data()));
  }
}

void Recommender::take_whole_catalogue(PendingRequest& pending) const {
  for (Index place = 0; place < items_.size(); ++place) {
    const std::uint32_t item = items_.codes()[place];
    if (items_.exists_at(place, pending.request.time()) && !pending.excludes(item)) pending.candidates.push_back(item);
  }
}

std::vector<float> Recommender::user_vectors(std::span<const Request> requests, const UnknownIds& unknown_ids,
                                             Workspace& workspace) const {
  workspace.rows_.clear();
  for (const Request& request : requests) workspace.rows_.add(request, kNoItem, unknown_ids);
  return workspace.shortlister_->user_vectors(workspace.rows_.batch());
}

std::vector<float> Recommender::item_vectors_at(Time time, std::span<const std::uint32_t> items,
                                                Workspace& workspace) const {
  workspace.rows_.clear();
  workspace.rows_.add(index_->request_for(0, time), items, {});
  return workspace.shortlister_->item_vectors(workspace.rows_.batch());
}

void Recommender::search(std::span<PendingRequest*> pending, const UnknownIds& unknown_ids,
                         const RecommendOptions& options, Workspace& workspace) const {
  if (pending.empty()) return;
  std::ranges::stable_sort(pending, {}, [](const PendingRequest* one) { return one->request.time(); });
  std::vector<Request> requests;
  for (const PendingRequest* one : pending) requests.push_back(one->request);
  const std::vector<float> users = user_vectors(requests, unknown_ids, workspace);
  const std::size_t width = workspace.shortlister_->width();

  // Neighbours in time share a search, until an item changes between them.
  std::optional<ItemVectors> of_past;
  std::vector<std::uint32_t> changed = index_->items_changed_between(index_->end(), requests[0].time());
  for (std::size_t first = 0, end = 0; first < pending.size(); first = end) {
    if (!changed.empty()) {
      if (!of_past) of_past = vectors_->copy(workspace.backend_);
      embed(requests[first].time(), std::exchange(changed, {}), *of_past, workspace);
    }
    for (++end; end < pending.size(); ++end) {
      changed = index_->items_changed_between(requests[end - 1].time(), requests[end].time());
      if (!changed.empty()) break;
    }
    search_in(of_past ? *of_past : *vectors_, pending.subspan(first, end - first),
              std::span(users).subspan(first * width, (end - first) * width), options, workspace);
  }
}

void Recommender::search_in(const ItemVectors& vectors, std::span<PendingRequest*> pending,
                            std::span<const float> users, const RecommendOptions& options, Workspace& workspace) const {
  PlaceLists excluded;
  std::vector<std::int32_t> targets;
  for (const PendingRequest* one : pending) {
    for (const std::uint32_t item : one->excluded) {
      if (items_.place_of(item) >= 0) excluded.places.push_back(items_.place_of(item));
    }
    items_.append_future_places(one->request.time(), excluded.places);
    excluded.end_list();
    targets.push_back(items_.place_of(one->request.target()));
    if (std::ssize(excluded.places) > kExclusionsAtATime) break;
  }
  const std::size_t count = targets.size();
  const std::size_t width = workspace.shortlister_->width();
  if (std::ranges::max(targets) < 0) targets.clear();
  const ModelSpec& spec = model_.config.model;
  const Index for_ranker = candidates_for_ranker(options);
  const Shortlister::Lists lists = workspace.shortlister_->search(users.first(count * width), vectors, excluded,
                                                                  std::max(for_ranker, options.top), targets);
  excluded = {};
  const auto scale = static_cast<float>(1 / spec.shortlist->temperature);
  for (std::size_t at = 0; at < count; ++at) {
    PendingRequest& one = *pending[at];
    one.is_shortlisted = true;
    if (!targets.empty()) one.result.rank_of_target = one.result.rank_before_ranker = lists.ranks[at];
    for (const FoundItem& item : lists.best[at]) {
      (for_ranker > 0 ? one.candidates : one.result.items).push_back(items_.codes()[item.place]);
      if (for_ranker == 0) one.result.scores.push_back(click_probability((item.score - 1) * scale));
    }
  }
  if (count < pending.size())
    search_in(vectors, pending.subspan(count), users.subspan(count * width), options, workspace);
}

void Recommender::rank(std::span<PendingRequest*> pending, const UnknownIds& unknown_ids,
                       const RecommendOptions& options, Workspace& workspace) const {
  RequestRows& rows = workspace.rows_;
  CandidateRanker ranker(model_, workspace.scorer_, options.blend, "the requests");
  const auto score_rows = [&] {
    ranker.score(rows.batch());
    rows.clear();
  };
  rows.clear();
  for (const PendingRequest* one : pending) {
    for (Index first = 0; first < std::ssize(one->candidates); first += kPairsAtATime) {
      rows.add(one->request, batch_of(one->candidates, first, kPairsAtATime), unknown_ids);
      if (rows.size() >= kPairsAtATime) score_rows();
    }
  }
  score_rows();
  for (Index row = 0; row < std::ssize(pending); ++row) pending[row]->take_best(ranker, options.top, row);
}

std::vector<Recommendation> Recommender::recommend(std::span<const Request> requests, const UnknownIds& unknown_ids,
                                                   const RecommendOptions& options, Workspace& workspace) const {
  constexpr Index kUsersAtATime = 1024;
  const bool has_labels = index_->spec().negatives == 0;
  const bool needs_history = (vectors_ || !has_labels) && !index_->spec().histories.empty();
  std::vector<Recommendation> results(requests.size());
  std::optional<PopularItems> popular;
  for (Index next = 0; next < std::ssize(requests);) {
    Interruption::check();
    std::vector<PendingRequest> batch;
    batch.reserve(std::min(kUsersAtATime, std::ssize(requests)));
    std::vector<PendingRequest*> to_search;
    Index pairs = 0;
    Index exclusions = 0;
    for (; next < std::ssize(requests) && std::ssize(batch) < kUsersAtATime && pairs < kPairsAtATime &&
           exclusions < kExclusionsAtATime;
         ++next) {
      const Request& request = requests[next];
      PendingRequest& pending =
          batch.emplace_back(PendingRequest{request, results[next], exclusions_of(request, unknown_ids, options)});
      if (request.items) {
        take_own_candidates(pending, unknown_ids);
      } else if (!options.baseline_clicks.empty() || (needs_history && !has_history(request))) {
        if (!popular) popular.emplace(*index_, items_, options.baseline_clicks);
        pending.take_popular(*popular, options.top, has_labels ? candidates_for_ranker(options) : 0);
      } else if (vectors_) {
        to_search.push_back(&pending);
      } else {
        take_whole_catalogue(pending);
      }
      pairs += std::ssize(pending.candidates);
      exclusions += std::ssize(pending.excluded);
    }
    search(to_search, unknown_ids, options, workspace);
    std::vector<PendingRequest*> to_rank;
    for (PendingRequest& pending : batch) {
      if (!pending.candidates.empty()) to_rank.push_back(&pending);
    }
    rank(to_rank, unknown_ids, options, workspace);
  }
  return results;
}

}  // namespace din
