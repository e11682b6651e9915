#include "models/batch_pass.h"

#include "tables/rows.h"

namespace din {
namespace {

std::vector<const std::int32_t*> offsets_of(const PlacedBatch& batch) {
  std::vector<const std::int32_t*> offsets;
  for (const std::size_t place : batch.layout.offsets) {
    offsets.push_back(reinterpret_cast<const std::int32_t*>(batch.address + place));
  }
  return offsets;
}

}  // namespace

BatchPass::BatchPass(Recorder& recorder, const Weights& weights, const PlacedBatch& batch, float* gradients)
    : Pass(weights.network().graph(), recorder, batch.layout.mode, batch.layout.extents, offsets_of(batch),
           {weights.parameters().data, weights.statistics(), gradients}) {
  const Network& network = weights.network();
  std::vector<Place> embedded;
  for (std::size_t index = 0; index < network.tables().banks.size(); ++index) {
    const Output bank = weights.bank(index);
    const Index keys = batch.layout.banks[index].count;
    embedded.push_back(recorder.reserve(float_bytes(keys * bank.width)));
    if (training()) key_gradients_.push_back(recorder.reserve(float_bytes(keys * bank.width)));
    recorder.launch(GatherRows{{bank.data, bank.rows, bank.width},
                               batch.keys(index),
                               {recorder.use<float>(embedded.back()), keys, bank.width}});
  }
  recorder.end_stage();

  for (std::size_t index = 0; index < network.lookups().size(); ++index) {
    const Lookup& lookup = network.lookups()[index];
    if (!batch.layout.holds(lookup)) continue;
    const std::size_t offset = float_bytes(batch.layout.first_keys[index] * weights.bank(lookup.bank).width);
    bind(lookup.value, embedded[lookup.bank].after(offset),
         training() ? key_gradients_[lookup.bank].after(offset) : Place{});
  }
  bind(network.labels(), Place::outside(batch.address + batch.layout.labels));
}

}  // namespace din
