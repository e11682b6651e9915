// NCCL's non-blocking communicators, between emulated GPUs in processes of one host. It faults on what NCCL's manual
// rules out: a call before the last has left ncclInProgress, ranks whose calls differ in order, count or type, a send
// and a receive outside a group, a stream that captures, and memory that is not the device's.
//
// A call reads its buffers once its own stream has got that far, and writes them only when somebody waits for that
// stream. As with the real one, a rank that has gone leaves the others waiting. With DIN_EMULATOR_ABORT_HANGS set, so
// does an abort.
#if __has_include(<nccl.h>)
#pragma GCC visibility push(default)
#include <nccl.h>
#pragma GCC visibility pop
#include <sys/un.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <future>
#include <list>

#include "dist/sockets.h"
#include "emulator/memory.h"
#include "emulator/runtime.h"

using din::Transfer;
using din::Transfers;
using din::emulator::fault;

namespace {

constexpr int kEveryone = -1;

struct Call {
  int peer;  // or kEveryone, for an all-reduce
  const void* source;
  void* target;
  std::size_t count;
  ncclDataType_t type;
  cudaStream_t stream;
  std::string bytes;

  std::size_t size() const { return count * (type == ncclFloat64 ? 8 : type == ncclFloat32 ? 4 : 1); }
};

int group_depth = 0;
ncclComm_t grouped_communicator = nullptr;

template <class T>
void add_into(std::string& total, const std::string& term) {
  for (std::size_t at = 0; at < total.size() / sizeof(T); ++at)
    reinterpret_cast<T*>(total.data())[at] += reinterpret_cast<const T*>(term.data())[at];
}

/// Each rank listens under a name of its own, and connects to those before it.
std::vector<int> connect_ranks(const std::string& job, int rank, int ranks) {
  const auto with_address = [&](int of, auto call, int socket) {
    sockaddr_un address{.sun_family = AF_UNIX};
    std::snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s-%d", job.c_str(), of);
    return call(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  };
  const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  if (!with_address(rank, bind, listener) || listen(listener, ranks) != 0) fault("NCCL: two processes have one rank");
  std::vector<int> sockets(ranks, -1);
  for (int peer = 0; peer < rank; ++peer) {
    sockets[peer] = socket(AF_UNIX, SOCK_STREAM, 0);
    while (!with_address(peer, connect, sockets[peer])) usleep(1000);
    send(sockets[peer], &rank, sizeof rank, 0);
  }
  for (int later = rank + 1; later < ranks; ++later) {
    const int socket = accept(listener, nullptr, nullptr);
    int peer = 0;
    recv(socket, &peer, sizeof peer, MSG_WAITALL);
    sockets.at(peer) = socket;
  }
  close(listener);
  return sockets;
}

}  // namespace

struct ncclComm {
  int rank;
  int ranks;
  std::unique_ptr<din::SocketWire> wire;
  std::vector<Call> calls;
  std::future<void> under_way;
  bool finalized = false;

  void exchange(Transfers transfers) const {
    din::for_own_transfers(transfers, rank, std::memcpy);
    std::erase_if(transfers, [&](const Transfer& transfer) { return transfer.peer == rank; });
    wire->start(transfers);
    try {
      wire->finish();
    } catch (const din::RunError&) {
      for (;;) pause();
    }
  }

  /// Both sides of each pair of calls must agree.
  void compare_calls() const {
    using Signature = std::array<std::size_t, 3>;
    std::list<Signature> own;
    std::list<std::pair<Signature, Signature>> received;  // and expected
    Transfers transfers;
    for (const Call& call : calls) {
      const Signature& signature = own.emplace_back(Signature{call.peer == kEveryone ? 1U : 0U, call.count, call.type});
      for (int peer = 0; peer < ranks; ++peer) {
        if (call.peer != peer && call.peer != kEveryone) continue;
        if (call.source != nullptr) transfers.push_back(Transfer::to(peer, &signature, sizeof signature));
        if (call.target != nullptr)
          transfers.push_back(
              Transfer::from(peer, &received.emplace_back(Signature{}, signature).first, sizeof signature));
      }
    }
    exchange(transfers);
    for (const auto& [theirs, ours] : received) {
      if (theirs != ours) fault("NCCL: the ranks' calls differ in order, count or type");
    }
  }

  void transport() {
    compare_calls();
    Transfers transfers;
    std::vector<std::string> terms(ranks, calls[0].bytes);
    for (Call& call : calls) {
      if (call.peer != kEveryone)
        transfers.push_back({call.peer, call.source != nullptr, call.bytes.data(), call.size()});
      for (int peer = 0; call.peer == kEveryone && peer < ranks; ++peer) {
        transfers.push_back(Transfer::to(peer, call.bytes.data(), call.size()));
        transfers.push_back(Transfer::from(peer, terms[peer].data(), call.size()));
      }
    }
    exchange(transfers);
    if (calls[0].peer != kEveryone) return;
    calls[0].bytes = terms.back();  // NCCL promises no order of the terms
    for (int peer = 0; peer + 1 < ranks; ++peer)
      (calls[0].type == ncclFloat64 ? add_into<double> : add_into<float>)(calls[0].bytes, terms[peer]);
  }

  ncclResult_t launch() {
    for (Call& call : calls) {
      if (call.stream != calls[0].stream) fault("NCCL: the stand-in takes one stream a group");
      din::emulator::run_queued_work(call.stream);
      const din::emulator::DeviceAccess access;
      call.bytes.resize(call.size());
      if (call.source != nullptr) std::memcpy(call.bytes.data(), call.source, call.size());
    }
    under_way = std::async(std::launch::async, [this] { transport(); });
    return ncclInProgress;
  }

  void require_ready() const {
    if (under_way.valid()) fault("NCCL: a call came while the communicator was ncclInProgress");
    if (finalized) fault("NCCL: a call came after ncclCommFinalize");
  }

  ncclResult_t add(Call call) {
    require_ready();
    if (call.stream == nullptr || call.peer >= ranks || call.count == 0) return ncclInvalidArgument;
    for (const void* buffer : {call.source, static_cast<const void*>(call.target)}) {
      if (buffer != nullptr && !din::emulator::on_device(buffer, call.size()))
        fault("NCCL: a buffer is not the device's");
    }
    if ((call.peer == kEveryone) != (group_depth == 0))
      fault("NCCL: sends and receives need a group, and sums take none here");
    calls.push_back(std::move(call));
    grouped_communicator = group_depth > 0 ? this : nullptr;
    return group_depth > 0 ? ncclSuccess : launch();
  }
};

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclInvalidUsage ? "invalid usage" : "invalid argument";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::snprintf(id->internal, sizeof id->internal, "din-emulated-nccl-%d", getpid());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank, ncclConfig_t* config) {
  if (config == nullptr || config->magic != 0xcafebeef || config->blocking != 0)
    fault("NCCL: the communicator would block");
  ncclComm* made = *comm = new ncclComm{rank, ranks};
  made->under_way = std::async(std::launch::async, [=, device = din::emulator::device_in_use()] {
    made->wire = std::make_unique<din::SocketWire>(rank, connect_ranks(id.internal, rank, ranks));
    std::vector<int> devices(ranks);
    Transfers transfers;
    for (int peer = 0; peer < ranks; ++peer)
      transfers.insert(transfers.end(), {Transfer::to(peer, &device, sizeof device),
                                         Transfer::from(peer, &devices[peer], sizeof device)});
    made->exchange(transfers);
    if (std::count(devices.begin(), devices.end(), device) > 1) fault("NCCL: two ranks have one GPU");
  });
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  const bool waits =
      comm->under_way.valid() && comm->under_way.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready;
  *state = waits ? ncclInProgress : ncclSuccess;
  if (waits || !comm->under_way.valid()) return ncclSuccess;
  comm->under_way.get();
  for (Call& call : std::exchange(comm->calls, {})) {
    if (call.target != nullptr)
      din::emulator::enqueue_kernel(call.stream, [call] { std::memcpy(call.target, call.bytes.data(), call.size()); });
  }
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  ++group_depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (group_depth == 0) return ncclInvalidUsage;
  return --group_depth == 0 && grouped_communicator != nullptr ? std::exchange(grouped_communicator, nullptr)->launch()
                                                               : ncclSuccess;
}

ncclResult_t ncclSend(const void* source, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return comm->add({peer, source, nullptr, count, type, stream});
}

ncclResult_t ncclRecv(void* target, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
  return comm->add({peer, nullptr, target, count, type, stream});
}

ncclResult_t ncclAllReduce(const void* source, void* target, size_t count, ncclDataType_t type, ncclRedOp_t operation,
                           ncclComm_t comm, cudaStream_t stream) {
  if (operation != ncclSum || (type != ncclFloat32 && type != ncclFloat64)) return ncclInvalidArgument;
  return comm->add({kEveryone, source, target, count, type, stream});
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  comm->require_ready();
  comm->finalized = true;
  comm->under_way = std::async(std::launch::async, [] {});
  return ncclInProgress;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (!comm->finalized || comm->under_way.valid())
    fault("NCCL: ncclCommDestroy would block before ncclCommFinalize has ended");
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  while (std::getenv("DIN_EMULATOR_ABORT_HANGS") != nullptr) pause();
  if (!comm->under_way.valid()) delete comm;
  return ncclSuccess;
}
#endif
