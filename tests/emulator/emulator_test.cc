// The emulator is only worth having if it catches the faults that it is there for.
#include <gmock/gmock.h>

#include <array>
#include <vector>

#include "core/cuda/handles.h"
#include "core/cuda/warp_matrix.h"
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

/// Each lane stores one word, `stride` words after its neighbour's.
void store_apart(int stride) {
  store_shared(0, shared_memory<std::uint32_t>() + lane_in_warp() * stride);
  __syncthreads();
}

/// The warp loads one square, whose rows lie `pitch` words apart.
void load_square(int pitch) {
  std::uint32_t word = 0;
  load_squares<1, false>(shared_memory<std::uint32_t>() + lane_in_warp() % 8 * pitch, &word);
}

TEST_F(Emulator, CountsTheFurtherTurnsOfABankConflict) {
  const auto conflicts = [&](void (*kernel)(int), int distance) {
    const long before = din_emulator_controls()->bank_conflicts;
    launch(kernel, stream_, Grid{1, kWarp}, 4 << 10, distance);
    download();
    return din_emulator_controls()->bank_conflicts - before;
  };

  EXPECT_EQ(conflicts(store_apart, 0), 0) << "lanes share a word for nothing";
  EXPECT_EQ(conflicts(store_apart, 1), 0);
  EXPECT_EQ(conflicts(store_apart, 2), 1);
  EXPECT_EQ(conflicts(store_apart, 32), 31);
  EXPECT_EQ(conflicts(load_square, 20), 0);
  EXPECT_EQ(conflicts(load_square, 16), 3);
  EXPECT_EQ(conflicts(load_square, 32), 7);
}

/// Fills a square with 10 * row + column. Each lane writes the two numbers that it gets from a plain load, from a
/// transposed load, and from a transpose in the registers.
void read_square(float* out) {
  auto& square = *shared_memory<SharedMatrix<8, 1>>();
  square.fill<kWarp>([](int row, int column) { return static_cast<float>(10 * row + column); });
  __syncthreads();
  WarpFactor<3> loaded{};
  load_squares<1, false>(square.at(lane_in_warp() % 8, 0), &loaded.words[0][0]);
  load_squares<1, true>(square.at(lane_in_warp() % 8, 0), &loaded.words[1][0]);
  loaded.words[2][0] = transpose_square(loaded.words[0][0]);
  for (int at = 0; at < 6; ++at) out[6 * lane_in_warp() + at] = loaded.get(at / 2).cells[at % 2];
}

TEST_F(Emulator, SquaresHaveTheLayoutOfThePtxManual) {
  launch(read_square, stream_, Grid{1, kWarp}, sizeof(SharedMatrix<8, 1>), memory_);
  const Floats got = download();

  const auto of_lane = [&](std::size_t lane) { return std::vector(&got[6 * lane], &got[6 * lane + 6]); };
  EXPECT_THAT(of_lane(0), testing::ElementsAre(0, 1, 0, 10, 0, 10));
  EXPECT_THAT(of_lane(14), testing::ElementsAre(34, 35, 43, 53, 43, 53));
  EXPECT_THAT(of_lane(31), testing::ElementsAre(76, 77, 67, 77, 67, 77));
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
