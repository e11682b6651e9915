#include "io/paged_array.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>

#include "core/log.h"

namespace din {

namespace {

void* map_unnamed_file(std::size_t bytes, const Path& folder) {
  const int file = open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  // The blocks are taken now, since a write to a mapping on a full disk would end the process.
  int error = file < 0 ? errno : posix_fallocate(file, 0, static_cast<off_t>(bytes));
  void* pages = error == 0 ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
  if (error == 0 && pages == MAP_FAILED) error = errno;
  if (file >= 0) close(file);
  static std::atomic<bool> has_warned = false;
  if (error != 0 && !has_warned.exchange(true)) {
    log_warning("{} cannot hold working files, so they take memory instead: {}.\n  Name another folder in data.cache.",
                folder.string(), std::strerror(error));
  }
  return pages;
}

}  // namespace

std::shared_ptr<void> allocate_pages(std::size_t bytes, const Path& folder) {
  if (bytes == 0) return nullptr;
  void* pages = folder.empty() ? MAP_FAILED : map_unnamed_file(bytes, folder);
  if (pages == MAP_FAILED) {
    pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) throw std::bad_alloc();
    madvise(pages, bytes, MADV_HUGEPAGE);
  }
  return {pages, [bytes](void* address) { munmap(address, bytes); }};
}

}  // namespace din
