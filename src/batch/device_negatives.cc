#include "batch/device_negatives.h"

#include <algorithm>

#include "core/log.h"

namespace din {

std::string DeviceNegatives::obstacle(const Weights& weights) {
  const Network& network = weights.network();
  for (const NumberInput& number : network.numbers()) {
    if (number.origin.is_sampled()) return fmt::format("{} holds numbers", quote(number.name));
  }
  for (const Lookup& lookup : network.lookups()) {
    if (!lookup.origin.is_sampled()) continue;
    // The lengths of the lists decide a batch's layout.
    if (lookup.is_bag()) return fmt::format("{} holds lists of ids", quote(lookup.columns[0].name));
    // The host finds a host table's rows among all the keys of its bank.
    for (std::size_t index = 0; index < network.tables().tables.size(); ++index) {
      const TableLayout::Table& table = network.tables().tables[index];
      if (table.bank == lookup.bank && weights.tables().is_apart(index))
        return fmt::format("table {} lies there", quote(table.spec.name));
    }
  }
  return "";
}

bool DeviceNegatives::suits(const Weights& weights) {
  const std::vector<Lookup>& lookups = weights.network().lookups();
  return weights.backend().kernels().contains(typeid(DrawNegativeKeys)) && obstacle(weights).empty() &&
         std::any_of(lookups.begin(), lookups.end(), [](const Lookup& lookup) { return lookup.origin.is_sampled(); });
}

template <class T>
const T* DeviceNegatives::upload(std::span<const T> values) {
  T* address = memory_.emplace_back(backend_, values.size_bytes()).template as<T>();
  backend_.upload(address, values.data(), values.size_bytes());
  return address;
}

DeviceNegatives::DeviceNegatives(const Weights& weights, const TrainingDraws& draws, const RowMaps& maps)
    : network_(weights.network()), backend_(weights.backend()) {
  std::map<Index, DrawNegativeKeys> of_histories;
  std::map<std::size_t, const std::uint32_t*> maps_of_tables;
  for (std::size_t index = 0; index < network_.lookups().size(); ++index) {
    const Lookup& lookup = network_.lookups()[index];
    if (!lookup.origin.is_sampled()) continue;
    const Index history = lookup.origin.axis.number;
    if (!of_histories.contains(history)) {
      const NegativeSampler& sampler = *draws.negatives[history];
      Tickets tickets = sampler.tickets();
      tickets.bounds = upload(std::span(tickets.bounds, tickets.numbers + 1));
      tickets.guide = upload(std::span(tickets.guide, tickets.guide_size()));
      of_histories[history] = {
          tickets, sampler.random_key(), {upload(sampler.items()), tickets.numbers, sampler.fields()}};
    }
    std::vector<ItemKey> item_keys;
    auto field = static_cast<std::uint32_t>(lookup.origin.first_column);
    for (const Lookup::Column& column : lookup.columns) {
      if (!maps_of_tables.contains(column.table)) maps_of_tables[column.table] = upload(std::span(maps[column.table]));
      for (Index part = 0; part < column.parts; ++part) {
        item_keys.push_back({maps_of_tables[column.table] + part, static_cast<std::uint32_t>(column.parts), field,
                             static_cast<std::uint32_t>(column.table), column.first_key, column.drop_threshold});
      }
      ++field;
    }
    DrawNegativeKeys& kernel = kernels_[index] = of_histories[history];
    kernel.item_keys = upload<ItemKey>(item_keys);
    kernel.slack_key = static_cast<std::uint32_t>(network_.tables().banks[lookup.bank].rows);
  }
}

void DeviceNegatives::record(Recorder& recorder, const BatchLayout& layout, const std::byte* batch) const {
  for (auto [index, kernel] : kernels_) {
    const Lookup& lookup = network_.lookups()[index];
    const Axis positions = lookup.origin.axis;
    const BatchLayout::Negatives& negatives = layout.negatives.at(positions.number);
    kernel.draws = reinterpret_cast<const RowDraws*>(batch + negatives.draws);
    kernel.seeds = reinterpret_cast<const std::uint32_t*>(batch + layout.seeds);
    kernel.batch_rows = layout.extents.rows;
    kernel.clicked = reinterpret_cast<const std::uint32_t*>(batch + negatives.clicked);
    // These keys are the one part of a batch that the device writes.
    auto* keys = reinterpret_cast<std::uint32_t*>(const_cast<std::byte*>(batch) + layout.banks[lookup.bank].place);
    const auto* offsets = reinterpret_cast<const std::int32_t*>(batch + layout.offsets[positions.number]);
    kernel.keys = {keys + layout.first_keys[index], layout.extents.along(positions), lookup.keys,
                   offsets + layout.extents.along(positions.owners())};
    recorder.launch(kernel);
  }
}

}  // namespace din
