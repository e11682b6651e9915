#pragma once

#include "score/model_view.h"
#include "score/scorer.h"

namespace din {

/// One request's items, best first. Ties keep the order of its candidates.
struct Recommendation {
  std::vector<std::uint32_t> items;   // as codes of a log's store, or of unknown ids
  std::vector<std::uint32_t> places;  // among the caller's own candidates, if there are any
  std::vector<float> scores;
  std::vector<float> task_scores;                   // [items, named tasks]
  std::vector<std::vector<std::uint32_t>> because;  // If it is asked for: by item, the past items that weighed most.
  std::int32_t rank_of_target = 0;                  // as in Ranks
  std::int32_t rank_before_ranker = 0;

  std::span<const float> task_scores_at(std::size_t rank) const {
    const std::size_t tasks = task_scores.size() / scores.size();
    return std::span(task_scores).subspan(rank * tasks, tasks);
  }
};

/// The last two stages of every ranking: it scores pairs of a user and a candidate, and cuts each user's at the top.
class CandidateRanker {
 public:
  /// The model and the scorer must outlive this. Messages name the `input`.
  CandidateRanker(ModelView model, Scorer& scorer, const BlendOverrides& blend, std::string input);

  /// Scores some more pairs. One user's follow each other, perhaps over several calls.
  void score(const BatchRows& pairs);

  /// Takes the next `count` pairs, and returns the places of the best among them, with the rank of the one at `target`.
  /// Throws RunError, naming the user's `row`, if a score is not a number.
  Recommendation take_best(Index count, Index top, Index row, Index target = -1);

 private:
  ModelView model_;
  Scorer& scorer_;
  Scoring scoring_;
  BlendWeights blend_;
  std::string input_;
  std::vector<float> predictions_;  // [pairs, tasks]
  Index taken_ = 0;
};

}  // namespace din
