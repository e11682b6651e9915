#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "batch/layout.h"
#include "core/recorder.h"
#include "models/network/weights.h"
#include "tables/event_keys.h"

namespace din {

/// Has a GPU write a training batch's keys, numbers and places, and draw its negatives, so that the host's work and the
/// copy over the bus grow neither with the histories' length nor with the rows' width. It keeps on the device the rows'
/// row features, the items' vectors, each history's events, its sampler and items, and their tables' bags and maps from
/// codes to rows.
class DeviceKeys {
 public:
  /// Returns why the host has to know the negatives, as a clause for the log, or nothing if it does not.
  static std::string obstacle_to_negatives(const Weights& weights);

  /// `draws` and `maps` are those of every batch that follows, and so are `resident_rows`. If that is null, the host
  /// packs the row features and the events, and if it has no row features, those alone. On a CPU the device gets no
  /// share at all.
  DeviceKeys(const Weights& weights, const TrainingDraws& draws, const RowMaps& maps, const Dataset* resident_rows);

  const DeviceShare& share() const { return share_; }

  /// Records the kernels that fill in the batch at `batch`, an address of the back end.
  void record(Recorder& recorder, const BatchLayout& layout, const std::byte* batch) const;

 private:
  using Words = Matrix<const std::uint32_t>;

  /// If the values are an array of `rows`, its mapped pages are let go as they pass.
  template <class T>
  const T* upload(std::span<const T> values, const Dataset* rows = nullptr);
  const ItemKey* upload_item_keys(const Lookup& lookup, const RowMaps& maps);
  /// Takes on the look-ups and the numbers that read `words`, which are the row features or one history's events.
  /// Returns them on the device, or nothing if it can take on none.
  std::optional<Words> keep(Axis axis, std::span<const std::uint32_t> words, Index fields, const Weights& weights,
                            const RowMaps& maps, const Dataset& rows);
  BatchPart part_for(const Lookup& lookup, Words words, const RowMaps& maps, const Dataset& rows);
  /// Without `words`, the part reads those that BatchLayout::number_words places.
  BatchPart part_for(const NumberInput& input, Words words, const Dataset& rows);
  void keep_rows(const Weights& weights, const TrainingDraws& draws, const RowMaps& maps, const Dataset& rows);
  void keep_lotteries(const TrainingDraws& draws, const RowMaps& maps);
  /// Returns what the device writes of a batch, but for the negatives.
  std::vector<BatchPart> parts_of(const BatchLayout& layout, const std::byte* batch) const;

  const Network& network_;
  Backend& backend_;
  DeviceShare share_;
  std::vector<Buffer> memory_;
  std::map<std::size_t, const std::uint32_t*> maps_;                           // by table
  std::map<std::size_t, std::pair<const Index*, const std::uint32_t*>> bags_;  // by table: the offsets and the ids
  std::map<Index, const std::uint32_t*> vectors_;                              // as a Dataset's
  std::map<Index, Words> events_;                                              // by history
  // These have the arguments that no batch changes.
  std::map<std::size_t, BatchPart> of_lookups_;
  std::map<std::size_t, BatchPart> of_numbers_;
  std::map<Index, BatchPart> of_clicked_items_;           // by history: the codes that a draw must leave out
  std::map<std::size_t, DrawNegativeKeys> of_negatives_;  // by look-up
};

}  // namespace din
