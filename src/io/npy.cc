#include "io/npy.h"

#include <cinttypes>
#include <cstdio>
#include <cstring>

#include "core/errors.h"
#include "core/log.h"
#include "core/raw_bytes.h"

namespace din {

// The file starts with a mark, two bytes of version, and the size of a header, which is a Python dictionary as text.
NpyMatrix::NpyMatrix(const Path& path) : file_(path) {
  const auto require = [&](bool holds, std::string_view cause) {
    if (!holds)
      throw InputError(
          fmt::format("{}: {}.\n  Write it with numpy.save(file, vectors.astype('float32')).", path.string(), cause));
  };
  const std::string_view bytes = raw_bytes(file_.bytes());
  require(bytes.size() >= 12 && bytes.starts_with("\x93NUMPY"), "it is no .npy file");
  const std::size_t start = bytes[6] == 1 ? 10 : 12;
  std::uint32_t size = 0;
  std::memcpy(&size, bytes.data() + 8, start - 8);
  require(start + size <= bytes.size(), "it is cut short");
  const std::string header(bytes.substr(start, size));
  is_double_ = header.find("'<f8'") != header.npos;
  require(is_double_ || header.find("'<f4'") != header.npos, "it holds neither float32 nor float64");
  is_by_column_ = header.find("'fortran_order': True") != header.npos;
  char end = 0;
  const char* shape = header.c_str() + std::min(header.find("'shape'"), header.size());
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): nine digits cannot overflow.
  const int found = std::sscanf(shape, "'shape': (%9" SCNd64 ", %9" SCNd64 "%c", &rows_, &width_, &end);
  require(found == 3 && end == ')' && rows_ > 0 && width_ > 0, "it is no matrix with a row for each item");
  require(static_cast<Index>(bytes.size() - start - size) == rows_ * width_ * (is_double_ ? 8 : 4),
          "its size is not that of its shape");
  values_ = file_.bytes().data() + start + size;
}

float NpyMatrix::at(Index row, Index column) const {
  const Index index = is_by_column_ ? column * rows_ + row : row * width_ + column;
  const auto value_at = [&](auto value) {
    std::memcpy(&value, values_ + index * sizeof value, sizeof value);
    return static_cast<float>(value);
  };
  return is_double_ ? value_at(double{}) : value_at(float{});
}

}  // namespace din
