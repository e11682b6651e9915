#include <cstdio>
#include <string>

#include "device/cuda/feed.h"
#include "device/kernel_list.h"
#include "device/module.h"

namespace din::cuda {

#define DIN_DECLARE(name) void add_##name##_kernels(KernelSet<Stream>& kernels);
DIN_FOR_EACH_KERNEL_FILE(DIN_DECLARE)
#undef DIN_DECLARE

namespace {

/// Device 0 of those that CUDA_VISIBLE_DEVICES shows.
std::string open_gpu() {
  int count = 0;
  check(cudaGetDeviceCount(&count), "looking for a GPU");
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, 0), "looking for a GPU");
  std::string gpu = std::string(properties.name) + ", sm_" + std::to_string(10 * properties.major + properties.minor);
  if (properties.major < 8) throw RunError("the GPU (" + gpu + ") is older than sm_80");
  check(cudaSetDevice(0), "opening the GPU");
  return gpu;
}

class CudaBackend : public Backend {
 public:
  CudaBackend() {
    // cuBLAS repeats its bits, and can be captured, only with a workspace of its own. Setting the stream resets it.
    constexpr std::size_t kWorkspaceBytes = std::size_t{32} << 20;
    const char* doing = "starting up";
    void* workspace = nullptr;
    check(cudaMalloc(&workspace, kWorkspaceBytes), doing);
    workspace_.reset(workspace);
    check(cublasCreate(&stream_.blas), doing);
    blas_.reset(stream_.blas);
    check(cublasSetStream(stream_.blas, stream_.handle), doing);
    check(cublasSetWorkspace(stream_.blas, workspace, kWorkspaceBytes), doing);

    KernelSet<Stream> set(kernels_, stream_);
#define DIN_ADD(name) add_##name##_kernels(set);
    DIN_FOR_EACH_KERNEL_FILE(DIN_ADD)
#undef DIN_ADD
  }
  ~CudaBackend() override { cudaStreamSynchronize(stream_.handle); }

  std::string name() const override { return "cuda"; }
  std::string description() const override { return gpu_; }
  int workers() const override { return 1; }
  const KernelTable& kernels() const override { return kernels_; }

  std::size_t free_bytes() const override {
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "asking for the free memory");
    return free;
  }

  std::byte* allocate(std::size_t bytes) override {
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, footprint(bytes));
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();  // or the next launch would report it again
      throw RunError("the GPU is out of memory: cannot allocate " + std::to_string(bytes >> 20) +
                     " MiB.\n  Lower the batch size or the tables' dim.");
    }
    check(status, "allocating memory");
    return static_cast<std::byte*>(memory);
  }

  void release(std::byte* memory) noexcept override {
    cudaStreamSynchronize(stream_.handle);
    cudaFree(memory);
  }

  void zero(void* target, std::size_t bytes) override {
    check(cudaMemsetAsync(target, 0, bytes, stream_.handle), "clearing memory");
  }
  void upload(void* target, const void* host, std::size_t bytes) override {
    copy(target, host, bytes, cudaMemcpyHostToDevice);
  }
  void download(void* host, const void* source, std::size_t bytes) override {
    copy(host, source, bytes, cudaMemcpyDeviceToHost);
  }

  std::unique_ptr<Feed> make_feed(std::size_t bytes) override {
    return std::make_unique<PrefetchingFeed>(*this, stream_.handle, bytes);
  }

  /// A step is a few dozen short kernels, so as a CUDA Graph it costs the host one call.
  Launch compile(std::vector<Launch> launches) override {
    std::vector<Launch> stages;
    stream_.between_graphs = [&](Launch on_host) {
      stages.push_back(end_graph());
      stages.push_back(std::move(on_host));
      begin_graph();
    };
    begin_graph();
    try {
      for (const Launch& launch : launches) launch();
    } catch (...) {
      cudaGraph_t graph = nullptr;
      if (cudaStreamEndCapture(stream_.handle, &graph) == cudaSuccess) cudaGraphDestroy(graph);
      throw;
    }
    stages.push_back(end_graph());
    return in_order(std::move(stages));
  }

 private:
  /// Relaxed, because cuBLAS may load its kernels on their first call.
  void begin_graph() const {
    check(cudaStreamBeginCapture(stream_.handle, cudaStreamCaptureModeRelaxed), "recording a step");
  }

  Launch end_graph() const {
    cudaGraph_t graph = nullptr;
    check(cudaStreamEndCapture(stream_.handle, &graph), "recording a step");
    const Owned<cudaGraph_t, cudaGraphDestroy> recorded(graph);
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiateWithFlags(&executable, graph, 0), "recording a step");
    const std::shared_ptr<CUgraphExec_st> step(executable, Destroy<cudaGraphExecDestroy>());
    return [step, stream = stream_.handle] { check(cudaGraphLaunch(step.get(), stream), "starting a step"); };
  }

  void copy(void* target, const void* source, std::size_t bytes, cudaMemcpyKind kind) const {
    check(cudaMemcpyAsync(target, source, bytes, kind, stream_.handle), "copying");
    check(cudaStreamSynchronize(stream_.handle), "running queued work");
  }

  std::string gpu_ = open_gpu();
  OwnedStream compute_ = make_stream();
  Owned<void*, cudaFree> workspace_;
  Owned<cublasHandle_t, cublasDestroy> blas_;
  Stream stream_{compute_.get(), nullptr};
  KernelTable kernels_;
};

}  // namespace
}  // namespace din::cuda

din::Backend* DIN_MODULE_ENTRY(char* error, std::size_t error_size) noexcept {
  try {
    return new din::cuda::CudaBackend();
  } catch (const std::exception& failure) {
    std::snprintf(error, error_size, "%s", failure.what());
    return nullptr;
  }
}
