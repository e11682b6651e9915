// The emulator is only worth having if it catches the faults that it is there for.
#include <gmock/gmock.h>

#include <array>

#include "core/cuda/handles.h"
#include "core/cuda/threads.h"
#include "emulator/controls.h"

namespace din::cuda {
namespace {

using testing::Each;
using testing::IsNan;

class Emulator : public testing::Test {
 protected:
  using Floats = std::array<float, kBlockThreads>;

  Emulator() { check(cudaMalloc(reinterpret_cast<void**>(&memory_), sizeof(Floats)), "allocating"); }
  ~Emulator() override {
    cudaStreamSynchronize(stream_.handle);
    cudaFree(memory_);
    din_emulator_controls()->reversed = false;
  }

  Floats download() const {
    Floats values{};
    check(cudaMemcpyAsync(values.data(), memory_, sizeof values, cudaMemcpyDeviceToHost, stream_.handle), "copying");
    check(cudaStreamSynchronize(stream_.handle), "waiting");
    return values;
  }

  OwnedStream owned_ = make_stream();
  Stream stream_{owned_.get(), nullptr};
  float* memory_ = nullptr;
};

void broadcast(float* out, int writer, bool with_barrier) {
  if (thread_in_block() == writer) *shared_memory<float>() = 7;
  if (with_barrier) __syncthreads();
  out[thread_in_block()] = *shared_memory<float>();
}

TEST_F(Emulator, NewMemoryHoldsNan) { EXPECT_THAT(download(), Each(IsNan())); }

TEST_F(Emulator, MissingBarrierShowsInOneOfTheTwoOrders) {
  for (const bool reversed : {false, true}) {
    din_emulator_controls()->reversed = reversed;
    launch(broadcast, stream_, 1, sizeof(float), memory_, 0, true);
    EXPECT_THAT(download(), Each(7.0F));
    launch(broadcast, stream_, 1, sizeof(float), memory_, 0, false);
    EXPECT_EQ(std::isnan(download().back()), reversed);
  }
}

TEST_F(Emulator, WorkWaitsForASynchronisation) {
  const long before = din_emulator_controls()->kernels;
  launch(broadcast, stream_, 1, sizeof(float), memory_, 0, true);
  EXPECT_EQ(din_emulator_controls()->kernels, before);
  download();
  EXPECT_EQ(din_emulator_controls()->kernels, before + 1);
}

TEST_F(Emulator, ShufflesSumEachWarpApart) {
  for_items(stream_, kBlockThreads, [out = memory_](Index at) { out[at] = warp_sum(static_cast<float>(at)); });
  const Floats sums = download();
  EXPECT_EQ(sums[31], 496);
  EXPECT_EQ(sums[32], 496 + 32 * 32);
}

TEST_F(Emulator, CaptureRefusesAllocationAndSynchronisation) {
  void* more = nullptr;
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamBeginCapture(stream_.handle, cudaStreamCaptureModeRelaxed), cudaSuccess);
  EXPECT_EQ(cudaMalloc(&more, 4), cudaErrorStreamCaptureUnsupported);
  EXPECT_EQ(cudaStreamSynchronize(stream_.handle), cudaErrorStreamCaptureUnsupported);
  ASSERT_EQ(cudaStreamEndCapture(stream_.handle, &graph), cudaSuccess);
  cudaGraphDestroy(graph);
}

TEST_F(Emulator, LaunchesPastTheLimitsAreRefused) {
  EXPECT_THROW(launch(broadcast, stream_, 0, 4, memory_, 0, true), RunError);
  EXPECT_THROW(launch(broadcast, stream_, 1, 100 << 10, memory_, 0, true), RunError);
}

using EmulatorDeathTest = Emulator;

TEST_F(EmulatorDeathTest, HostCannotReadDeviceMemory) {
  EXPECT_DEATH(std::printf("%f", *static_cast<volatile float*>(memory_)), "");
}

TEST_F(EmulatorDeathTest, BarrierThatOnlySomeThreadsReachIsAFault) {
  const auto diverge = [&] {
    for_items(stream_, 5, [](Index) { __syncthreads(); });
    download();
  };
  EXPECT_DEATH(diverge(), "only some threads");
}

}  // namespace
}  // namespace din::cuda
