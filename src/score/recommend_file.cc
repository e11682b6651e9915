#include "score/recommend_file.h"

#include <fmt/ranges.h>

#include "core/log.h"

namespace din {
namespace {

/// Its rows are the users or, for --vectors items, the items.
class RecommendationWriter {
 public:
  RecommendationWriter(const ScoreOptions& options, const LoadedModel& model, ThreadPool& pool)
      : vectors_(options.vectors),
        choice_{options.top, options.excludes_seen, parse_blend(options.blend), options.shortlist} {
    if (!vectors_.empty()) require_shortlist(model.config);
    if (!options.skips_verifying) model.verify();
    const LogSpec spec = log_spec_for(options.log, options.read, options.input_flags, model.config);
    ItemRules rules = read_item_rules(options.item_rules, spec);
    rules.sees_filtered = options.excludes_seen;
    recommender_.emplace(model.view(), spec, rules, pool);
    workspace_.emplace(*recommender_, model.weights.backends(), pool);
    if (vectors_ == "items") return;
    requests_ =
        requests_for_users(recommender_->index(), requests_opener(spec, options.for_users, "--for"),
                           requests_opener(spec, {options.candidates, options.candidates_flags}, "--candidates"));
    if (requests_.all.empty())
      refuse_file_without_rows(options.for_users.path.empty() ? options.candidates : options.for_users.path);
    if (const std::string doubt = vectors_.empty() ? recommender_->check(choice_) : ""; !doubt.empty())
      log_warning("{}", doubt);
    const auto is_unknown = [](const Request& request) { return UnknownIds::is_one(request.user()); };
    if (const Index unknown_ids = std::ranges::count_if(requests_.all, is_unknown); 2 * unknown_ids > rows())
      log_warning("{} of these {} users have no event in {}.\n  Check that both files write the ids alike.",
                  unknown_ids, rows(), options.log.events);
  }

  Index rows() const { return vectors_ == "items" ? std::ssize(recommender_->catalogue()) : std::ssize(requests_.all); }
  Index rows_at_a_time() const {
    return std::clamp<Index>((Index{1} << 20) / std::max<Index>(choice_.top, 1), 1, 1024);
  }

  ResultColumns columns() const {
    if (!vectors_.empty())
      return {{vectors_ == "items" ? "item" : "user", ResultColumn::kText}, {"vector", ResultColumn::kFloat, 1}};
    ResultColumns columns{
        {"user", ResultColumn::kText}, {"rank", ResultColumn::kInteger}, {"item", ResultColumn::kText}};
    for (const std::string& name : Scoring(recommender_->model().config.schema.tasks).column_names())
      if (name == "score" || recommender_->ranks_candidates(choice_)) columns.push_back({name, ResultColumn::kFloat});
    return columns;
  }

  std::string cells_of(Index first, Index end) {
    if (first == end) return "";
    if (!vectors_.empty()) return vector_cells(first, end);
    const std::span<const Request> requests = std::span(requests_.all).subspan(first, end - first);
    std::string cells;
    auto request = requests.begin();
    for (const Recommendation& own : recommender_->recommend(requests, requests_.unknown_ids, choice_, *workspace_)) {
      for (std::size_t at = 0; at < own.items.size(); ++at) {
        PackedCell{user_id(*request)}.append_to(cells);
        append_number(at + 1, cells);
        PackedCell{item_id(own.items[at])}.append_to(cells);
        append_number(own.scores[at], cells);
        for (const float score : own.task_scores_at(at)) append_number(score, cells);
      }
      ++request;
    }
    return cells;
  }

 private:
  std::string_view user_id(const Request& request) const {
    return requests_.unknown_ids.id_of(recommender_->index().store().users(), request.user());
  }
  std::string_view item_id(std::uint32_t item) const {
    return requests_.unknown_ids.id_of(recommender_->index().store().items(), item);
  }

  std::string vector_cells(Index first, Index end) {
    const bool of_items = vectors_ == "items";
    const std::vector<float> values =
        of_items ? recommender_->item_vectors(batch_of(recommender_->catalogue(), first, end - first), *workspace_)
                 : recommender_->user_vectors(std::span(requests_.all).subspan(first, end - first),
                                              requests_.unknown_ids, *workspace_);
    const Index width = std::ssize(values) / (end - first);
    std::string cells;
    for (Index row = first; row < end; ++row) {
      PackedCell{of_items ? item_id(recommender_->catalogue()[row]) : user_id(requests_.all[row])}.append_to(cells);
      PackedCell{fmt::format("[{}]", fmt::join(std::span(values).subspan((row - first) * width, width), ",")), true}
          .append_to(cells);
    }
    return cells;
  }

  std::string vectors_;
  RecommendOptions choice_;
  std::optional<Recommender> recommender_;
  std::optional<Recommender::Workspace> workspace_;
  Requests requests_;
};

}  // namespace

void recommend_to_file(const ScoreOptions& options, const LoadedModel& model, ThreadPool& pool, Team& team) {
  std::optional<RecommendationWriter> writer;
  team.together([&] { writer.emplace(options, model, pool); });
  ResultFile file(options.results, writer->columns(), team);
  file.write_shared(writer->rows(), writer->rows_at_a_time(),
                    [&](Index first, Index end) { return writer->cells_of(first, end); });
  file.commit(options.vectors.empty() ? "chose the top items for" : "wrote the vectors of");
}

}  // namespace din
