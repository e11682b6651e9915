#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <map>
#include <string>

#include "core/tensor.h"

namespace din {

/// What /metrics shows. No label holds a caller's text. Any number of threads may use it.
class ServerMetrics {
 public:
  enum IdKind { kUser, kItem, kInput };

  ServerMetrics();

  void note_answer(const std::string& path, int status, double seconds);
  void note_ids(IdKind kind, Index all, Index unknown);
  void note_posted(const std::string& what, const char* result, Index count);
  /// Call it for each model before any request. One without a name is no arm.
  void add_arm(const std::string& name);
  void note_list(const std::string& arm, double seconds);
  void note_stream(bool is_followed);
  void note_reload(bool has_succeeded);

  std::string text(double model_age);

 private:
  prometheus::Registry registry_;
  prometheus::Family<prometheus::Counter>& answers_;
  prometheus::Family<prometheus::Counter>& posted_;
  prometheus::Gauge& model_age_;
  std::map<std::string, prometheus::Histogram*> seconds_;  // by route
  std::map<std::string, prometheus::Histogram*> by_arm_;
  std::vector<prometheus::Counter*> ids_;  // by IdKind, like the next
  std::vector<prometheus::Counter*> unknown_ids_;
  std::vector<prometheus::Counter*> reloads_;  // the failed ones, and the others
};

}  // namespace din
