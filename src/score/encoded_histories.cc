#include "score/encoded_histories.h"

namespace din {

std::vector<float> EncodedHistories::states_of(RequestRows& rows, Scorer& encoder, Index width) {
  const BatchRows batch = rows.batch();
  std::vector<float> states(batch.data.rows() * width);
  std::vector<std::uint32_t> missing;
  std::vector<std::string> missing_keys;
  for (std::uint32_t request = 0; request < batch.data.rows(); ++request) {
    std::string key = rows.sequence_key(request);
    if (key.empty()) continue;
    const std::scoped_lock lock(mutex_);
    if (const auto recent = recent_.find(key); recent != recent_.end()) {
      std::ranges::copy(recent->second, &states[request * width]);
    } else if (auto older = older_.extract(key)) {
      std::ranges::copy(older.mapped(), &states[request * width]);
      keep(std::move(key), std::move(older.mapped()));
    } else {
      missing.push_back(request);
      missing_keys.push_back(std::move(key));
    }
  }

  const std::vector<float> encoded = encoder.predict({.data = batch.data, .maps = batch.maps, .rows = missing});
  const std::scoped_lock lock(mutex_);
  encoded_ += std::ssize(missing);
  for (Index at = 0; at < std::ssize(missing); ++at) {
    const std::span<const float> state = std::span(encoded).subspan(at * width, width);
    std::ranges::copy(state, &states[missing[at] * width]);
    keep(std::move(missing_keys[at]), {state.begin(), state.end()});
  }
  return states;
}

void EncodedHistories::keep(std::string key, std::vector<float> state) {
  constexpr std::size_t kBytesOfAnEntry = 128;
  if (recent_bytes_ > kMostRecentBytes) {
    older_ = std::exchange(recent_, {});
    recent_bytes_ = 0;
  }
  recent_bytes_ += kBytesOfAnEntry + key.capacity() + float_bytes(std::ssize(state));
  recent_.emplace(std::move(key), std::move(state));
}

void EncodedHistories::clear() {
  const std::scoped_lock lock(mutex_);
  recent_.clear();
  older_.clear();
  recent_bytes_ = 0;
}

Index EncodedHistories::encoded() const {
  const std::scoped_lock lock(mutex_);
  return encoded_;
}

}  // namespace din
