#pragma once

#include "api/model_version.h"
#include "api/scores.h"
#include "score/recommend_input.h"

namespace din {

/// A model with its log and its catalogue in memory, for any number of calling threads.
class LogService {
 public:
  /// Reads the log, unless it is to share that of a `twin` whose model reads it alike. Throws InputError.
  LogService(std::shared_ptr<ModelVersion> version, LogSpec spec, const ItemRuleFlags& rules,
             const LogService* twin = nullptr);
  ~LogService();
  LogService(const LogService&) = delete;
  LogService& operator=(const LogService&) = delete;

  const LoadedModel& model() const { return *version_->model; }
  /// Returns a text that changes with the model's weights.
  const std::string& model_id() const { return model_id_; }
  const Recommender& recommender() const { return *recommender_; }
  const LogIndex& index() const { return recommender_->index(); }

  /// The options must have passed Recommender::check().
  std::vector<Recommendation> recommend(const Requests& requests, const RecommendOptions& options);

  /// Scores each request's target, as din_score --pairs would.
  Scores score(const Requests& requests, const BlendOverrides& blend);

  /// Catches up with a change of its index. No other call may run beside it.
  void follow(const LogIndex::Changes& changes);

  /// Returns a shortlist's vectors of the catalogue's items. Throws InputError if the model has none.
  std::vector<float> item_vectors();

  /// These two take an id in any of its spellings, and note one that the log lacks in `requests`.
  std::uint32_t code_of_user(std::string_view user, Requests& requests) const {
    return code_of(index().store().users(), user, requests.unknown_ids);
  }
  std::uint32_t code_of_item(std::string_view item, Requests& requests) const {
    return code_of(index().store().items(), item, requests.unknown_ids);
  }

  /// Returns the one request of a user, as of the log's end.
  Requests request_of(std::string_view user) const;

  std::string_view item_id(const Requests& requests, std::uint32_t item) const {
    return requests.unknown_ids.id_of(index().store().items(), item);
  }

 private:
  std::uint32_t code_of(const Vocabulary& dictionary, std::string_view id, UnknownIds& unknown_ids) const;

  std::shared_ptr<ModelVersion> version_;
  std::string model_id_;
  std::unique_ptr<Recommender> recommender_;
  std::optional<Workspaces<Recommender::Workspace>> workspaces_;
};

}  // namespace din
