#pragma once

#include <optional>
#include <string>
#include <vector>

#include "score/encoded_histories.h"
#include "score/list_maker.h"
#include "score/popular_items.h"
#include "score/request_rows.h"
#include "score/shortlister.h"

namespace din {

struct RecommendOptions {
  Index top = 10;
  bool excludes_seen = false;
  BlendOverrides blend;
  /// So many candidates go from a shortlist to its ranker, in place of the model's own number. With 0 it ranks alone.
  std::optional<Index> candidates;
  /// If it is given, everybody gets the items with the most of these clicks, which are by code: the baseline.
  std::span<const Index> baseline_clicks;

  std::vector<ItemCondition> conditions;
  std::vector<ItemCap> caps;
  Index offset = 0;            // So many of the best are skipped.
  Index reasons = 0;           // Each item is explained by up to so many of the user's past.
  bool finds_similar = false;  // The lists have the items nearest to each request's target, with cosines as scores.

  static constexpr Index kUsualReasons = 3;
};

/// Chooses items for users, from a model and its log. Each request goes through four stages:
///
///   candidates   the user's own, the shortlist's, the whole catalogue, or for a new user the most clicked
///   filters      exclusions_of() and a mask name the items to leave out, and each source passes over them
///   scores       the ranker's, for the candidates that are left
///   cut          the best `top` after the offset. If the caps leave too few, another round of candidates follows
///
/// Any number of threads may read it, each with a Workspace of its own.
class Recommender {
 public:
  class Workspace {
   public:
    /// `backends` share the memory of the model's.
    Workspace(const Recommender& recommender, Backends backends, ThreadPool& pool);

   private:
    friend class Recommender;

    Backend& backend_;
    RequestRows rows_;
    Scorer scorer_;
    std::optional<Shortlister> shortlister_;
    std::optional<Scorer> encoder_;  // of a sequence
    std::vector<float> states_;      // which it has given rows_
  };

  /// Reads the log, and embeds the catalogue if the model has a shortlist. The model must outlive this.
  Recommender(const ModelView& model, LogSpec spec, const ItemRules& rules, ThreadPool& pool);
  /// Takes a log that has been read. A shortlist needs embed_catalogue() before its first request.
  Recommender(ModelView model, std::shared_ptr<LogIndex> index, const ItemRules& rules);
  Recommender(const Recommender&) = delete;
  Recommender& operator=(const Recommender&) = delete;

  const ModelView& model() const { return model_; }
  const LogIndex& index() const { return *index_; }
  const std::shared_ptr<LogIndex>& shared_index() const { return index_; }

  /// Returns the codes of the items that may be recommended.
  std::vector<std::uint32_t> catalogue() const { return items_.offered_codes(); }
  /// Returns how many items it has places for, whether or not they are withdrawn.
  Index catalogue_size() const { return items_.size(); }

  /// Throws InputError for options that do not suit the model. Returns any warning about that model.
  std::string check(const RecommendOptions& options) const;

  /// Returns whether the lists from the catalogue have the tasks' scores, which the shortlist alone cannot give.
  bool ranks_candidates(const RecommendOptions& options) const {
    return !model_.config.model.shortlist || candidates_for_ranker(options) > 0;
  }

  /// A shortlist can find nothing for a user without a history, so the most clicked items stand in. Tasks rank those,
  /// and any other model gives their shares of the clicks as scores.
  std::vector<Recommendation> recommend(std::span<const Request> requests, const UnknownIds& unknown_ids,
                                        const RecommendOptions& options, Workspace& workspace) const;

  /// Returns the predictions, [requests, tasks], for each request's target.
  std::vector<float> predict(std::span<const Request> requests, const UnknownIds& unknown_ids,
                             Workspace& workspace) const;

  /// These two return a shortlist's vectors, [requests or items, width].
  std::vector<float> user_vectors(std::span<const Request> requests, const UnknownIds& unknown_ids,
                                  Workspace& workspace) const;
  std::vector<float> item_vectors(std::span<const std::uint32_t> items, Workspace& workspace) const {
    return item_vectors_at(index_->end(), items, workspace);
  }

  /// Returns how many histories have gone through the model's sequence encoder.
  Index encoded_histories() const { return encoded_.encoded(); }

  /// Nobody may read the recommender during these two. The first must follow any change of the weights.
  void embed_catalogue(Workspace& workspace);
  /// Catches up with its index. Without a file of items, a new event's item joins the catalogue.
  void follow(const LogIndex::Changes& changes, Workspace& workspace);

 private:
  /// What all requests of one call share.
  struct Call;

  std::vector<float> item_vectors_at(Time time, std::span<const std::uint32_t> items, Workspace& workspace) const;
  /// Gives those of `items` that are in the catalogue the vectors that they have at that time.
  void embed(Time time, std::vector<std::uint32_t> items, ItemVectors& vectors, Workspace& workspace) const;

  /// Returns the workspace's rows. If the shortlist's vectors are to be computed, they come with any encoder's states.
  BatchRows rows_for(bool needs_user_vectors, Workspace& workspace) const;
  /// Returns the workspace's rows for the ranker.
  BatchRows rows_to_rank(Workspace& workspace) const {
    const std::optional<ShortlistSpec>& shortlist = model_.config.model.shortlist;
    return rows_for(shortlist && !shortlist->is_beside_tasks, workspace);
  }

  Index candidates_for_ranker(const RecommendOptions& options) const;
  /// Returns the sorted codes of the items that a request must not get.
  std::vector<std::uint32_t> exclusions_of(const Request& request, const UnknownIds& unknown_ids,
                                           const RecommendOptions& options) const;
  /// Returns whether the model knows anything of an item in the user's histories: its id, or some attribute.
  bool has_history(const Request& request, const UnknownIds& unknown_ids) const;
  void take_own_candidates(ListMaker& list, const Call& call) const;
  void take_whole_catalogue(ListMaker& list, const Call& call) const;
  void offer_popular(ListMaker& list, Index count, const ItemMask& allowed, Call& call) const;
  /// Offers each list so many more items, searching among them as they were at its time.
  void search(std::span<ListMaker*> lists, Index count, const ItemMask& allowed, const Call& call) const;
  void search_in(const ItemVectors& vectors, std::span<ListMaker*> lists, std::span<const float> queries, Index count,
                 const ItemMask& allowed, const Call& call) const;
  /// Gives a list the candidates of its next round.
  void start_round(ListMaker& list, Call& call) const;
  /// Scores the lists' candidates, and adds the best.
  void rank(std::span<ListMaker*> lists, const Call& call) const;
  void finish(std::span<ListMaker> lists, Call& call) const;

  /// These three are in because.cc. The first returns the distinct items of the user's histories, the newest first.
  std::vector<std::uint32_t> past_items(const Request& request) const;
  /// Returns [requests, items], by the stage that orders such a request's list.
  std::vector<float> scores_for_each(std::span<const Request> requests, std::span<const std::uint32_t> items,
                                     const UnknownIds& unknown_ids, const RecommendOptions& options,
                                     Workspace& workspace) const;
  void explain(const Request& request, const UnknownIds& unknown_ids, const RecommendOptions& options,
               Workspace& workspace, Recommendation& list) const;

  ModelView model_;
  std::shared_ptr<LogIndex> index_;
  ResidentIds ids_;
  RecommendableItems items_;
  std::optional<ItemVectors> vectors_;  // as of the log's end
  mutable EncodedHistories encoded_;
};

}  // namespace din
