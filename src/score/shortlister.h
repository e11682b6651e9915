#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "data/rows/catalogue.h"
#include "layers/item_search.h"
#include "metrics/ranking.h"
#include "score/scorer.h"

namespace din {

/// Items' vectors in a back end's memory, by place.
class ItemVectors {
 public:
  ItemVectors(Backend& backend, Index width) : backend_(&backend), width_(width) {}

  Input matrix() const { return {values_.as<float>(), count_, width_}; }

  ItemVectors copy(Backend& backend) const;

  /// Makes room for so many items at once.
  void reserve(Index count);

  /// Sets the vectors from that place on, which may be the end.
  void put(Index first, std::span<const float> vectors);

 private:
  Backend* backend_;
  Index width_;
  Index count_ = 0;
  Buffer values_;
};

/// One caller's workspace for the first stage of a model with a shortlist.
class Shortlister {
 public:
  struct Lists {
    std::vector<std::vector<FoundItem>> best;  // by user, the best first, with cosines as their scores
    Ranks ranks;                               // of the targets, if there are any
  };

  Shortlister(const Weights& weights, Backends backends, ThreadPool& pool);

  Index width() const { return width_; }

  /// Both return [rows, width()]. Ranks share the rows out, as for a Scorer.
  std::vector<float> user_vectors(const BatchRows& rows) { return users_.predict(rows); }
  std::vector<float> item_vectors(const BatchRows& rows) { return items_.predict(rows); }

  /// Returns up to `top` items for each user. `targets` is empty, or has a place or -1 for each. `allowed` is
  /// empty, or has 0 for each item that nobody may get.
  Lists search(std::span<const float> users, const ItemVectors& items, const PlaceLists& excluded, Index top,
               std::span<const std::int32_t> targets = {}, std::span<const std::uint8_t> allowed = {});

 private:
  Backend& backend_;
  ThreadPool& pool_;
  Index width_;
  Precision precision_;
  Scorer users_;
  Scorer items_;
  EagerRunner eager_;
  Buffer staging_;  // the arguments of a search, and its results
};

}  // namespace din
