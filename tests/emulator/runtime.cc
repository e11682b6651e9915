#include "emulator/runtime.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "emulator/controls.h"
#include "emulator/memory.h"

namespace {

using din::emulator::Work;

struct Queue {
  std::deque<Work> waiting;
  long queued = 0;

  void run_until(long count) {
    const din::emulator::DeviceAccess access;
    while (queued - static_cast<long>(waiting.size()) < count) {
      const Work work = std::move(waiting.front());
      waiting.pop_front();
      work();
    }
  }
};

constexpr int kDevices = 4;  // each process has the memory of one
int current_device = 0;
int captures = 0;

}  // namespace

struct CUstream_st {
  std::shared_ptr<Queue> queue = std::make_shared<Queue>();
  std::optional<std::vector<Work>> capture;

  cudaError_t add(Work work) {
    if (capture) {
      capture->push_back(std::move(work));
    } else {
      queue->waiting.push_back(std::move(work));
      ++queue->queued;
    }
    return cudaSuccess;
  }
};

/// A point in a queue, or nothing before the first record.
struct CUevent_st {
  std::shared_ptr<Queue> queue;
  long count = 0;

  void wait() const {
    if (queue) queue->run_until(count);
  }
};

struct CUgraph_st {
  std::vector<Work> nodes;
};

struct CUgraphExec_st {
  std::shared_ptr<const std::vector<Work>> nodes;  // a launch that is still queued outlives the handle
};

din::emulator::Controls* din_emulator_controls() {
  static din::emulator::Controls controls;
  return &controls;
}

namespace din::emulator {

cudaError_t enqueue_kernel(cudaStream_t stream, Work work) {
  if (stream == nullptr) fault("a kernel went to the default stream");
  return stream->add([work = std::move(work)] {
    ++din_emulator_controls()->kernels;
    work();
  });
}

void run_queued_work(cudaStream_t stream) {
  if (stream->capture) fault("a stream was waited for while it captured");
  stream->queue->run_until(stream->queue->queued);
}

int device_in_use() { return current_device; }

void fault(const char* message) {
  std::fprintf(stderr, "emulated GPU: %s\n", message);
  std::abort();
}

}  // namespace din::emulator

using din::emulator::on_device;

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaErrorStreamCaptureUnsupported) return "operation not permitted when stream is capturing";
  if (error == cudaErrorInvalidConfiguration) return "invalid configuration argument";
  return error == cudaErrorMemoryAllocation ? "out of memory" : "invalid argument";
}

cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaSetDevice(int device) {
  current_device = device;
  return device < kDevices ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = kDevices;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {};
  std::snprintf(properties->name, sizeof properties->name, "emulator");
  properties->major = 8;
  properties->minor = 6;
  properties->uuid.bytes[0] = static_cast<char>(device);
  return device < kDevices ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const long pretended = din_emulator_controls()->free_bytes;
  *free = pretended < 0 ? din::emulator::free_device_bytes() : pretended;
  *total = din::emulator::kDeviceBytes;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  if (captures > 0) return cudaErrorStreamCaptureUnsupported;
  ++din_emulator_controls()->allocations;
  *memory = din::emulator::allocate_device(bytes);
  return *memory != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFree(void* memory) {
  if (captures > 0) return cudaErrorStreamCaptureUnsupported;
  return memory == nullptr || din::emulator::free_device(memory) ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaMallocHost(void** memory, size_t bytes) {
  *memory = std::memset(std::malloc(bytes), 0xFF, bytes);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* memory) {
  std::free(memory);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* target, int value, size_t bytes, cudaStream_t stream) {
  if (!on_device(target, bytes)) return cudaErrorInvalidValue;
  return stream->add([=] { std::memset(target, value, bytes); });
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  if (bytes == 0) return cudaSuccess;
  if (on_device(target, bytes) != (kind != cudaMemcpyDeviceToHost)) return cudaErrorInvalidValue;
  if (on_device(source, bytes) != (kind != cudaMemcpyHostToDevice)) return cudaErrorInvalidValue;
  if (kind != cudaMemcpyDeviceToDevice) din_emulator_controls()->bytes_copied += static_cast<long>(bytes);
  return stream->add([=] { std::memcpy(target, source, bytes); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  *stream = new CUstream_st;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  stream->queue->run_until(stream->queue->queued);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (stream->capture) return cudaErrorStreamCaptureUnsupported;
  ++din_emulator_controls()->synchronisations;
  stream->queue->run_until(stream->queue->queued);
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  if (stream->capture) return cudaErrorStreamCaptureUnsupported;
  return stream->add([as_recorded = *event] { as_recorded.wait(); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  if (stream->capture) return cudaErrorStreamCaptureUnsupported;
  *event = {stream->queue, stream->queue->queued};
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  if (captures > 0) return cudaErrorStreamCaptureUnsupported;
  event->wait();
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  if (stream->capture) return cudaErrorIllegalState;
  stream->capture.emplace();
  ++captures;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  if (!stream->capture) return cudaErrorIllegalState;
  *graph = new CUgraph_st{std::move(*stream->capture)};
  stream->capture.reset();
  --captures;
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long) {
  *executable = new CUgraphExec_st{std::make_shared<const std::vector<Work>>(graph->nodes)};
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  ++din_emulator_controls()->graph_launches;
  return stream->add([nodes = executable->nodes] {
    for (const Work& node : *nodes) node();
  });
}
