#pragma once

#include <memory>
#include <mutex>

#include "api/model_version.h"
#include "api/scores.h"
#include "device/device.h"
#include "metrics/metrics.h"
#include "score/log_input.h"
#include "score/row_ranker.h"

namespace din {

/// A model for any number of calling threads: what the C and Python interfaces share.
class Service {
 public:
  /// Opens rows that may hold lists as text.
  using OpenRows = std::function<std::unique_ptr<RecordSource>(FileSyntax)>;

  struct Ranking {
    std::vector<std::string> tasks;
    std::vector<Recommendation> lists;  // by row
    std::vector<std::string> items;     // of all lists, one after another
  };

  /// Unless it `verifies`, a large model is not read through.
  Service(const Path& folder, DeviceOptions options, bool verifies);

  /// Calls under way end on the old model, which stays if this throws.
  void reload();

  std::shared_ptr<ModelVersion> current() const;
  std::shared_ptr<const LoadedModel> model() const;
  std::string device_name() const;

  /// All three leave in `warnings`, if given, what din_score would warn of.
  Scores score(const OpenRows& rows, const BlendOverrides& blend = {},
               std::vector<std::string>* warnings = nullptr) const;
  /// Does as score(), for rows that are made from a log.
  Scores score_log(const LogScoring& log, const BlendOverrides& blend, std::vector<std::string>* warnings) const;
  Ranking rank(const OpenRows& rows, const OpenRows& candidates, const RankOptions& options,
               std::vector<std::string>* warnings = nullptr) const;

  /// Does as measure_pairs().
  Metrics measure(const LogScoring& log) const;

  /// `name` is what messages call the rows.
  static OpenRecords records(const OpenRows& rows, const std::string& name, const SavedModel& model);

 private:
  Scores score_records(const std::function<OpenRecords(const LoadedModel&, ThreadPool&)>& open,
                       const BlendOverrides& blend, std::vector<std::string>* warnings) const;

  Path folder_;
  DeviceOptions options_;
  bool verifies_;
  std::mutex reloading_;
  mutable std::mutex mutex_;
  std::shared_ptr<ModelVersion> version_;
};

}  // namespace din
