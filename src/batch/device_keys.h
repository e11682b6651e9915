#pragma once

#include <map>
#include <string>
#include <vector>

#include "batch/layout.h"
#include "core/recorder.h"
#include "network/weights.h"
#include "tables/event_keys.h"

namespace din {

/// Has a GPU write the keys of a training batch's events and sampled negatives, so that the host's work and the copy
/// over the bus do not grow with the histories' length. It keeps on the device each history's events, its lottery and
/// items, and their tables' maps from codes to rows.
class DeviceKeys {
 public:
  /// Returns why the host has to know the negatives, as a clause for the log, or nothing if it does not.
  static std::string obstacle_to_negatives(const Weights& weights);

  /// `draws` and `maps` are those of every batch that follows, and so are `resident_rows`. If that is null, the host
  /// packs the events. On a CPU the device gets no share at all.
  DeviceKeys(const Weights& weights, const TrainingDraws& draws, const RowMaps& maps, const Dataset* resident_rows);

  const DeviceShare& share() const { return share_; }

  /// Records the kernels that fill in the keys of the batch at `batch`, an address of the back end.
  void record(Recorder& recorder, const BatchLayout& layout, const std::byte* batch) const;

 private:
  template <class T>
  const T* upload(std::span<const T> values);
  const ItemKey* upload_item_keys(const Lookup& lookup, const RowMaps& maps);
  void keep_events(const Weights& weights, const RowMaps& maps, const Dataset& rows);
  void keep_lotteries(const TrainingDraws& draws, const RowMaps& maps);

  const Network& network_;
  Backend& backend_;
  DeviceShare share_;
  std::vector<Buffer> memory_;
  std::map<std::size_t, const std::uint32_t*> maps_;     // by table
  std::map<Index, Matrix<const std::uint32_t>> events_;  // by history
  // These have the arguments that no batch changes.
  std::map<std::size_t, WriteEventKeys> of_events_;       // by look-up
  std::map<Index, WriteEventKeys> of_clicked_items_;      // by history: the codes that a draw must leave out
  std::map<std::size_t, DrawNegativeKeys> of_negatives_;  // by look-up
};

}  // namespace din
