#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>

#include "device/device.h"

namespace din {

/// The workspaces of a model's callers. On a CPU, one caller at a time gets the device's threads, and each other one
/// works on its own thread alone. On a GPU they take turns.
template <class Workspace>
class Workspaces {
 public:
  using Make = std::function<std::unique_ptr<Workspace>(Backends, ThreadPool&)>;

  /// Whoever uses `device` holds `turn`. Both must outlive this.
  Workspaces(Device& device, std::mutex& turn, Make make) : device_(device), turn_(turn), make_(std::move(make)) {}

  /// Returns `work(workspace, pool)`.
  template <class Work>
  auto with_one(const Work& work) {
    std::unique_lock turn(turn_, std::defer_lock);
    if (!device_.backends().are_one()) turn.lock();
    if (turn || turn.try_lock()) {
      if (!first_) first_ = make_(device_.backends(), *device_.pool);
      return work(*first_, *device_.pool);
    }
    Loan loan(*this);
    Spare& spare = loan.own.front();
    if (!spare.workspace) spare.workspace = make_(spare.device.backends(), *spare.device.pool);
    return work(*spare.workspace, *spare.device.pool);
  }

  ~Workspaces() {
    const std::scoped_lock turn(turn_);
    first_.reset();
  }

  Workspaces(const Workspaces&) = delete;
  Workspaces& operator=(const Workspaces&) = delete;

 private:
  struct Spare {
    Device device{1};
    std::unique_ptr<Workspace> workspace;
  };

  struct Loan {
    explicit Loan(Workspaces& lender) : all(lender) {
      if (const std::scoped_lock lock(all.mutex_); !all.spares_.empty())
        own.splice(own.end(), all.spares_, all.spares_.begin());
      if (own.empty()) own.emplace_back();
    }

    ~Loan() {
      const std::scoped_lock lock(all.mutex_);
      all.spares_.splice(all.spares_.begin(), own);
    }

    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;

    Workspaces& all;
    std::list<Spare> own;
  };

  Device& device_;
  std::mutex& turn_;
  Make make_;
  std::unique_ptr<Workspace> first_;
  std::mutex mutex_;
  std::list<Spare> spares_;
};

}  // namespace din
