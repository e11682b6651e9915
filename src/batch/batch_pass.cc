#include "batch/batch_pass.h"

#include "tables/rows.h"

namespace din {
namespace {

const std::int32_t* words_at(const PlacedBatch& batch, std::size_t place) {
  return reinterpret_cast<const std::int32_t*>(batch.address + place);
}

std::vector<const std::int32_t*> offsets_of(const PlacedBatch& batch) {
  std::vector<const std::int32_t*> offsets;
  for (const std::size_t place : batch.layout.offsets) offsets.push_back(words_at(batch, place));
  return offsets;
}

Sharing sharing_of(const PlacedBatch& batch) {
  Sharing sharing{words_at(batch, batch.layout.groups)};
  for (const auto& [offsets, sources] : batch.layout.spread)
    sharing.histories.push_back({words_at(batch, offsets), words_at(batch, sources)});
  return sharing;
}

}  // namespace

BatchPass::BatchPass(Recorder& recorder, const Network& network, const Weights& weights, const PlacedBatch& batch,
                     float* gradients)
    : Pass(network.graph(), recorder, batch.layout.mode, batch.layout.extents, offsets_of(batch),
           weights.memory(network.graph(), gradients), weights.backends().link, sharing_of(batch)) {
  const std::vector<TableLayout::Bank>& banks = network.tables().banks;
  std::vector<Place> embedded;
  for (std::size_t bank = 0; bank < banks.size(); ++bank) {
    const std::size_t bytes = float_bytes(batch.layout.banks[bank].count * banks[bank].width);
    embedded.push_back(recorder.reserve(bytes));
    if (training()) key_gradients_.push_back(recorder.reserve(bytes));
  }
  for (std::size_t store = 0; store < batch.stores.size(); ++store) {
    const std::size_t bank = weights.tables().stores()[store].bank;
    if (!network.reads_bank(bank)) continue;
    recorder.launch(GatherRows{batch.stores[store].table,
                               &batch.header()->step,
                               batch.stores[store].keys,
                               {recorder.use<float>(embedded[bank]), batch.layout.banks[bank].count, banks[bank].width},
                               &batch.header()->average_scale});
  }
  recorder.end_stage();

  for (std::size_t index = 0; index < network.lookups().size(); ++index) {
    const Lookup& lookup = network.lookups()[index];
    if (!batch.layout.holds(lookup)) continue;
    const std::size_t offset = float_bytes(batch.layout.first_keys[index] * banks[lookup.bank].width);
    bind(lookup.value, embedded[lookup.bank].after(offset),
         training() ? key_gradients_[lookup.bank].after(offset) : Place{});
  }
  for (std::size_t index = 0; index < network.numbers().size(); ++index)
    bind(network.numbers()[index].value, Place::outside(batch.address + batch.layout.numbers[index]));
  if (network.seeds()) bind(network.seeds(), Place::outside(batch.address + batch.layout.seeds));
  for (const auto& [input, place] : batch.layout.columns) bind(input.value, Place::outside(batch.address + place));
}

}  // namespace din
