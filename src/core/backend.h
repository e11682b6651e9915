#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/kernel.h"

namespace din {

/// Carries batches from the host to one fixed address of the back end.
class Feed {
 public:
  virtual ~Feed() = default;

  /// Host memory for the next batch. Waits only if the back end is several batches behind.
  virtual std::byte* next() = 0;
  /// Work queued after this call finds the first `bytes` of that memory at address().
  virtual void send(std::size_t bytes) = 0;
  virtual const std::byte* address() const = 0;
};

/// Memory and kernels of one device. Calls take effect in order, though perhaps after they return.
/// One thread uses a back end at a time. Failures throw RunError.
class Backend {
 public:
  virtual ~Backend() = default;

  /// "cpu" or "cuda".
  virtual std::string name() const = 0;
  /// The hardware, for people.
  virtual std::string description() const = 0;
  virtual std::size_t free_bytes() const = 0;
  /// The CPU threads that may share one kernel.
  virtual int workers() const = 0;
  virtual const KernelTable& kernels() const = 0;

  /// Uninitialised memory, laid out as kAlignment promises.
  virtual std::byte* allocate(std::size_t bytes) = 0;
  /// Waits for queued work first.
  virtual void release(std::byte* memory) noexcept = 0;
  virtual void zero(void* target, std::size_t bytes) = 0;
  /// These two return when the copy is complete.
  virtual void upload(void* target, const void* host, std::size_t bytes) = 0;
  virtual void download(void* host, const void* source, std::size_t bytes) = 0;

  virtual std::unique_ptr<Feed> make_feed(std::size_t bytes) = 0;
  /// Joins kernel calls into one, which may be run any number of times.
  virtual Launch compile(std::vector<Launch> launches) = 0;
};

/// Owns memory of a back end, which must outlive it.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Backend& backend, std::size_t bytes) : memory_(backend.allocate(bytes), Release{&backend}), bytes_(bytes) {}

  static Buffer zeros(Backend& backend, std::size_t bytes) {
    Buffer buffer(backend, bytes);
    backend.zero(buffer.memory_.get(), bytes);
    return buffer;
  }

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(memory_.get());
  }
  std::size_t bytes() const { return bytes_; }

 private:
  struct Release {
    Backend* backend;
    void operator()(std::byte* memory) const { backend->release(memory); }
  };

  std::unique_ptr<std::byte, Release> memory_{nullptr, Release{nullptr}};
  std::size_t bytes_ = 0;
};

}  // namespace din
