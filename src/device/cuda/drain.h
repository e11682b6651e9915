#pragma once

#include <array>

#include "core/backend.h"
#include "core/cuda/handles.h"

namespace din::cuda {

/// A short copy on the device sets a step's results aside. They then cross the bus on a stream of their own, while the
/// next step computes.
class OverlappedDrain : public Drain {
 public:
  OverlappedDrain(Backend& backend, cudaStream_t compute, std::size_t bytes)
      : compute_(compute), kept_(backend, bytes) {
    for (Slot& slot : slots_) slot = {make_pinned(bytes), make_event()};
  }
  ~OverlappedDrain() override { cudaStreamSynchronize(transfers_.get()); }

  void fetch(const void* source, std::size_t bytes) override {
    const Slot& slot = slots_[fetched_++ % 2];
    const char* doing = "fetching a batch's rows";
    check(cudaStreamWaitEvent(compute_, slots_[fetched_ % 2].arrived.get(), 0), doing);  // the last fetch reads kept_
    check(cudaMemcpyAsync(kept_.as<void>(), source, bytes, cudaMemcpyDeviceToDevice, compute_), doing);
    check(cudaEventRecord(set_aside_.get(), compute_), doing);
    check(cudaStreamWaitEvent(transfers_.get(), set_aside_.get(), 0), doing);
    check(cudaMemcpyAsync(slot.host.get(), kept_.as<void>(), bytes, cudaMemcpyDeviceToHost, transfers_.get()), doing);
    check(cudaEventRecord(slot.arrived.get(), transfers_.get()), doing);
  }

  const std::byte* next() override {
    const Slot& slot = slots_[taken_++ % 2];
    check(cudaEventSynchronize(slot.arrived.get()), "waiting for a batch's rows");
    return slot.host.get();
  }

  const std::byte* address() const override { return kept_.as<std::byte>(); }

 private:
  struct Slot {
    PinnedMemory host;
    OwnedEvent arrived;
  };

  cudaStream_t compute_;
  OwnedStream transfers_ = make_stream();
  OwnedEvent set_aside_ = make_event();
  Buffer kept_;
  std::array<Slot, 2> slots_;
  std::size_t fetched_ = 0;
  std::size_t taken_ = 0;
};

}  // namespace din::cuda
