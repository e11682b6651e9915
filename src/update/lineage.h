#pragma once

#include "update/evidence.h"

namespace din {

inline constexpr const char* kLineageFile = "update.json";

/// What the next update needs to know of a model. It lies beside the model's own folder.
struct Lineage {
  std::string to_text() const;
  /// Throws InputError, naming `file`.
  static Lineage from_text(const std::string& text, const std::string& file);

  std::string config;              // that it was trained with, resolved
  std::string previous;            // the model that was in service before it, or nothing
  Time until = 0;                  // It has learned the log up to this time.
  std::optional<Time> since;       // The log's pattern has changed then, so no earlier row is learned again.
  std::optional<Time> weak_since;  // From then on, the models before it did worse than usual.
  std::vector<TimeSpan> spoiled;
  Evidence usual;
  Evidence recent;
  Json line;  // that the history has for its promotion
};

}  // namespace din
