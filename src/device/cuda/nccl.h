// The collectives between GPUs. NCCL is loaded on first use, and a build without its header says so then.
#pragma once

#include "core/cuda/handles.h"
#include "core/link.h"

#if __has_include(<nccl.h>)
#include <nccl.h>

#include <cstdlib>
#include <cstring>
#include <exception>
#include <mutex>
#include <thread>

#include "core/cuda/vendor.h"

#ifndef DIN_NCCL_LIBRARY
#define DIN_NCCL_LIBRARY "libnccl.so.2"
#endif
#define DIN_NCCL(name) DIN_VENDOR_FUNCTION(DIN_NCCL_LIBRARY, name, "Training on several GPUs needs NCCL 2.14 or later.")

namespace din::cuda {

/// The communicator is non-blocking, so no call waits for another rank and the watchdog can always abort it. It has a
/// stream of its own. Nothing of it is captured: each rank records its steps at other times, and NCCL would need all
/// to capture together.
class NcclLink : public Link {
 public:
  NcclLink(const LinkOptions& options, cudaStream_t compute) : compute_(compute) {
    // The NVLS algorithms add inside the NVLink switch, in an order that need not repeat.
    // A value in the environment stands. One in nccl.conf does not, since NCCL prefers the environment.
    setenv("NCCL_ALGO", "^NVLS,NVLSTree", /*overwrite=*/0);
    ncclUniqueId id{};
    if (options.rank == 0) check(DIN_NCCL(ncclGetUniqueId)(&id));
    std::memcpy(&id, options.all_gather({id.internal, sizeof id})[0].data(), sizeof id);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    check(DIN_NCCL(ncclCommInitRankConfig)(&communicator_, options.ranks, id, options.rank, &config));
    wait_until_ready();
  }

  ~NcclLink() override {
    try {
      if (std::uncaught_exceptions() == 0) close();
    } catch (const RunError&) {  // NOLINT(bugprone-empty-catch): every result is in hand, and an abort frees the rest
    }
    give_up();
  }

  void exchange(const Transfers& transfers) override {
    follow(stream_.get(), compute_);
    call([&] {
      check(DIN_NCCL(ncclGroupStart)());
      for (const auto& [peer, sends, data, bytes] : transfers) {
        if (bytes == 0) continue;
        check(sends ? DIN_NCCL(ncclSend)(data, bytes, ncclUint8, peer, communicator_, stream_.get())
                    : DIN_NCCL(ncclRecv)(data, bytes, ncclUint8, peer, communicator_, stream_.get()));
      }
      check(DIN_NCCL(ncclGroupEnd)());
    });
    follow(compute_, stream_.get());
  }

  void start_sum(std::span<float> values) override { all_reduce(values.data(), values.size(), ncclFloat32); }
  void start_sum(std::span<double> values) override { all_reduce(values.data(), values.size(), ncclFloat64); }
  void finish_sum() override { follow(compute_, stream_.get()); }

  void abort() override { give_up(); }

 private:
  static void check(ncclResult_t status) {
    if (status == ncclSuccess || status == ncclInProgress) return;
    throw RunError(std::string("NCCL failed: ") + DIN_NCCL(ncclGetErrorString)(status) +
                   ".\n  NCCL_DEBUG=WARN shows more.");
  }

  void close() {
    cuda::check(cudaStreamSynchronize(stream_.get()), "waiting for NCCL");
    call([&] { check(DIN_NCCL(ncclCommFinalize)(communicator_)); });
    locked([&] { check(DIN_NCCL(ncclCommDestroy)(std::exchange(communicator_, nullptr))); });
  }

  void give_up() {
    const std::scoped_lock lock(mutex_);
    if (communicator_ != nullptr) abort_(std::exchange(communicator_, nullptr));
  }

  /// NCCL allows no abort while another thread is within one of its calls.
  template <class Calls>
  void locked(const Calls& calls) {
    const std::scoped_lock lock(mutex_);
    if (communicator_ == nullptr) throw RunError("NCCL has been aborted.");
    calls();
  }

  /// Only then has the work been queued on the stream, and may another call follow.
  void wait_until_ready() {
    for (ncclResult_t state = ncclInProgress; state == ncclInProgress; std::this_thread::yield()) {
      locked([&] { check(DIN_NCCL(ncclCommGetAsyncError)(communicator_, &state)); });
      check(state);
    }
  }

  template <class Calls>
  void call(const Calls& calls) {
    locked(calls);
    wait_until_ready();
  }

  void all_reduce(void* values, std::size_t count, ncclDataType_t type) {
    follow(stream_.get(), compute_);
    call([&] { check(DIN_NCCL(ncclAllReduce)(values, values, count, type, ncclSum, communicator_, stream_.get())); });
  }

  void follow(cudaStream_t follower, cudaStream_t leader) const {
    cuda::check(cudaEventRecord(event_.get(), leader), "ordering NCCL's work");
    cuda::check(cudaStreamWaitEvent(follower, event_.get(), 0), "ordering NCCL's work");
  }

  decltype(&ncclCommAbort) abort_ = DIN_NCCL(ncclCommAbort);  // found now, since the destructor must not fail
  cudaStream_t compute_;
  OwnedStream stream_ = make_stream();
  OwnedEvent event_ = make_event();
  std::mutex mutex_;
  ncclComm_t communicator_ = nullptr;
};

inline std::unique_ptr<Link> make_nccl_link(const LinkOptions& options, cudaStream_t compute) {
  return std::make_unique<NcclLink>(options, compute);
}

}  // namespace din::cuda
#else
namespace din::cuda {

inline std::unique_ptr<Link> make_nccl_link(const LinkOptions&, cudaStream_t) {
  throw RunError(
      "this build has no NCCL, which training on several GPUs needs.\n  Install libnccl-dev, and build again.");
}

}  // namespace din::cuda
#endif
