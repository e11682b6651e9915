#pragma once

#include <vector>

#include "batch/layout.h"
#include "core/pass.h"
#include "models/network/weights.h"
#include "tables/host_row_cache.h"

namespace din {

/// A batch at its address on the back end.
struct PlacedBatch {
  const BatchLayout& layout;
  const std::byte* address;
  std::vector<RowAccess> stores;  // as TableMemory::stores()

  const BatchHeader* header() const { return reinterpret_cast<const BatchHeader*>(address); }
  const LossShare* shares() const { return reinterpret_cast<const LossShare*>(address + layout.shares); }
  const std::uint32_t* keys(std::size_t bank) const {
    return reinterpret_cast<const std::uint32_t*>(address + layout.banks[bank].place);
  }
};

/// A pass over a network's graph with its inputs in place: constructing it records the gathering of the batch's rows.
class BatchPass : public Pass {
 public:
  /// `gradients` is the flat buffer for those of the parameters, or null in scoring.
  BatchPass(Recorder& recorder, const Weights& weights, const PlacedBatch& batch, float* gradients)
      : BatchPass(recorder, weights.network(), weights, batch, gradients) {}
  /// For another network over the same tables.
  BatchPass(Recorder& recorder, const Network& network, const Weights& weights, const PlacedBatch& batch,
            float* gradients);

  /// After backward(), the gradient of each key of a bank: [K, dim].
  Place key_gradients(std::size_t bank) const { return key_gradients_[bank]; }

 private:
  std::vector<Place> key_gradients_;
};

}  // namespace din
