#include "score/recommend_file.h"

#include <fmt/ranges.h>

#include "core/log.h"
#include "data/formats/encoders.h"

namespace din {
namespace {

/// Its rows are the users or, for --vectors items, the items.
class RecommendationWriter {
 public:
  RecommendationWriter(const ScoreOptions& options, const LoadedModel& model, ThreadPool& pool)
      : vectors_(options.vectors),
        choice_{options.top, options.excludes_seen, parse_blend(options.blend), options.shortlist} {
    choice_.caps = parse_caps(options.caps);
    choice_.offset = options.offset;
    choice_.reasons = options.explain_top > 0 ? options.explain_top
                      : options.explain       ? RecommendOptions::kUsualReasons
                                              : 0;
    choice_.finds_similar = !options.similar.empty();
    if (!vectors_.empty()) require_shortlist(model.config);
    if (!options.skips_verifying) model.verify();
    LogSpec spec = log_spec_for(options.log, options.read, options.input_flags, model.config);
    spec.items.keeps_sheet = !choice_.caps.empty();
    ItemRules rules = read_item_rules(options.item_rules, spec);
    rules.sees_filtered = options.excludes_seen;
    recommender_.emplace(model.view(), spec, rules, pool);
    workspace_.emplace(*recommender_, model.weights.backends(), pool);
    add_items_of_model(model);
    if (vectors_ == "items") {
      catalogue_ = recommender_->catalogue();
      return;
    }
    read_requests(options, spec);
    if (const std::string doubt = vectors_.empty() ? recommender_->check(choice_) : ""; !doubt.empty())
      log_warning("{}", doubt);
    const auto is_unknown = [](const Request& request) {
      return UnknownIds::is_one(request.user()) && request.history.empty();
    };
    if (const Index unknown_ids = std::ranges::count_if(requests_.all, is_unknown); 2 * unknown_ids > rows())
      log_warning("{} of these {} users have no event in {}.\n  Check that both files write the ids alike.",
                  unknown_ids, rows(), options.log.events);
  }

  Index rows() const { return vectors_ == "items" ? std::ssize(catalogue_) : std::ssize(requests_.all); }
  Index rows_at_a_time() const {
    return std::clamp<Index>((Index{1} << 20) / std::max<Index>(choice_.top, 1), 1, 1024);
  }

  ResultColumns columns() const {
    if (!vectors_.empty())
      return {{vectors_ == "items" ? "item" : "user", ResultColumn::kText}, {"vector", ResultColumn::kFloat, 1}};
    ResultColumns columns{{choice_.finds_similar ? "item" : "user", ResultColumn::kText},
                          {"rank", ResultColumn::kInteger},
                          {choice_.finds_similar ? "similar" : "item", ResultColumn::kText}};
    for (const std::string& name : Scoring(recommender_->model().config.schema.tasks).column_names())
      if (name == "score" || recommender_->ranks_candidates(choice_)) columns.push_back({name, ResultColumn::kFloat});
    if (choice_.reasons > 0) columns.push_back({"because", ResultColumn::kText, 1});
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
        PackedCell{choice_.finds_similar ? item_id(request->target()) : user_id(*request)}.append_to(cells);
        append_number(choice_.offset + at + 1, cells);
        PackedCell{item_id(own.items[at])}.append_to(cells);
        append_number(own.scores[at], cells);
        for (const float score : own.task_scores_at(at)) append_number(score, cells);
        if (choice_.reasons == 0) continue;
        Names past;
        for (const std::uint32_t item : own.because[at]) past.push_back(lenient_json_string(item_id(item)));
        PackedCell{fmt::format("[{}]", fmt::join(past, ",")), true}.append_to(cells);
      }
      ++request;
    }
    return cells;
  }

 private:
  /// Without a file of items, the catalogue is what the log has shown. A log of only a few visitors' own events shows
  /// little but those, so it gets the items that the model was trained on.
  void add_items_of_model(const LoadedModel& model) {
    LogIndex& index = *recommender_->shared_index();
    const LogSpec& spec = index.spec();
    const auto source = std::ranges::find(spec.row_features, ValueSource::kItemId, &ValueSource::from);
    if (!spec.items.path.empty() || source == spec.row_features.end()) return;
    const Vocabulary& trained =
        model.tables[model.config.schema.row_features()[source - spec.row_features.begin()].table].vocabulary;
    if (index.log(kMainLog).size() >= trained.size() || 2 * index.store().items().size() >= trained.size()) return;
    log_info("the log has only {} items, so the catalogue gets the {} that the model knows",
             index.store().items().size(), trained.size());
    AttributePosts posts;
    for (Index row = 1; row <= trained.size(); ++row) {
      if (!trained.id(row).empty() && !index.store().sheet().is_withdrawn(index.store().items().find(trained.id(row))))
        posts.all.push_back({.id = std::string(trained.id(row))});
    }
    recommender_->follow(index.apply(posts), *workspace_);
  }

  void read_requests(const ScoreOptions& options, const LogSpec& spec) {
    const LogIndex& index = recommender_->index();
    const bool names_users = !options.for_users.path.empty() || !options.candidates.empty();
    if (choice_.finds_similar) {
      requests_ = requests_for_similar(index, requests_opener(spec, {options.similar}, "--similar"));
    } else if (names_users || options.histories.empty()) {
      requests_ =
          requests_for_users(index, requests_opener(spec, options.for_users, "--for"),
                             requests_opener(spec, {options.candidates, options.candidates_flags}, "--candidates"));
    }
    if (!options.histories.empty())
      add_histories(index, requests_opener(spec, {options.histories}, "--history"), !names_users, requests_);
    if (!options.excluded.empty())
      add_exclusions(index, requests_opener(spec, {options.excluded}, "--exclude"), requests_);
    for (const std::string& file :
         {options.similar, options.for_users.path, options.candidates, options.histories, options.log.events}) {
      if (requests_.all.empty() && !file.empty()) refuse_file_without_rows(file);
    }
  }

  std::string_view user_id(const Request& request) const {
    return requests_.unknown_ids.id_of(recommender_->index().store().users(), request.user());
  }
  std::string_view item_id(std::uint32_t item) const {
    return requests_.unknown_ids.id_of(recommender_->index().store().items(), item);
  }

  std::string vector_cells(Index first, Index end) {
    const bool of_items = vectors_ == "items";
    const std::vector<float> values =
        of_items ? recommender_->item_vectors(batch_of(catalogue_, first, end - first), *workspace_)
                 : recommender_->user_vectors(std::span(requests_.all).subspan(first, end - first),
                                              requests_.unknown_ids, *workspace_);
    const Index width = std::ssize(values) / (end - first);
    std::string cells;
    for (Index row = first; row < end; ++row) {
      PackedCell{of_items ? item_id(catalogue_[row]) : user_id(requests_.all[row])}.append_to(cells);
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
  std::vector<std::uint32_t> catalogue_;  // for --vectors items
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
