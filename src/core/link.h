#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/tensor.h"

namespace din {

/// Bytes on their way to another rank, or from it. Between two ranks, sends and receives pair up in order, and a pair's
/// sizes are equal. A rank may send to itself.
struct Transfer {
  int peer;
  bool sends;
  void* data;
  std::size_t bytes;

  static Transfer to(int peer, const void* data, std::size_t bytes) {
    return {peer, true, const_cast<void*>(data), bytes};
  }
  static Transfer from(int peer, void* data, std::size_t bytes) { return {peer, false, data, bytes}; }
};

using Transfers = std::vector<Transfer>;

/// Calls `copy(target, source, bytes)` for what `rank` sends to itself.
template <class Copy>
void for_own_transfers(const Transfers& transfers, int rank, const Copy& copy) {
  auto receipt = transfers.begin();
  for (const Transfer& sent : transfers) {
    if (sent.peer != rank || !sent.sends) continue;
    while (receipt->peer != rank || receipt->sends) ++receipt;
    if (sent.bytes > 0) copy(receipt->data, sent.data, sent.bytes);
    ++receipt;
  }
}

/// The collectives on a back end's memory. All ranks make the same calls in the same order. Like kernels, they take
/// effect after the work queued before them, though perhaps after they return.
class Link {
 public:
  virtual ~Link() = default;

  virtual void exchange(const Transfers& transfers) = 0;
  /// Starts to replace values by their sums over the ranks, with the same bits on all. Until finish_sum(), other work
  /// may run beside it, but no other collective.
  virtual void start_sum(std::span<float> values) = 0;
  virtual void start_sum(std::span<double> values) = 0;
  virtual void finish_sum() = 0;
  /// Gives up what is under way, so that the process can end. Any thread may call it.
  virtual void abort() = 0;

  template <class T>
  void sum(std::span<T> values) {
    start_sum(values);
    finish_sum();
  }
};

/// What a back end needs to find the others.
struct LinkOptions {
  int rank;
  int ranks;
  std::function<std::vector<std::string>(const std::string&)> all_gather;
};

/// The `index`-th of `parts` runs of nearly equal length. The longer ones come first.
template <class T>
std::span<T> share_of(std::span<T> all, Index index, Index parts) {
  const Index least = std::ssize(all) / parts;
  const Index longer = std::ssize(all) % parts;
  return all.subspan(index * least + (index < longer ? index : longer), least + (index < longer ? 1 : 0));
}

}  // namespace din
