#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/retrieval.cc"
#include <hwy/foreach_target.h>

#include "core/cpu/simd.h"
#include "layers/retrieval.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

using IntegerTag = hn::RebindToSigned<Tag>;

void encode(const EncodeEvents& args, ThreadPool& pool) {
  for_rows(pool, args.embeddings.live_rows(), [=](Index row) {
    const float* x = args.embeddings.row(row);
    const Index width = args.embeddings.width;
    std::uint32_t* code = args.codes.row(*args.first_row + row);
    if (args.projections.data == nullptr) {
      const float length = std::sqrt(dot(x, x, width));
      for_columns(width,
                  [&](auto at) { at.store(at.load(x) / (length > 0 ? length : 1), reinterpret_cast<float*>(code)); });
      return;
    }
    std::fill_n(code, args.codes.width, 0);
    for_columns(args.projections.width, [&](auto at) {
      Floats product = 0.0F;
      for (Index depth = 0; depth < width; ++depth)
        product = mul_add(at.load(args.projections.row(depth)), x[depth], product);
      std::array<std::uint8_t, 8> signs{};
      hn::StoreMaskBits(Tag(), hn::Gt(product.raw, hn::Zero(Tag())), signs.data());
      code[at.column / 32] |= static_cast<std::uint32_t>(signs[0] | signs[1] << 8) << at.column % 32;
    });
  });
}

/// Fills whole vectors: beyond the query's length, with more than any distance.
void measure(const FindNearest& args, const Query& query, std::int32_t* distances) {
  const IntegerTag tag;
  const std::int32_t* slots = args.slots + query.first;
  const auto* words = reinterpret_cast<const std::int32_t*>(args.codes.data);
  for (Index at = 0; args.by_cosine && at < query.length; ++at)
    distances[at] =
        args.distance_of(dot(args.unit_vector(slots[at]), args.unit_vector(query.target), args.codes.width));
  for (Index at = 0; !args.by_cosine && at < query.length; at += kLanes) {
    const auto own = hn::IfThenElseZero(hn::FirstN(tag, query.length - at), hn::LoadU(tag, slots + at));
    const auto firsts = hn::Mul(own, hn::Set(tag, static_cast<std::int32_t>(args.codes.width)));
    auto sum = hn::Zero(tag);
    for (Index word = 0; word < args.codes.width; ++word) {
      const auto differing = hn::Xor(hn::GatherIndex(tag, words + word, firsts),
                                     hn::Set(tag, words[query.target * args.codes.width + word]));
      sum = hn::Add(sum, hn::BitCast(tag, hn::PopulationCount(hn::BitCast(hn::RebindToUnsigned<Tag>(), differing))));
    }
    hn::StoreU(sum, tag, distances + at);
  }
  std::fill(distances + query.length, distances + round_up(query.length, kLanes), args.farthest() + 1);
}

struct NearestScratch {
  Output distances;

  NearestScratch(const FindNearest& args, ScratchAllocator& allocator)
      : distances(allocator.take_per_worker(args.longest)) {}
};

void find_nearest(const FindNearest& args, const NearestScratch& scratch, ThreadPool& pool) {
  pool.run_ranges(args.kept.rows, 4, [&](Index begin, Index end, int worker) HWY_FLATTEN {
    const IntegerTag tag;
    auto* distances = reinterpret_cast<std::int32_t*>(scratch.distances.row(worker));
    for (Index row = begin; row < end; ++row) {
      const Query query = args.queries[row];
      measure(args, query, distances);
      const auto within = [&](Index at, std::int32_t most) -> Index {
        return hn::CountTrue(tag, hn::Lt(hn::LoadU(tag, distances + at), hn::Set(tag, most + 1)));
      };
      const auto count_within = [&](std::int32_t most) {
        Index count = 0;
        for (Index at = 0; at < query.length; at += kLanes) count += within(at, most);
        return count;
      };
      const std::int32_t limit = args.limit(count_within);
      Index left = args.kept.width;
      Index ties = left - count_within(limit - 1);
      for (Index first = round_up(query.length, kLanes) - kLanes; left > 0; first -= kLanes) {
        if (within(first, limit) == 0) continue;
        for (Index at = first + kLanes - 1; at >= first; --at) {
          if (distances[at] < limit || (distances[at] == limit && ties-- > 0))
            args.kept.row(row)[--left] = static_cast<std::int32_t>(at);
        }
      }
    }
  });
}

}  // namespace

void add_retrieval_kernels(Kernels& kernels) {
  kernels.add(encode);
  kernels.add(find_nearest);
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_retrieval_kernels)
