#pragma once

#include "batch/batch_runner.h"

namespace din {

/// Searches one history by its embeddings, before a batch is packed. The step then sees an ordinary batch of the kept
/// events, so no other row is fetched, exchanged or updated. The price is one wait for the back end.
///
/// Events and targets with the same table rows share a *slot*, whose code is computed once while the weights stay as
/// they are: once a step in training, and once a model in scoring.
class Retriever {
 public:
  Retriever(const Weights& weights, Backends backends, Index history, ThreadPool& pool);

  /// Gives `top` positions for each row of the batch that has more events. All ranks call it together.
  void find(const BatchPlan& plan, const BatchHeader& header, std::vector<std::int32_t>& positions);

 private:
  /// False if the slots did not fit, and have been forgotten.
  bool assign_slots(const BatchPlan& plan);
  std::int32_t slot_of(const BatchRows& source, const std::uint32_t* words);
  void encode_new_slots(const BatchRows& source, BatchHeader header);
  void record(Recorder& recorder, const PlacedBatch& batch) const;
  Matrix<std::uint32_t> codes() const;

  const Weights& weights_;
  Backends backends_;
  Index history_;
  const Network::Search& search_;
  BatchRunner runner_;
  EagerRunner eager_;
  Index revision_ = -1;  // of the weights
  Vocabulary known_;     // each slot's table rows, as bytes
  Buffer codes_;
  Buffer staging_;  // the queries, the slots and the result
  std::vector<Query> queries_;
  std::vector<std::int32_t> slots_;
  std::vector<std::uint32_t> new_events_;  // [slots without a code, fields]
  std::vector<std::uint32_t> rows_;
};

}  // namespace din
