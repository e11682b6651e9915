#pragma once

#include <mutex>
#include <unordered_map>

#include "score/request_rows.h"
#include "score/scorer.h"

namespace din {

/// The states that a sequence encoder has made of recent histories. They go by all that it has read of each, so a state
/// is never stale. Any number of threads may use it.
class EncodedHistories {
 public:
  /// Returns the state of each request of `rows`, as [requests, E]. `encoder` computes those that it lacks.
  std::vector<float> states_of(RequestRows& rows, Scorer& encoder, Index width);

  /// Call it whenever the weights have changed.
  void clear();

  /// Returns how many histories have gone through the encoder.
  Index encoded() const;

 private:
  using States = std::unordered_map<std::string, std::vector<float>>;

  /// Once the recent ones take so much memory, they become the older ones, and those are dropped.
  static constexpr std::size_t kMostRecentBytes = std::size_t{32} << 20;

  void keep(std::string key, std::vector<float> state);

  mutable std::mutex mutex_;
  States recent_;
  States older_;
  std::size_t recent_bytes_ = 0;
  Index encoded_ = 0;
};

}  // namespace din
