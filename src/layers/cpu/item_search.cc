#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/item_search.cc"
#include <hwy/foreach_target.h>

#include <array>

#include "core/cpu/gemm.h"
#include "core/cpu/simd.h"
#include "layers/item_search.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

constexpr Index kTileUsers = 64;
constexpr Index kBlockItems = 96;

struct SearchScratch {
  Output users;   // for each worker, [E, kTileUsers]
  Output scores;  // for each worker, [kBlockItems, kTileUsers]

  SearchScratch(const SearchItems& args, ScratchAllocator& allocator)
      : users(allocator.take_per_worker(args.users.width * kTileUsers)),
        scores(allocator.take_per_worker(kBlockItems * kTileUsers)) {}
};

/// Each user of a tile has one lane, so one comparison says whether an item enters any of their lists.
class UserTile {
 public:
  UserTile(const SearchItems& args, Index first, Index count, float* users, float* scores)
      : args_(args), first_(first), count_(count), users_(users), scores_(scores) {
    transpose({args.users.row(first), args.users.width}, count, args.users.width, {users, kTileUsers});
    std::fill(args.best.row(first), args.best.row(first + count), FoundItem{});
    worst_.fill(HUGE_VALF);
    for (Index user = 0; user < count; ++user) {
      worst_[user] = -HUGE_VALF;
      next_excluded_[user] = args.lists.begin(first + user);
      if (args.targets == nullptr) continue;
      multiply(args.targets[first + user], 1);
      own_[user] = scores[user];
      args.ranks[first + user] = 0;
    }
  }

  void search() {
    for (Index item = 0; item < args_.items.rows; item += kBlockItems) {
      const Index items = std::min(kBlockItems, args_.items.rows - item);
      multiply(item, items);
      strike_out(item, items);
      if (args_.targets != nullptr) count_rivals(item, items);
      keep_best(item, items);
    }
  }

 private:
  void multiply(Index item, Index items) const {
    gemm({items,
          count_,
          args_.items.width,
          as_is(args_.items.row(item), args_.items.width),
          {users_, kTileUsers},
          {scores_, kTileUsers}});
  }

  void strike_out(Index item, Index items) {
    for (Index user = 0; user < count_; ++user) {
      for (Index& next = next_excluded_[user];
           next < args_.lists.end(first_ + user) && args_.excluded[next] < item + items; ++next)
        scores_[(args_.excluded[next] - item) * kTileUsers + user] = -HUGE_VALF;
    }
  }

  bool is_allowed(Index item) const { return args_.allowed == nullptr || args_.allowed[item] != 0; }

  void count_rivals(Index first_item, Index items) const {
    std::array<float, kTileUsers> rivals{};
    for_columns(count_, [&](auto at) {
      const Floats own = at.load(own_.data());
      Floats sum = 0.0F;
      for (Index item = 0; item < items; ++item) {
        if (is_allowed(first_item + item))
          sum = sum + where_positive(own - at.load(scores_ + item * kTileUsers), 0.0F, 1.0F);
      }
      at.store(sum, rivals.data());
    });
    for (Index user = 0; user < count_; ++user) args_.ranks[first_ + user] += static_cast<std::int32_t>(rivals[user]);
  }

  void keep_best(Index first_item, Index items) {
    for (Index item = 0; item < items; ++item) {
      const float* scores = scores_ + item * kTileUsers;
      for (Index lane = 0; lane < count_; lane += kLanes) {
        const Whole at{lane};
        auto enters = hn::Gt(at.load(scores).raw, at.load(worst_.data()).raw);
        // Few items get this far, so the mask costs no branch that is hard to predict.
        for (; !hn::AllFalse(Tag(), enters) && is_allowed(first_item + item);
             enters = hn::Gt(at.load(scores).raw, at.load(worst_.data()).raw)) {
          const Index user = lane + hn::FindFirstTrue(Tag(), enters);
          args_.replace_worst(first_ + user, {scores[user], static_cast<std::int32_t>(first_item + item)});
          worst_[user] = args_.best.row(first_ + user)->score;
          scores_[item * kTileUsers + user] = -HUGE_VALF;
        }
      }
    }
  }

  const SearchItems& args_;
  Index first_;
  Index count_;
  float* users_;
  float* scores_;
  std::array<float, kTileUsers> worst_{};  // of each user's best items. No score passes that of an idle lane.
  std::array<float, kTileUsers> own_{};
  std::array<Index, kTileUsers> next_excluded_{};
};

void search(const SearchItems& args, const SearchScratch& scratch, ThreadPool& pool) {
  pool.run_ranges(args.users.rows, kTileUsers, [&](Index begin, Index end, int worker) {
    UserTile(args, begin, end - begin, scratch.users.row(worker), scratch.scores.row(worker)).search();
  });
}

}  // namespace

void add_item_search_kernels(Kernels& kernels) { kernels.add(search); }

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_item_search_kernels)
