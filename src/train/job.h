#pragma once

#include <string>
#include <vector>

#include "config/config.h"
#include "device/device.h"
#include "models/batch.h"

namespace din {

/// A config with its rows read and its network built: all that is known before any weight exists.
struct Job {
  /// Throws InputError for bad rows.
  Job(const Config& config, Device& device);

  /// The order of the training rows in an epoch, counted from 1: a function of the seed, the epoch and their number.
  std::vector<std::uint32_t> epoch_order(Index epoch) const;
  /// The rows of a step, counted from 0 over the whole run, given its epoch's order.
  BatchRows batch(RowIndices order, Index step) const {
    const Index size = config.train.batch_size;
    return {splits.train, batch_of(order, step % steps_per_epoch() * size, size), samplers,
            step / steps_per_epoch() + 1};
  }
  Extents largest_batch(RowIndices order) const {
    return largest_extents(network, splits.train, order, config.train.batch_size);
  }
  Index steps_per_epoch() const { return ceil_div(splits.train.rows(), config.train.batch_size); }
  Index total_steps() const;

  /// Throws InputError, with the bytes needed, if training cannot fit the device.
  void require_memory() const;
  /// The data, the tensors' shapes and the memory needed, for people.
  std::string describe() const;

  const Config& config;
  Device& device;
  Splits splits;
  Network network;
  std::vector<std::optional<NegativeSampler>> samplers;  // by history
};

}  // namespace din
