#include "data/rows/cache.h"

#include <set>

#include "data/rows/order.h"
#include "io/drafts.h"
#include "support/backends.h"
#include "support/training.h"

namespace din::test {
namespace {

class Caches : public testing::Test {
 protected:
  /// Sets `log_`.
  std::string weights(const Settings& more = {}) {
    testing::internal::CaptureStderr();
    const Settings settings{"data.cache=true", "data.valid_fraction=0.3", "train.shuffle=true"};
    std::string bytes = bytes_of(project_.train(cpu_, tiny_lists_and_numbers() + settings + more).weights);
    log_ = testing::internal::GetCapturedStderr();
    return bytes;
  }
  std::vector<Path> caches() const {
    std::vector<Path> found;
    for (const Path& entry : std::filesystem::directory_iterator(folder_.path())) {
      if (entry.filename().string().find("din-cache") != std::string::npos) found.push_back(entry);
    }
    return found;
  }

  TinyProject project_{60};
  const Scratch& folder_ = project_.folder();
  Device cpu_ = cpu_device();
  std::string log_;
};

TEST_F(Caches, CachedRowsGiveTheSameWeightsAsParsedOnes) {
  const std::string rows = read_file(folder_ / "train.jsonl");
  std::string many;
  while (many.size() < 10 * TextSource::kBlockBytes) many += rows;  // so that they are spilled more than once
  folder_.write("train.jsonl", many);
  const Settings some{"train.steps=20"};
  const std::string want = weights(some + Settings{"data.cache=false"});
  EXPECT_TRUE(caches().empty());

  EXPECT_TRUE(weights(some) == want);
  EXPECT_THAT(log_, says({"parsing the rows into the cache"}));
  EXPECT_TRUE(weights(some) == want);
  EXPECT_THAT(log_, says({"rows from the cache"}));
}

TEST_F(Caches, OnlyAChangeToTheRowsParsesThemAgain) {
  weights();
  weights({"tables.item.type=hash", "tables.item.rows=9", "features.0.transform=log", "train.seed=2"});
  EXPECT_THAT(log_, says({"rows from the cache"}));

  std::string rows = read_file(folder_ / "train.jsonl");
  const auto written = std::filesystem::last_write_time(folder_ / "train.jsonl");
  folder_.write("train.jsonl", rows.replace(rows.find("\"label\":0"), 9, "\"label\":1"));
  std::filesystem::last_write_time(folder_ / "train.jsonl", written);
  weights();
  EXPECT_THAT(log_, says({"source files have changed"}));
  EXPECT_EQ(caches().size(), 1);

  EXPECT_TRUE(weights({"histories.0.max_length=2"}) == weights({"histories.0.max_length=2", "data.cache=false"}));
  EXPECT_EQ(caches().size(), 2);
}

TEST_F(Caches, ADamagedCacheOrOneOfAnotherVersionIsRebuilt) {
  const std::string want = weights();
  const Path cache = caches().at(0);
  for (const Path& file : std::vector<Path>(std::filesystem::directory_iterator(cache), {})) {
    std::string bytes = read_file(file);
    if (bytes.empty()) continue;
    bytes[bytes.size() / 2] ^= 1;
    write_file(file, bytes);

    ASSERT_TRUE(weights() == want) << file;
    ASSERT_THAT(log_, says({"cannot be used", "damaged"})) << file;
  }
  write_file(cache / "manifest.json", R"({"version": 1})");
  EXPECT_TRUE(weights() == want);
  EXPECT_THAT(log_, says({"another version"}));
}

TEST(Order, ManyRowsAreShuffledInBlocksAndEachComesOnce) {
  constexpr Index kRows = (1 << 21) + 5000;
  const std::vector<std::uint32_t> order = shuffled_rows(kRows, Random(1, "order"));

  std::vector<bool> seen(kRows);
  for (const std::uint32_t row : order) seen.at(row) = true;
  EXPECT_EQ(std::ssize(order), kRows);
  EXPECT_EQ(std::count(seen.begin(), seen.end(), true), kRows);
  std::set<std::uint32_t> blocks;
  for (Index at = 0; at < 20'000; ++at) blocks.insert(order[at] / 4096);
  EXPECT_THAT(blocks.size(), testing::AllOf(testing::Ge(250), testing::Le(258)));
  EXPECT_GT(*blocks.rbegin() - *blocks.begin(), 480);
}

}  // namespace
}  // namespace din::test
