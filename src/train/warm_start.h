#pragma once

#include <map>
#include <optional>

#include "score/saved_model.h"

namespace din {

/// How a config's model goes on from a saved one. It may have more features and more tasks. Without those it must build
/// the very graph that the saved model runs.
class WarmStart {
 public:
  /// Throws InputError, naming the keys that differ, if `config` cannot go on from `earlier`.
  WarmStart(const Config& config, const SavedModel& earlier);

  /// Returns the values that a dense variable, or with a `suffix` one of its moments, takes over from `file`, or
  /// nothing if the variable is new. A weight that reads the joined inputs gets zeros for the new features, so no score
  /// moves.
  std::optional<std::vector<float>> inherited(const Variable& variable, const std::string& suffix,
                                              const SafetensorsFile& file) const;

 private:
  /// Returns `config`'s schema without the additions, and with the names and tables of the earlier model.
  Schema without_additions(const Config& config, const SavedModel& earlier);
  std::string earlier_name(const std::string& name) const;
  /// Returns where an index along an axis of the earlier model's joined inputs lies now.
  Index moved(Index index) const;

  std::map<std::string, std::vector<Index>> earlier_shapes_;  // of the variables, by name
  std::map<std::string, std::string> feature_scopes_;         // The earlier scope of each feature, or "" for a new one.
  std::string scope_of_unnamed_task_;   // If the earlier model had no tasks, its head now belongs to this one.
  std::vector<Index> feature_columns_;  // For each column that the earlier features filled, its place now.
  Index added_width_ = 0;
};

}  // namespace din
