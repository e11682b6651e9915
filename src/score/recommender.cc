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

bool is_known_value(const ResidentIds::Column& column, const std::uint32_t* line, const UnknownIds& unknown_ids) {
  const std::uint32_t word = column.word(line);
  if (column.ids == nullptr) return !std::isnan(number_in(word));
  if (word == 0) return false;
  const std::string_view text = unknown_ids.id_of(*column.ids->dictionary, word);
  const TableIndex& table = *column.ids->table;
  bool is_known = table.spec.hashed();
  const auto look_up = [&](std::string_view id) { is_known = is_known || table.vocabulary.find(id) > 0; };
  if (column.ids->holds_lists) {
    for_ids_of_list(text, look_up);
  } else {
    look_up(text);
  }
  return is_known;
}

LogSpec with_filtered_events(LogSpec spec, const ItemRules& rules) {
  for (LogFile& log : spec.logs) log.keeps_filtered = rules.sees_filtered && !log.read.where.empty();
  return spec;
}

}  // namespace

struct Recommender::Call {
  /// Returns how many items a source offers at first.
  Index first_offer(Index round) const {
    constexpr Index kSpareForCaps = 4;
    const Index wanted = options.offset + options.top;
    return (round > 0 ? round_up(wanted, round) : wanted) * (options.caps.empty() ? 1 : kSpareForCaps);
  }

  const UnknownIds& unknown_ids;
  const RecommendOptions& options;
  Workspace& workspace;
  ItemMask allowed;     // by place, or empty
  Index ranker_round;   // The ranker takes so many of a shortlist's items at a time, or with 0 none.
  Index popular_round;  // The same for the most clicked items.
  std::optional<PopularItems> popular;

  Index round_of(const ListMaker& list) const {
    return list.source == ListMaker::kPopular ? popular_round : ranker_round;
  }
};

Recommender::Workspace::Workspace(const Recommender& recommender, Backends backends, ThreadPool& pool)
    : backend_(backends.compute),
      rows_(recommender.model_, *recommender.index_, recommender.ids_),
      scorer_(recommender.model_.weights, backends, pool, recommender.model_.weights.network().task_outputs()) {
  const Network& network = recommender.model_.weights.network();
  if (recommender.model_.config.model.shortlist) shortlister_.emplace(recommender.model_.weights, backends, pool);
  for (const Value& state : network.graph().outputs(GraphOutput::kSequenceState))
    encoder_.emplace(recommender.model_.weights, backends, pool, state, Scorer::rows_at_a_time(network) / 4);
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
  encoded_.clear();
  if (!vectors_) vectors_.emplace(model_.weights.backend(), workspace.shortlister_->width()).reserve(items_.size());
  for (Index first = 0; first < items_.size(); first += kPairsAtATime)
    vectors_->put(first, item_vectors(batch_of(items_.codes(), first, kPairsAtATime), workspace));
}

void Recommender::follow(const LogIndex::Changes& changes, Workspace& workspace) {
  ids_.extend();
  std::vector<std::uint32_t> items = changes.items;
  const bool have_changed = changes.are_listed || index_->describes_items();
  std::erase_if(items, [&](std::uint32_t item) { return !items_.add(item, changes.are_listed) && !have_changed; });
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
  if (options.offset < 0) throw InputError(fmt::format("offset is {}, and must be 0 or more.", options.offset));
  if (options.finds_similar && !spec.shortlist)
    throw InputError(
        "similar items are found by a shortlist's vectors, and the model has none.\n  Add --shortlist to din_init, and "
        "train again.");
  for (const ItemCondition& condition : options.conditions) index_->store().sheet().column(condition.column);
  for (const ItemCap& cap : options.caps) index_->store().sheet().column(cap.column);
  blend_of(model_.config.schema.tasks, options.blend);
  return doubt_about_sampling(model_.config);
}

Index Recommender::candidates_for_ranker(const RecommendOptions& options) const {
  const ModelSpec& spec = model_.config.model;
  return spec.has_two_stages() && !options.finds_similar ? options.candidates.value_or(spec.shortlist->candidates) : 0;
}

std::vector<std::uint32_t> Recommender::exclusions_of(const Request& request, const UnknownIds& unknown_ids,
                                                      const RecommendOptions& options) const {
  std::vector<std::uint32_t> seen;
  std::vector<std::uint32_t> own = request.excluded;
  if (options.finds_similar) own.push_back(request.target());
  for (Index at = 0; options.excludes_seen && at < request.own_events().rows; ++at)
    own.push_back(request.own_events().row(at)[EventTable::kItemWord]);
  std::ranges::sort(own);
  if (!options.excludes_seen) return own;
  index_->log(kMainLog).append_seen_items(request.user(), request.time(), request.items ? &*request.items : nullptr,
                                          seen);
  const Index of_main_log = std::ssize(seen);
  index_->log(kEarlierLog)
      .append_seen_items(request.user(), request.time(), request.items ? &*request.items : nullptr, seen);
  seen.insert(seen.end(), own.begin(), own.end());
  const EventStore& store = index_->store();
  const ForgottenUsers::Past* forgotten = store.forgotten().find(unknown_ids.id_of(store.users(), request.user()));
  std::set<std::string_view> unknown;  // to the store, though they may be among the user's own candidates
  store.filtered().for_events_of(
      unknown_ids.id_of(store.users(), request.user()), [&](std::string_view item, Time time) {
        // The log's end is that of the events which pass the filter, and others can follow it.
        const bool is_past = request.time() == index_->end() || is_known_at(time, store.spec().gap, request.time());
        if (!is_past || time >= store.spec().period.as_of.value_or(kEndOfTime)) return;
        if (forgotten != nullptr && forgotten->holds(time, false)) return;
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

bool Recommender::has_history(const Request& request, const UnknownIds& unknown_ids) const {
  for (std::size_t history = index_->spec().shortlist_history.value_or(0); history < index_->spec().histories.size();
       ++history) {
    const HistorySpec& spec = model_.config.schema.histories[history];
    const auto of_item = std::span(ids_.fields(history)).first(spec.targets.size());
    for (const std::uint32_t* line : index_->history(history, request, spec.max_length)) {
      const auto is_known = [&](const ResidentIds::Column& field) { return is_known_value(field, line, unknown_ids); };
      if (of_item.empty() || std::ranges::any_of(of_item, is_known)) return true;
    }
  }
  return false;
}

void Recommender::take_own_candidates(ListMaker& list, const Call& call) const {
  const std::vector<std::uint32_t>& items = *list.request.items;
  const EventStore& store = index_->store();
  ItemMask passes(items.size(), 1);
  for (const ItemCondition& condition : call.options.conditions)
    apply_condition(store.sheet(), condition, items, passes);
  for (std::uint32_t place = 0; place < items.size(); ++place) {
    const std::uint32_t item = items[place];
    if (passes[place] == 0 || store.sheet().is_withdrawn(item) ||
        items_.is_blocked(call.unknown_ids.id_of(store.items(), item)) || list.is_excluded(item))
      continue;
    list.candidates.push_back(item);
    list.places.push_back(place);
  }
}

void Recommender::take_whole_catalogue(ListMaker& list, const Call& call) const {
  for (Index place = 0; place < items_.size(); ++place) {
    const std::uint32_t item = items_.codes()[place];
    if ((call.allowed.empty() || call.allowed[place] != 0) && items_.exists_at(place, list.request.time()) &&
        !list.is_excluded(item))
      list.candidates.push_back(item);
  }
}

void Recommender::offer_popular(ListMaker& list, Index count, const ItemMask& allowed, Call& call) const {
  if (!call.popular) call.popular.emplace(*index_, items_, call.options.baseline_clicks);
  std::vector<ListMaker::Offer> offers;
  for (const std::uint32_t item : call.popular->best(list.request.time(), count, list.excluded, allowed))
    offers.push_back({item, call.popular->share_of(item)});
  if (list.offered.empty())
    list.result.rank_of_target = list.result.rank_before_ranker =
        call.popular->rank_of(list.request.target(), list.excluded);
  list.receive(offers, count);
}

BatchRows Recommender::rows_for(bool needs_user_vectors, Workspace& workspace) const {
  BatchRows rows = workspace.rows_.batch();
  if (needs_user_vectors && workspace.encoder_)
    rows.known_states = workspace.states_ =
        encoded_.states_of(workspace.rows_, *workspace.encoder_, workspace.shortlister_->width());
  return rows;
}

std::vector<float> Recommender::predict(std::span<const Request> requests, const UnknownIds& unknown_ids,
                                        Workspace& workspace) const {
  constexpr Index kRequestsAtATime = 4096;
  std::vector<float> predictions;
  for (Index first = 0; first < std::ssize(requests); first += kRequestsAtATime) {
    Interruption::check();
    workspace.rows_.clear();
    for (const Request& request : requests.subspan(first, std::min(kRequestsAtATime, std::ssize(requests) - first)))
      workspace.rows_.add(request, std::array{request.target()}, unknown_ids);
    std::ranges::copy(workspace.scorer_.predict(rows_to_rank(workspace)), std::back_inserter(predictions));
  }
  return predictions;
}

std::vector<float> Recommender::user_vectors(std::span<const Request> requests, const UnknownIds& unknown_ids,
                                             Workspace& workspace) const {
  workspace.rows_.clear();
  for (const Request& request : requests) workspace.rows_.add(request, kNoItem, unknown_ids);
  return workspace.shortlister_->user_vectors(rows_for(true, workspace));
}

std::vector<float> Recommender::item_vectors_at(Time time, std::span<const std::uint32_t> items,
                                                Workspace& workspace) const {
  workspace.rows_.clear();
  workspace.rows_.add(index_->request_for(0, time), items, {});
  return workspace.shortlister_->item_vectors(workspace.rows_.batch());
}

void Recommender::search(std::span<ListMaker*> lists, Index count, const ItemMask& allowed, const Call& call) const {
  if (lists.empty()) return;
  Workspace& workspace = call.workspace;
  std::ranges::stable_sort(lists, {}, [](const ListMaker* one) { return one->request.time(); });
  std::vector<Request> requests;
  std::vector<std::uint32_t> targets;
  for (const ListMaker* one : lists) {
    requests.push_back({.line = one->request.line, .history = one->request.history});
    targets.push_back(one->request.target());
  }
  const std::vector<float> queries = call.options.finds_similar ? item_vectors(targets, workspace)
                                                                : user_vectors(requests, call.unknown_ids, workspace);
  const std::size_t width = workspace.shortlister_->width();

  // Neighbours in time share a search, until an item changes between them.
  std::optional<ItemVectors> of_past;
  std::vector<std::uint32_t> changed = index_->items_changed_between(index_->end(), requests[0].time());
  for (std::size_t first = 0, end = 0; first < lists.size(); first = end) {
    if (!changed.empty()) {
      if (!of_past) of_past = vectors_->copy(workspace.backend_);
      embed(requests[first].time(), std::exchange(changed, {}), *of_past, workspace);
    }
    for (++end; end < lists.size(); ++end) {
      changed = index_->items_changed_between(requests[end - 1].time(), requests[end].time());
      if (!changed.empty()) break;
    }
    search_in(of_past ? *of_past : *vectors_, lists.subspan(first, end - first),
              std::span(queries).subspan(first * width, (end - first) * width), count, allowed, call);
  }
}

void Recommender::search_in(const ItemVectors& vectors, std::span<ListMaker*> lists, std::span<const float> queries,
                            Index count, const ItemMask& allowed, const Call& call) const {
  PlaceLists excluded;
  std::vector<std::int32_t> targets;
  for (const ListMaker* one : lists) {
    for (const std::uint32_t item : one->excluded) {
      if (items_.place_of(item) >= 0) excluded.places.push_back(items_.place_of(item));
    }
    items_.append_future_places(one->request.time(), excluded.places);
    excluded.end_list();
    targets.push_back(call.options.finds_similar || !one->offered.empty() ? -1
                                                                          : items_.place_of(one->request.target()));
    if (std::ssize(excluded.places) > kExclusionsAtATime) break;
  }
  const std::size_t searched = targets.size();
  Shortlister& shortlister = *call.workspace.shortlister_;
  const std::size_t width = shortlister.width();
  if (std::ranges::max(targets) < 0) targets.clear();
  const Shortlister::Lists found =
      shortlister.search(queries.first(searched * width), vectors, excluded, count, targets, allowed);
  excluded = {};
  const auto scale = static_cast<float>(1 / model_.config.model.shortlist->temperature);
  for (std::size_t at = 0; at < searched; ++at) {
    Recommendation& result = lists[at]->result;
    if (!targets.empty()) result.rank_of_target = result.rank_before_ranker = found.ranks[at];
    std::vector<ListMaker::Offer> offers;
    for (const auto& [cosine, place] : found.best[at])
      offers.push_back(
          {items_.codes()[place], call.options.finds_similar ? cosine : click_probability((cosine - 1) * scale)});
    lists[at]->receive(offers, count);
  }
  if (searched < lists.size())
    search_in(vectors, lists.subspan(searched), queries.subspan(searched * width), count, allowed, call);
}

void Recommender::start_round(ListMaker& list, Call& call) const {
  if (list.source == ListMaker::kListed) return;
  const Index round = call.round_of(list);
  while (!list.fill_round(round > 0 ? round : list.missing)) {
    // The caps have used the offers up. The next ones have none that they would refuse, and are twice as many.
    ItemMask allowed = call.allowed.empty() ? ItemMask(items_.size(), 1) : call.allowed;
    list.caps.mask_full(items_.codes(), allowed);
    for (const std::uint32_t item : list.offered) allowed[items_.place_of(item)] = 0;
    const Index count = 2 * std::ssize(list.offered);
    std::array alone{&list};
    if (list.source == ListMaker::kShortlist) search(alone, count, allowed, call);
    if (list.source == ListMaker::kPopular) offer_popular(list, count, allowed, call);
  }
}

void Recommender::rank(std::span<ListMaker*> lists, const Call& call) const {
  RequestRows& rows = call.workspace.rows_;
  CandidateRanker ranker(model_, call.workspace.scorer_, call.options.blend, "the requests");
  const auto score_rows = [&] {
    ranker.score(rows_to_rank(call.workspace));
    rows.clear();
  };
  rows.clear();
  for (const ListMaker* one : lists) {
    for (Index first = 0; first < std::ssize(one->candidates); first += kPairsAtATime) {
      rows.add(one->request, batch_of(one->candidates, first, kPairsAtATime), call.unknown_ids);
      if (rows.size() >= kPairsAtATime) score_rows();
    }
  }
  score_rows();
  for (Index row = 0; row < std::ssize(lists); ++row) {
    ListMaker& list = *lists[row];
    const Index count = std::ssize(list.candidates);
    const Index target = std::ranges::find(list.candidates, list.request.target()) - list.candidates.begin();
    // A target that the shortlist has not put among the candidates keeps its rank there.
    const bool has_target =
        target < count && (list.source == ListMaker::kListed || list.result.rank_before_ranker <= count);
    const Recommendation best =
        ranker.take_best(count, call.options.caps.empty() ? list.missing : count, row, has_target ? target : -1);
    if (has_target) list.result.rank_of_target = best.rank_of_target;
    list.add_round(best);
  }
}

void Recommender::finish(std::span<ListMaker> lists, Call& call) const {
  do {
    std::vector<ListMaker*> to_rank;
    for (ListMaker& list : lists) {
      if (list.is_done()) continue;
      start_round(list, call);
      if (list.source == ListMaker::kListed || call.round_of(list) > 0) {
        if (!list.candidates.empty()) to_rank.push_back(&list);
        continue;
      }
      Recommendation round{.places = std::vector<std::uint32_t>(list.scores.size()), .scores = list.scores};
      std::iota(round.places.begin(), round.places.end(), 0U);
      list.add_round(round);
    }
    rank(to_rank, call);
  } while (!std::ranges::all_of(lists, &ListMaker::is_done));
}

std::vector<Recommendation> Recommender::recommend(std::span<const Request> requests, const UnknownIds& unknown_ids,
                                                   const RecommendOptions& options, Workspace& workspace) const {
  constexpr Index kUsersAtATime = 1024;
  const bool has_labels = index_->spec().negatives == 0;
  const bool needs_history = (vectors_ || !has_labels) && !index_->spec().histories.empty() && !options.finds_similar;
  const Index round = candidates_for_ranker(options) > 0 ? std::max(candidates_for_ranker(options), options.top) : 0;
  Call call{unknown_ids, options, workspace, {}, round, has_labels ? round : 0};
  if (!std::ranges::all_of(requests, [](const Request& request) { return request.items.has_value(); }))
    call.allowed = items_.allowed_by(options.conditions);
  const CapCounts no_items(index_->store().sheet(), options.caps);
  std::vector<Recommendation> results(requests.size());
  for (Index next = 0; next < std::ssize(requests);) {
    Interruption::check();
    std::vector<ListMaker> batch;
    batch.reserve(std::min(kUsersAtATime, std::ssize(requests)));
    std::vector<ListMaker*> to_search;
    Index pairs = 0;
    Index exclusions = 0;
    for (; next < std::ssize(requests) && std::ssize(batch) < kUsersAtATime && pairs < kPairsAtATime &&
           exclusions < kExclusionsAtATime;
         ++next) {
      const Request& request = requests[next];
      ListMaker& list =
          batch.emplace_back(ListMaker{request, results[next], no_items, options.offset, options.offset + options.top,
                                       exclusions_of(request, unknown_ids, options)});
      if (request.items) {
        take_own_candidates(list, call);
      } else if (!options.baseline_clicks.empty() || (needs_history && !has_history(request, unknown_ids))) {
        list.source = ListMaker::kPopular;
        offer_popular(list, call.first_offer(call.popular_round), call.allowed, call);
      } else if (vectors_) {
        list.source = ListMaker::kShortlist;
        to_search.push_back(&list);
      } else {
        take_whole_catalogue(list, call);
      }
      pairs += std::ssize(list.candidates) + (list.source == ListMaker::kPopular ? call.popular_round : 0);
      exclusions += std::ssize(list.excluded);
    }
    search(to_search, call.first_offer(round), call.allowed, call);
    finish(batch, call);
  }
  for (std::size_t at = 0; at < requests.size() && options.reasons > 0; ++at)
    explain(requests[at], unknown_ids, options, workspace, results[at]);
  return results;
}

}  // namespace din
