// The views that kernels receive. All are plain structs, and their pointers are the back end's addresses.
//
// Shapes use one set of letters everywhere: B rows, N history positions in the batch, E the width of one event's
// embeddings, H hidden units, W any other width.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define DIN_HOST_DEVICE __host__ __device__
#else
#define DIN_HOST_DEVICE
#endif

namespace din {

using Index = std::int64_t;

DIN_HOST_DEVICE constexpr Index ceil_div(Index count, Index size) { return (count + size - 1) / size; }
DIN_HOST_DEVICE constexpr Index round_up(Index count, Index size) { return ceil_div(count, size) * size; }
constexpr std::size_t float_bytes(Index count) { return static_cast<std::size_t>(count) * sizeof(float); }

/// A row-major matrix without gaps.
///
/// Where the number of rows differs between batches, `rows` is a capacity and `live` points to the true count, so
/// that one recorded step serves many batches. Rows past the count hold garbage.
template <class T>
struct Matrix {
  T* data = nullptr;
  Index rows = 0;
  Index width = 0;
  const std::int32_t* live = nullptr;

  DIN_HOST_DEVICE T* row(Index index) const { return data + index * width; }
  DIN_HOST_DEVICE Index size() const { return rows * width; }
  /// Only a kernel may ask: the count lies in the back end's memory.
  DIN_HOST_DEVICE Index live_rows() const { return live != nullptr ? *live : rows; }
};

using Input = Matrix<const float>;
using Output = Matrix<float>;

/// An input whose rows may be repeats, which are stored once: row i is row sources[i] of `distinct`.
struct Repeated : Input {
  const std::int32_t* sources = nullptr;  // null: it is a plain input
  Input distinct;

  DIN_HOST_DEVICE Index source(Index index) const { return sources != nullptr ? sources[index] : index; }
  DIN_HOST_DEVICE const float* row(Index index) const { return data + source(index) * width; }
};

/// Where a backward kernel leaves a gradient. The first writer overwrites and later ones add, so nothing is zeroed.
struct Gradient : Output {
  bool add = false;

  DIN_HOST_DEVICE void put(Index at, float value) const { data[at] = add ? data[at] + value : value; }
};

/// Lists laid end to end: list b owns the positions from offsets[b] up to offsets[b + 1].
struct Segments {
  const std::int32_t* offsets = nullptr;  // [count + 1]
  Index count = 0;
  const std::int32_t* owners = nullptr;  // [N]: each position's list, if Pass::indexed_segments() wrote them out

  DIN_HOST_DEVICE Index begin(Index list) const { return offsets[list]; }
  DIN_HOST_DEVICE Index end(Index list) const { return offsets[list + 1]; }
  DIN_HOST_DEVICE Index positions() const { return offsets[count]; }

  /// The list that holds `position`, which is below positions().
  DIN_HOST_DEVICE Index owner(Index position) const {
    if (owners != nullptr) return owners[position];
    Index low = 0;
    for (Index high = count; high - low > 1;) {
      const Index middle = (low + high) / 2;
      (offsets[middle] <= position ? low : high) = middle;
    }
    return low;
  }
};

}  // namespace din
