#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <type_traits>

#include "io/files.h"

namespace din {

/// Returns `bytes` of zeros. With a `folder`, they are a mapped file without a name there, which the system can page
/// out and which ends with the process. If that folder cannot hold them, a warning says so and they are plain memory.
std::shared_ptr<void> allocate_pages(std::size_t bytes, const Path& folder);

/// An array of a fixed size that may be larger than memory. It starts as zeros, and its copies share it.
///
/// Write it in order, and read it in any. The system writes a changed page back as a whole, so scattered writes to a
/// large file would each cost a page of disk traffic.
template <class T>
class PagedArray : public std::span<T> {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  PagedArray() = default;
  PagedArray(std::size_t count, const Path& folder) : PagedArray(allocate_pages(count * sizeof(T), folder), count) {}

  /// Returns these values in that folder, or themselves if there is none.
  PagedArray moved_to(const Path& folder) const {
    if (folder.empty()) return *this;
    PagedArray copy(this->size(), folder);
    std::copy(this->begin(), this->end(), copy.begin());
    return copy;
  }

  /// Forgets the values from `count` on.
  void shorten(std::size_t count) { static_cast<std::span<T>&>(*this) = this->first(count); }

 private:
  PagedArray(std::shared_ptr<void> pages, std::size_t count)
      : std::span<T>(static_cast<T*>(pages.get()), count), pages_(std::move(pages)) {}

  std::shared_ptr<void> pages_;
};

}  // namespace din
