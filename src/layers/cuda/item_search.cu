#include "core/cuda/gemm.h"
#include "core/cuda/kernels.h"
#include "layers/item_search.h"

namespace din::cuda::item_search_kernels {
namespace {

struct SearchScratch {
  Output scores;  // [U, the items of one block]
  float* own;     // [U]: the targets' scores

  SearchScratch(const SearchItems& args, ScratchAllocator& allocator)
      : scores{nullptr, args.users.rows,
               std::min(args.items.rows, std::max<Index>((Index{1} << 24) / args.users.rows, 1024))},
        own(allocator.take<float>(args.users.rows)) {
    scores.data = allocator.take<float>(scores.size());
  }
};

/// Calls `visit(first item, items)` for each block, once its scores are queued.
template <class Visit>
void for_blocks(const SearchItems& args, const Output& scores, const Stream& stream, const Visit& visit) {
  for (Index first = 0; first < args.items.rows; first += scores.width) {
    const Index items = std::min(scores.width, args.items.rows - first);
    gemm(stream, args.users, Window(args.items).rows(first, items).transposed(), Window(scores).columns(0, items),
         false);
    visit(first, items);
  }
}

void note_own_scores(const SearchItems& args, const SearchScratch& scratch, Index first, Index items,
                     const Stream& stream) {
  for_items(stream, args.users.rows, [=] __device__(Index user) {
    const Index at = args.targets[user] - first;
    if (at >= 0 && at < items) scratch.own[user] = scratch.scores.row(user)[at];
    args.ranks[user] = 0;
  });
}

// A warp looks at 32 of a user's scores at a time. Its first lane enters the few that pass the worst so far.
void keep_best(const SearchItems& args, const SearchScratch& scratch, Index first, Index items, const Stream& stream) {
  for_items_by_warps(stream, args.users.rows, [=] __device__(Index user, int lane) {
    float* scores = scratch.scores.row(user);
    const FoundItem* worst = args.best.row(user);
    for (Index at = args.lists.begin(user) + lane; at < args.lists.end(user); at += kWarp) {
      if (args.excluded[at] >= first && args.excluded[at] < first + items)
        scores[args.excluded[at] - first] = -HUGE_VALF;
    }
    int rivals = 0;
    for (Index start = 0; start < items; start += kWarp) {
      __syncwarp();
      const bool counts = start + lane < items && (args.allowed == nullptr || args.allowed[first + start + lane] != 0);
      const float score = counts ? scores[start + lane] : -HUGE_VALF;
      if (args.targets != nullptr && score >= scratch.own[user]) ++rivals;
      unsigned passing = __ballot_sync(~0U, score > worst->score);
      for (Index item = start; lane == 0 && passing != 0; ++item, passing >>= 1) {
        if ((passing & 1) != 0 && scores[item] > worst->score)
          args.replace_worst(user, {scores[item], static_cast<std::int32_t>(first + item)});
      }
    }
    rivals = warp_sum(rivals);
    if (args.targets != nullptr && lane == 0) args.ranks[user] += rivals;
  });
}

// A target's score must have the very bits that the same product gives its rivals, so ranks take a first pass.
void search(const SearchItems& args, const SearchScratch& scratch, Stream& stream) {
  for_items(stream, args.best.size(), [=] __device__(Index at) { args.best.data[at] = {}; });
  if (args.targets != nullptr)
    for_blocks(args, scratch.scores, stream,
               [&](Index first, Index items) { note_own_scores(args, scratch, first, items, stream); });
  for_blocks(args, scratch.scores, stream,
             [&](Index first, Index items) { keep_best(args, scratch, first, items, stream); });
}

}  // namespace

void add(Kernels& kernels) { kernels.add(search); }

}  // namespace din::cuda::item_search_kernels
