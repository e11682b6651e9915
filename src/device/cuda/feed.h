#pragma once

#include <array>

#include "core/backend.h"
#include "core/cuda/handles.h"

namespace din::cuda {

/// Lets the host run a few batches ahead. A batch crosses the bus on a stream of its own while earlier steps compute,
/// and waits in a slot on the device. In its turn, one short copy moves it to the address that the graphs were
/// recorded with.
class PrefetchingFeed : public Feed {
 public:
  PrefetchingFeed(Backend& backend, cudaStream_t compute, std::size_t bytes)
      : compute_(compute), batch_(backend, bytes) {
    for (Slot& slot : slots_) slot = {make_pinned(bytes), Buffer(backend, bytes), make_event(), make_event()};
  }
  ~PrefetchingFeed() override { cudaStreamSynchronize(compute_); }  // which has waited for every transfer

  std::byte* next() override {
    check(cudaEventSynchronize(slots_[turn_].taken.get()), "waiting for a step");
    return slots_[turn_].host.get();
  }

  void send(std::size_t bytes) override {
    const Slot& slot = slots_[turn_];
    const char* doing = "sending a batch";
    check(cudaMemcpyAsync(slot.device.as<void>(), slot.host.get(), bytes, cudaMemcpyHostToDevice, transfers_.get()),
          doing);
    check(cudaEventRecord(slot.arrived.get(), transfers_.get()), doing);
    check(cudaStreamWaitEvent(compute_, slot.arrived.get(), 0), doing);
    check(cudaMemcpyAsync(batch_.as<void>(), slot.device.as<void>(), bytes, cudaMemcpyDeviceToDevice, compute_), doing);
    check(cudaEventRecord(slot.taken.get(), compute_), doing);
    turn_ = (turn_ + 1) % slots_.size();
  }

  const std::byte* address() const override { return batch_.as<std::byte>(); }

 private:
  struct Slot {
    PinnedMemory host;
    Buffer device;
    OwnedEvent arrived;
    OwnedEvent taken;  // after it, both buffers are free again
  };

  cudaStream_t compute_;
  OwnedStream transfers_ = make_stream();
  Buffer batch_;
  std::array<Slot, 4> slots_;
  std::size_t turn_ = 0;
};

}  // namespace din::cuda
