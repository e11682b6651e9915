#pragma once

#include <gmock/gmock.h>

#include <optional>
#include <string>
#include <vector>

#include "core/recorder.h"
#include "device/device.h"
#include "emulator/controls.h"

namespace din::test {

/// Each instruction set that this CPU has, the emulator with its threads in both orders, and a real GPU.
std::vector<std::string> every_backend();
/// The best instruction set and all of CUDA's.
std::vector<std::string> main_backends();
std::vector<std::string> cuda_backends();

Device cpu_device(int threads = 2);
/// By a name from those lists. Absent if this build or machine lacks it; with DIN_REQUIRE_GPU set, a missing GPU
/// throws.
std::optional<Device> open_backend(const std::string& name);

/// Call it only while the emulator is open.
emulator::Controls& emulator_controls();

/// Opens the back end for a test, or reports a skip.
class WithBackend : public testing::Test {
 protected:
  void open(const std::string& name) {
    std::optional<Device> opened = open_backend(name);
    if (!opened) GTEST_SKIP() << name << " is not available here";
    device_ = std::move(*opened);
  }

  Backend& backend() const { return *device_.backend; }

  Device device_;
};

class OnBackend : public WithBackend, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override { open(GetParam()); }
};

/// One of some cases, which each have a `name`, on one of some back ends.
template <class Case>
class CaseOnBackend : public WithBackend, public testing::WithParamInterface<std::tuple<std::string, Case>> {
 protected:
  void SetUp() override { open(std::get<0>(this->GetParam())); }
  const Case& given() const { return std::get<1>(this->GetParam()); }
};

#define DIN_RUN_ON(Suite, backends) \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(backends), [](const auto& test) { return test.param; })

#define DIN_RUN_CASES_ON(Suite, backends, cases)                                        \
  INSTANTIATE_TEST_SUITE_P(                                                             \
      , Suite, testing::Combine(testing::ValuesIn(backends), testing::ValuesIn(cases)), \
      [](const auto& test) { return std::get<0>(test.param) + "_" + std::get<1>(test.param).name; })

/// Values on a back end, with guard bytes on both sides that read as NaN. read() checks the guards.
template <class T>
class Guarded {
 public:
  Guarded(Backend& backend, const std::vector<T>& values) : Guarded(backend, std::ssize(values)) {
    backend.upload(data(), values.data(), values.size() * sizeof(T));
  }
  /// Filled like the guards.
  Guarded(Backend& backend, Index count)
      : backend_(&backend), count_(count), buffer_(backend, count * sizeof(T) + 2 * kGuard) {
    const std::string poison(buffer_.bytes(), '\xFF');
    backend.upload(buffer_.as<void>(), poison.data(), poison.size());
  }

  T* data() const { return reinterpret_cast<T*>(buffer_.as<char>() + kGuard); }

  std::vector<T> read() const {
    std::string bytes(buffer_.bytes(), 0);
    backend_->download(bytes.data(), buffer_.as<void>(), bytes.size());
    EXPECT_EQ(bytes.substr(0, kGuard) + bytes.substr(bytes.size() - kGuard), std::string(2 * kGuard, '\xFF'))
        << "a kernel wrote outside its buffer";
    std::vector<T> values(count_);
    backend_->download(values.data(), data(), values.size() * sizeof(T));
    return values;
  }

 private:
  static constexpr std::size_t kGuard = 256;

  Backend* backend_;
  Index count_;
  Buffer buffer_;
};

/// Plans a script, runs it once in an arena full of NaN, and checks that it wrote nothing between the arena's blocks.
void run_script(Backend& backend, const Script& script);

}  // namespace din::test
