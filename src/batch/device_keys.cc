#include "batch/device_keys.h"

#include <algorithm>
#include <tuple>

#include "core/log.h"

namespace din {
namespace {

/// Returns a table of the look-up's bank that lies on the host, or null. The host finds such a table's rows among all
/// the keys of its bank, so it must write them.
const TableSpec* host_table_beside(const Lookup& lookup, const Weights& weights) {
  const std::vector<TableLayout::Table>& tables = weights.network().tables().tables;
  for (std::size_t index = 0; index < tables.size(); ++index) {
    if (tables[index].bank == lookup.bank && weights.tables().is_apart(index)) return &tables[index].spec;
  }
  return nullptr;
}

/// These words are the one part of a batch that the device writes.
template <class T>
T* address_in(const std::byte* batch, std::size_t place) {
  return reinterpret_cast<T*>(const_cast<std::byte*>(batch) + place);
}

/// Returns a matrix at `place` with a row for each of a batch's rows, or for each position of a history.
template <class T>
Matrix<T> matrix_in(const BatchLayout& layout, const std::byte* batch, std::size_t place, Axis axis, Index width) {
  Matrix<T> matrix{address_in<T>(batch, place), layout.extents.along(axis), width};
  if (axis.kind == Axis::kPositions)
    matrix.live = address_in<std::int32_t>(batch, layout.offsets[axis.number]) + layout.extents.along(axis.owners());
  return matrix;
}

std::size_t place_of_keys(const Network& network, const BatchLayout& layout, std::size_t lookup) {
  return layout.banks[network.lookups()[lookup].bank].place + float_bytes(layout.first_keys[lookup]);
}

}  // namespace

std::string DeviceKeys::obstacle_to_negatives(const Weights& weights) {
  const Network& network = weights.network();
  for (const NumberInput& number : network.numbers()) {
    if (number.origin.is_sampled()) return fmt::format("{} holds numbers", quote(number.names[0]));
  }
  for (const Lookup& lookup : network.lookups()) {
    if (!lookup.origin.is_sampled()) continue;
    // The lengths of the lists decide a batch's layout.
    if (lookup.is_bag()) return fmt::format("{} holds lists of ids", quote(lookup.columns[0].name));
    if (const TableSpec* table = host_table_beside(lookup, weights))
      return fmt::format("table {} lies there", quote(table->name));
  }
  return "";
}

DeviceKeys::DeviceKeys(const Weights& weights, const TrainingDraws& draws, const RowMaps& maps,
                       const Dataset* resident_rows)
    : network_(weights.network()), backend_(weights.backend()) {
  if (!backend_.kernels().contains(typeid(WriteBatchParts))) return;
  if (resident_rows != nullptr) keep_rows(weights, draws, maps, *resident_rows);
  if (obstacle_to_negatives(weights).empty()) keep_lotteries(draws, maps);
}

template <class T>
const T* DeviceKeys::upload(std::span<const T> values, const Dataset* rows) {
  constexpr Index kPiece = Index{1} << 24;
  if (values.empty()) return nullptr;
  T* address = memory_.emplace_back(backend_, values.size_bytes()).template as<T>();
  for (Index first = 0; first < std::ssize(values); first += kPiece) {
    backend_.upload(address + first, &values[first], std::min(kPiece, std::ssize(values) - first) * sizeof(T));
    if (rows != nullptr) rows->note_read(Dataset::kResidentRows);
  }
  return address;
}

const ItemKey* DeviceKeys::upload_item_keys(const Lookup& lookup, const RowMaps& maps) {
  std::vector<ItemKey> item_keys;
  auto field = static_cast<std::uint32_t>(lookup.is_bag() ? 0 : lookup.origin.first_column);
  for (const Lookup::Column& column : lookup.columns) {
    if (!maps_.contains(column.table)) maps_[column.table] = upload(std::span(maps[column.table]));
    for (Index part = 0; part < column.parts; ++part) {
      item_keys.push_back({maps_[column.table] + part, static_cast<std::uint32_t>(column.parts), field,
                           static_cast<std::uint32_t>(column.table), column.first_key, column.drop_threshold});
    }
    ++field;
  }
  return upload<ItemKey>(item_keys);
}

BatchPart DeviceKeys::part_for(const Lookup& lookup, Words words, const RowMaps& maps, const Dataset& rows) {
  BatchPart part{lookup.is_bag() ? BatchPart::kBags : BatchPart::kKeys, words, upload_item_keys(lookup, maps),
                 static_cast<std::uint32_t>(network_.tables().banks[lookup.bank].rows)};
  if (!lookup.is_bag()) return part;
  const std::size_t table = lookup.columns[0].table;
  if (!bags_.contains(table))
    bags_[table] = {upload(rows.bags[table].offsets, &rows), upload(rows.bags[table].ids, &rows)};
  part.bag_field = static_cast<std::uint32_t>(lookup.origin.first_column);
  std::tie(part.bag_offsets, part.bag_ids) = bags_[table];
  return part;
}

BatchPart DeviceKeys::part_for(const NumberInput& input, Words words, const Dataset& rows) {
  const Axis axis = input.origin.axis;
  std::vector<NumberSource> numbers;
  Index words_before = 0;
  for (const NumberInput::Run& run : input.runs) {
    const Index first = words.data != nullptr ? run.first_column : words_before;
    words_before += run.words();
    if (run.is_vector && !vectors_.contains(run.first_column)) {
      const Words& table = rows.vectors.at(run.first_column);
      vectors_[run.first_column] = upload(std::span(table.data, table.size()));
    }
    for (Index at = 0; at < run.width; ++at) {
      if (run.is_vector) {
        numbers.push_back({static_cast<std::uint32_t>(first), false, vectors_[run.first_column] + at, run.width});
        continue;
      }
      const bool is_age =
          axis.kind == Axis::kPositions && std::ranges::count(rows.lists[axis.number].age_fields, first + at) > 0;
      numbers.push_back({static_cast<std::uint32_t>(first + at), is_age});
    }
  }
  return {.kind = BatchPart::kNumbers, .events = words, .numbers = upload<NumberSource>(numbers)};
}

std::optional<DeviceKeys::Words> DeviceKeys::keep(Axis axis, std::span<const std::uint32_t> words, Index fields,
                                                  const Weights& weights, const RowMaps& maps, const Dataset& rows) {
  if (words.empty()) return std::nullopt;
  std::optional<Words> kept;
  const auto on_device = [&] {
    if (!kept) kept = {upload(words, &rows), std::ssize(words) / fields, fields};
    return *kept;
  };
  for (std::size_t index = 0; index < network_.lookups().size(); ++index) {
    const Lookup& lookup = network_.lookups()[index];
    if (lookup.origin.axis != axis || lookup.origin.is_sampled() || host_table_beside(lookup, weights) != nullptr)
      continue;
    of_lookups_[index] = part_for(lookup, on_device(), maps, rows);
    share_.lookups.insert(index);
  }
  for (std::size_t index = 0; index < network_.numbers().size(); ++index) {
    const NumberInput& input = network_.numbers()[index];
    if (input.origin.axis != axis || input.origin.is_sampled()) continue;
    of_numbers_[index] = part_for(input, on_device(), rows);
    share_.numbers.insert(index);
  }
  return kept;
}

void DeviceKeys::keep_rows(const Weights& weights, const TrainingDraws& draws, const RowMaps& maps,
                           const Dataset& rows) {
  // Fresh negatives, and those of a shortlist's ranker, are drawn on the host and replace the rows' own items.
  const bool draws_row_features = draws.targets || !network_.graph().outputs(GraphOutput::kRankerLogit).empty();
  if (!draws_row_features)
    share_.has_row_features =
        keep(Axis::rows(), rows.row_features, rows.row_feature_count, weights, maps, rows).has_value();
  for (Index history = 0; history < std::ssize(rows.lists); ++history) {
    if (network_.search(history) != nullptr) continue;
    const Dataset::List& list = rows.lists[history];
    const std::optional<Words> events =
        keep(Axis::positions(history, Axis::groups()), list.ids, list.fields, weights, maps, rows);
    if (!events) continue;
    events_[history] = *events;
    share_.histories.insert(history);
  }
  for (std::size_t index = 0; index < network_.numbers().size(); ++index) {
    const NumberInput& input = network_.numbers()[index];
    if (input.has_vectors() && share_.numbers.insert(index).second) of_numbers_[index] = part_for(input, {}, rows);
  }
}

void DeviceKeys::keep_lotteries(const TrainingDraws& draws, const RowMaps& maps) {
  std::map<Index, DrawNegativeKeys> of_histories;
  for (std::size_t index = 0; index < network_.lookups().size(); ++index) {
    const Lookup& lookup = network_.lookups()[index];
    if (!lookup.origin.is_sampled()) continue;
    const Index history = lookup.origin.axis.number;
    if (!of_histories.contains(history)) {
      const NegativeSampler& sampler = *draws.negatives[history];
      CumulativeWeights cumulative = sampler.cumulative();
      cumulative.bounds = upload(std::span(cumulative.bounds, cumulative.numbers + 1));
      cumulative.guide = upload(std::span(cumulative.guide, cumulative.guide_size()));
      of_histories[history] = {
          cumulative, sampler.random_key(), {upload(sampler.items()), cumulative.numbers, sampler.fields()}};
      const ItemKey code{.field = static_cast<std::uint32_t>(sampler.item_field())};
      if (events_.contains(history))
        of_clicked_items_[history] = {BatchPart::kKeys, events_[history], upload(std::span(&code, 1))};
    }
    of_negatives_[index] = of_histories[history];
    of_negatives_[index].item_keys = upload_item_keys(lookup, maps);
    of_negatives_[index].slack_key = static_cast<std::uint32_t>(network_.tables().banks[lookup.bank].rows);
    share_.negatives = DrawnBy::kDevice;
  }
}

std::vector<BatchPart> DeviceKeys::parts_of(const BatchLayout& layout, const std::byte* batch) const {
  std::vector<BatchPart> parts;
  const auto add = [&](BatchPart part, Axis axis, std::size_t place, Index width) -> BatchPart& {
    if (axis == Axis::rows()) {
      part.data_rows = address_in<std::uint32_t>(batch, layout.data_rows);
    } else {
      part.rows = address_in<RowEvents>(batch, layout.row_events.at(axis.number));
    }
    part.target = matrix_in<std::uint32_t>(layout, batch, place, axis, width);
    return parts.emplace_back(part);
  };
  for (const auto& [index, own] : of_lookups_) {
    const Lookup& lookup = network_.lookups()[index];
    BatchPart& part = add(own, lookup.origin.axis, place_of_keys(network_, layout, index), lookup.keys);
    if (!lookup.is_bag()) continue;
    const Index list = lookup.value.axis.number;
    part.first_ids = address_in<std::int32_t>(batch, layout.first_ids.at(list));
    part.offsets = matrix_in<std::int32_t>(layout, batch, layout.offsets[list], lookup.origin.axis, 1);
    part.target.rows = layout.extents.along(lookup.value.axis);
    part.target.live = part.first_ids + layout.extents.rows;
  }
  for (const auto& [index, own] : of_numbers_) {
    const NumberInput& input = network_.numbers()[index];
    const Axis axis = input.value.axis;
    if (share_.holds(input.origin)) {
      add(own, axis, layout.numbers[index], input.value.width);
      continue;
    }
    BatchPart& part = parts.emplace_back(own);
    part.events = matrix_in<const std::uint32_t>(layout, batch, layout.number_words.at(index), axis, input.words());
    part.target = matrix_in<std::uint32_t>(layout, batch, layout.numbers[index], axis, input.value.width);
  }
  for (const auto& [input, place] : layout.columns) {
    if (layout.packs(input)) continue;
    const BatchPart::Kind kind = input.source == GraphInput::kPlaces ? BatchPart::kPlaces : BatchPart::kSeeds;
    add({kind, events_.at(input.value.axis.number)}, input.value.axis, place, 1);
  }
  for (const auto& [history, own] : of_clicked_items_)
    add(own, Axis::positions(history, Axis::groups()), layout.negatives.at(history).clicked, 1);
  return parts;
}

void DeviceKeys::record(Recorder& recorder, const BatchLayout& layout, const std::byte* batch) const {
  const std::uint32_t* seeds = network_.has_dropout() ? address_in<std::uint32_t>(batch, layout.seeds) : nullptr;
  const std::vector<BatchPart> parts = parts_of(layout, batch);
  WriteBatchParts args{seeds, layout.extents.rows};
  for (const BatchPart& part : parts) {
    args.parts[args.count++] = part;
    if (args.count < WriteBatchParts::kMost && &part != &parts.back()) continue;
    recorder.launch(args);
    args = {seeds, layout.extents.rows};
  }
  for (auto [index, kernel] : of_negatives_) {
    const Lookup& lookup = network_.lookups()[index];
    const BatchLayout::Negatives& negatives = layout.negatives.at(lookup.origin.axis.number);
    kernel.draws = address_in<RowDraws>(batch, negatives.draws);
    kernel.seeds = seeds;
    kernel.batch_rows = layout.extents.rows;
    kernel.clicked = address_in<std::uint32_t>(batch, negatives.clicked);
    kernel.keys = matrix_in<std::uint32_t>(layout, batch, place_of_keys(network_, layout, index), lookup.origin.axis,
                                           lookup.keys);
    recorder.launch(kernel);
  }
}

}  // namespace din
