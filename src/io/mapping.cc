#include "io/mapping.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "core/errors.h"
#include "core/kernel.h"

namespace din {

MappedFile::MappedFile(const InputFile& file) : size_(file.size()) {
  if (size_ == 0) return;
  void* address = mmap(nullptr, size_ + kAlignment, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED ||
      mmap(address, size_, PROT_READ, MAP_SHARED | MAP_FIXED, file.descriptor(), 0) == MAP_FAILED) {
    const char* reason = std::strerror(errno);
    if (address != MAP_FAILED) munmap(address, size_ + kAlignment);
    throw InputError(fmt::format("{}: cannot map: {}.", file.path().string(), reason));
  }
  data_ = static_cast<std::byte*>(address);
}

MappedFile::~MappedFile() {
  if (size_ > 0) munmap(data_, size_ + kAlignment);
}

void MappedFile::release(std::size_t offset, std::size_t size) const {
  if (size_ > 0) madvise(data_ + offset, std::min(size, size_ - offset), MADV_DONTNEED);
}

}  // namespace din
