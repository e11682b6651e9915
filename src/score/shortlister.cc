#include "score/shortlister.h"

#include <algorithm>

#include "core/raw_bytes.h"

namespace din {
namespace {

Value output_of(const Weights& weights, GraphOutput::Role role) { return weights.network().graph().outputs(role)[0]; }

}  // namespace

ItemVectors ItemVectors::copy(Backend& backend) const {
  ItemVectors twin(backend, width_);
  twin.reserve(count_);
  twin.count_ = count_;
  backend.copy(twin.values_.as<void>(), values_.as<void>(), float_bytes(count_ * width_));
  return twin;
}

void ItemVectors::reserve(Index count) {
  if (float_bytes(count * width_) <= values_.bytes()) return;
  Buffer larger(*backend_, float_bytes(std::max(count, count_ + count_ / 4) * width_));
  if (count_ > 0) backend_->copy(larger.as<void>(), values_.as<void>(), float_bytes(count_ * width_));
  values_ = std::move(larger);
}

void ItemVectors::put(Index first, std::span<const float> vectors) {
  const Index end = first + std::ssize(vectors) / width_;
  reserve(end);
  backend_->upload(values_.as<float>() + first * width_, vectors.data(), vectors.size_bytes());
  count_ = std::max(count_, end);
}

Shortlister::Shortlister(const Weights& weights, Backends backends, ThreadPool& pool)
    : backend_(backends.compute),
      pool_(pool),
      width_(output_of(weights, GraphOutput::kUserVector).width),
      precision_(weights.scoring_precision()),
      users_(weights, backends, pool, output_of(weights, GraphOutput::kUserVector)),
      items_(weights, backends, pool, output_of(weights, GraphOutput::kItemVector)),
      eager_(backends.compute) {}

Shortlister::Lists Shortlister::search(std::span<const float> users, const ItemVectors& items,
                                       const PlaceLists& excluded, Index top, std::span<const std::int32_t> targets,
                                       std::span<const std::uint8_t> allowed) {
  const Index count = std::ssize(users) / width_;
  Lists lists{std::vector<std::vector<FoundItem>>(count), Ranks(targets.size())};
  top = std::min(top, items.matrix().rows);
  if (count == 0 || top == 0) return lists;

  std::vector<std::int32_t> known_targets;
  for (const std::int32_t place : targets) known_targets.push_back(std::max(place, 0));
  std::vector<FoundItem> best(count * top);
  const std::array parts{raw_bytes(users),         raw_bytes(excluded.offsets), raw_bytes(excluded.places),
                         raw_bytes(known_targets), raw_bytes(allowed),          raw_bytes(lists.ranks),
                         raw_bytes(best)};
  constexpr std::size_t kArguments = 5;
  std::array<std::size_t, parts.size() + 1> starts{};
  for (std::size_t part = 0; part < parts.size(); ++part)
    starts[part + 1] = starts[part] + footprint(parts[part].size());
  if (starts.back() > staging_.bytes()) {
    staging_ = {};
    staging_ = Buffer(backend_, starts.back() + starts.back() / 4);
  }
  const auto words = [&](std::size_t part) {
    return reinterpret_cast<std::int32_t*>(staging_.as<std::byte>() + starts[part]);
  };
  for (std::size_t part = 0; part < kArguments; ++part) {
    if (!parts[part].empty()) backend_.upload(words(part), parts[part].data(), parts[part].size());
  }

  const SearchItems args{{staging_.as<float>(), count, width_},
                         items.matrix(),
                         {words(1), count},
                         words(2),
                         {reinterpret_cast<FoundItem*>(words(6)), count, top},
                         targets.empty() ? nullptr : words(3),
                         words(5),
                         allowed.empty() ? nullptr : reinterpret_cast<const std::uint8_t*>(words(4))};
  eager_.run([&](Recorder& recorder) {
    if (precision_ != Precision::kFp32) recorder.launch(UsePrecision{precision_});
    recorder.launch(args);
    if (precision_ != Precision::kFp32) recorder.launch(UsePrecision{Precision::kFp32});
  });
  backend_.download(best.data(), args.best.data, parts[6].size());
  if (!targets.empty()) backend_.download(lists.ranks.data(), args.ranks, parts[5].size());

  pool_.run_ranges(count, 64, [&](Index begin, Index end, int) {
    for (Index user = begin; user < end; ++user) {
      std::vector<FoundItem>& own = lists.best[user];
      std::copy_if(&best[user * top], &best[user * top] + top, std::back_inserter(own),
                   [](FoundItem item) { return item.place >= 0; });
      std::sort(own.begin(), own.end(), [](FoundItem a, FoundItem b) { return b.is_worse_than(a); });
      if (!targets.empty() && (targets[user] < 0 || excluded.holds(user, targets[user]) ||
                               (!allowed.empty() && allowed[targets[user]] == 0)))
        lists.ranks[user] = 0;
    }
  });
  return lists;
}

}  // namespace din
