#pragma once

#include "api/model_version.h"
#include "score/recommend_input.h"

namespace din {

/// A model with its log and its catalogue in memory, for any number of calling threads.
class LogService {
 public:
  /// Reads the log. Throws InputError.
  LogService(std::shared_ptr<ModelVersion> version, const LogSpec& spec, const ItemRuleFlags& rules);
  ~LogService();
  LogService(const LogService&) = delete;
  LogService& operator=(const LogService&) = delete;

  const LoadedModel& model() const { return *version_->model; }
  const Recommender& recommender() const { return *recommender_; }
  const LogIndex& index() const { return recommender_->index(); }

  /// The options must have passed Recommender::check().
  std::vector<Recommendation> recommend(const Requests& requests, const RecommendOptions& options);

  /// No other call may run beside these two.
  Index add_events(const Segment& segment);
  void put_items(const AttributeRows& rows);

  /// Returns a shortlist's vectors of the catalogue's items. Throws InputError if the model has none.
  std::vector<float> item_vectors();

  /// Adds a request without a context of its own.
  void add_request(std::string_view user, Time time, Requests& requests) const;

  /// Gives the last of `requests` one more candidate of its own.
  void add_candidate(std::string_view item, Requests& requests) const;

  std::string_view item_id(const Requests& requests, std::uint32_t item) const {
    return requests.unknown_ids.id_of(index().store().items(), item);
  }

 private:
  /// Returns the code of an id in any of its spellings.
  std::uint32_t code_of(const Vocabulary& dictionary, std::string_view id, UnknownIds& unknown_ids) const;

  std::shared_ptr<ModelVersion> version_;
  std::unique_ptr<Recommender> recommender_;
  std::optional<Workspaces<Recommender::Workspace>> workspaces_;
};

}  // namespace din
