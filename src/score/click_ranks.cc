#include "score/click_ranks.h"

#include "core/log.h"
#include "score/recommender.h"
#include "score/sampling_correction.h"

namespace din {
namespace {

/// They come in the order of their file, which is the same for any model.
Requests clicks_since(const LogIndex& index, Time since) {
  const EventTable& log = index.store().log(kMainLog);
  std::vector<Index> events;
  for (Index event = log.size() - 1; event >= 0 && log.time(event) >= since; --event) {
    if (index.is_click(log.line(event))) events.push_back(event);
  }
  std::ranges::sort(events, {}, [&](Index event) { return index.store().file_order(event); });
  Requests clicks;
  for (const Index event : events) clicks.all.push_back(index.request_of_click(log.line(event)));
  return clicks;
}

}  // namespace

ClickRanks rank_clicks(const CompareOptions& options, const LoadedModel& model, bool excludes_seen, ThreadPool& pool) {
  const LogSpec spec = log_spec_for(options.log, options.read, options.input_flags, model.config);
  // As in training's figures, a view that the filter has dropped does not keep the purchase after it from being a hit.
  const Recommender recommender(model.view(), spec, {.sees_filtered = false}, pool);
  const LogIndex& index = recommender.index();
  const std::optional<Time> since = time_of_flag("--since", options.log.since, spec.time_format);
  const Requests clicks =
      since ? clicks_since(index, *since)
            : index.read_requests(requests_opener(spec, options.log.pairs, "--pairs"), true, index.end());
  if (clicks.all.empty())
    throw InputError(fmt::format("{}: there is no click to rank the catalogue for.\n  Check --since or --pairs.",
                                 options.rows_file()));
  if (const std::string doubt = doubt_about_sampling(model.config); !doubt.empty()) log_warning("{}", doubt);

  Recommender::Workspace workspace(recommender, model.weights.backends(), pool);
  ClickRanks ranked;
  for (const Recommendation& own :
       recommender.recommend(clicks.all, clicks.unknown_ids,
                             {.top = std::max<Index>(options.top, 1), .excludes_seen = excludes_seen}, workspace))
    ranked.ranks.push_back(own.rank_of_target);
  for (const Request& click : clicks.all)
    ranked.users.push_back(stable_hash(clicks.unknown_ids.id_of(index.store().users(), click.user())));
  return ranked;
}

}  // namespace din
