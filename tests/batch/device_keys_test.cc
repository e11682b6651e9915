// What the device does with a batch in the host's place: it writes the keys and the numbers of rows and events, draws
// DIEN's negatives, and sorts the keys of parts.
#include <fmt/format.h>

#include "support/backends.h"
#include "support/log.h"
#include "support/stepping.h"
#include "support/training.h"

namespace din::test {
namespace {

TEST(WeightedSampler, DrawsTheOwnerOfEachPointAloneOrManyAtOnce) {
  // With powers of two as counts, a number owns exactly count * 2^31 / 64 points.
  const std::vector<Index> counts{0, 64, 1, 0, 0, 2, 32, 1, 1, 1, 8, 0};
  const WeightedSampler sampler(counts, 1);
  Random plain(1, "lottery");
  Random alone = plain;
  Random together = plain;
  for (int round = 0; round < 20; ++round) {
    std::vector<std::uint32_t> numbers;
    std::vector<std::uint32_t> want;
    for (Index at = 0; at < WeightedSampler::kMostAtOnce - round; ++at) {
      const auto excluded = numbers.emplace_back(at % std::ssize(counts));
      std::vector<std::uint32_t> owners;
      for (std::uint32_t number = 0; number < counts.size(); ++number)
        owners.insert(owners.end(), number == excluded ? 0 : counts[number], number);
      want.push_back(owners[plain.below(std::ssize(owners) << 25) >> 25]);
      ASSERT_EQ(sampler.draw(alone, excluded), want.back());
    }

    sampler.draw_each(together, numbers);

    ASSERT_EQ(numbers, want);
  }
}

using BatchWords = std::map<std::string, std::vector<std::uint32_t>>;

/// Returns all that a step reads of its keys, offsets, numbers and columns, once the back end has run a batch.
BatchWords words_of_batch(const Job& job, const Weights& weights, const BatchRows& rows,
                          const DeviceKeys* device_keys) {
  std::optional<BatchLayout> layout;
  const std::byte* address = nullptr;
  const auto note_place = [&](Recorder& recorder, const PlacedBatch& batch) {
    recorder.temporary<float>(1);  // a recording needs an arena
    layout = batch.layout;
    address = batch.address;
  };
  BatchRunner runner(weights, weights.backends(), Mode::kTraining, *job.device.pool, note_place, 0, device_keys);
  runner.run(rows, {});

  BatchWords words;
  const auto read = [&](const std::string& name, std::size_t index, std::size_t place, Index count) {
    std::vector<std::uint32_t>& own = words[fmt::format("{} {}", name, index)];
    own.resize(count);
    weights.backend().download(own.data(), address + place, float_bytes(count));
  };
  const auto live = [&](Axis axis) {
    return axis.kind == Axis::kPositions ? runner.plan().offsets(axis.number).back() : layout->extents.along(axis);
  };
  for (std::size_t bank = 0; bank < layout->banks.size(); ++bank)
    read("keys", bank, layout->banks[bank].place, layout->banks[bank].count);
  const std::vector<Axis> owners = BatchLayout::owners_of_lists(job.network);
  for (std::size_t list = 0; list < owners.size(); ++list)
    read("offsets", list, layout->offsets[list], layout->extents.along(owners[list]) + 1);
  for (std::size_t index = 0; index < layout->numbers.size(); ++index) {
    const Value value = job.network.numbers()[index].value;
    read("numbers", index, layout->numbers[index], live(value.axis) * value.width);
  }
  for (const auto& [input, place] : layout->columns) read(input.name, input.task, place, live(input.value.axis));
  return words;
}

/// Expects the first steps' batches to be the host's, whichever of the rows the device holds.
void expect_the_hosts_batches(const Job& job, Index steps) {
  const Weights weights = Weights::for_training(job.network, job.device.backends(), job.on_host, 0);
  Dataset events = job.splits.train();
  events.row_features = {};
  const DeviceKeys without_rows(weights, job.draws, job.tables.maps, nullptr);
  const DeviceKeys with_events(weights, job.draws, job.tables.maps, &events);
  const DeviceKeys with_rows(weights, job.draws, job.tables.maps, job.resident_rows());
  const std::vector<std::uint32_t> order = job.epoch_order(1);
  for (Index step = 0; step < steps; ++step) {
    const BatchRows batch = job.batch(order, step);
    const BatchWords of_host = words_of_batch(job, weights, batch, nullptr);
    EXPECT_EQ(words_of_batch(job, weights, batch, &without_rows), of_host) << step;
    EXPECT_EQ(words_of_batch(job, weights, batch, &with_events), of_host) << step;
    EXPECT_EQ(words_of_batch(job, weights, batch, &with_rows), of_host) << step;
  }
}

DeviceShare share_of_device(const Job& job) {
  const Weights weights = Weights::for_training(job.network, job.device.backends(), job.on_host, 0);
  return DeviceKeys(weights, job.draws, job.tables.maps, job.resident_rows()).share();
}

using KeysOnTheDevice = CaseOnBackend<ModelCase>;

TEST_P(KeysOnTheDevice, AreTheHostsBitForBit) {
  const TinyProject project(40);
  std::string rows = read_file(project.folder() / "train.tsv");
  std::vector<std::string> items;  // more than a warp has lanes, and than the host draws at once
  for (int event = 0; event < 71; ++event) items.push_back(fmt::format("i{}", event * 7 % 40));
  for (int repeat = 0; repeat < 3; ++repeat)
    rows += dien_rows(fmt::format("1 u1 i{0} c1 {1} {1} {1} {1}\n", repeat, fmt::join(items, "|")));
  project.folder().write("train.tsv", rows);
  const Settings common{"histories.0.max_length=100", "train.batch_size=23", "train.epochs=2"};
  const Job job(project.config(tiny_dien(false) + common + given().settings), device_);
  const DeviceShare share = share_of_device(job);
  ASSERT_EQ(share.negatives, DrawnBy::kDevice);
  ASSERT_THAT(share.histories, testing::ElementsAre(0));

  expect_the_hosts_batches(job, job.total_steps());
}

DIN_RUN_CASES_ON(KeysOnTheDevice, cuda_backends(),
                 (std::vector<ModelCase>{
                     {"plain", {}},
                     {"grouped_with_id_dropout",
                      {"train.grouped=true", "tables.item.id_dropout=0.3", "tables.category.id_dropout=0.5"}},
                     {"multihash_and_hash_in_two_banks",
                      {"tables.item.type=multihash", "tables.category.type=hash", "tables.category.rows=5",
                       "tables.category.dim=2", "model.negative_exponent=0.5", "train.seed=9"}},
                     {"two_histories_one_searched",
                      {R"(histories.1={"retrieve": {"type": "category", "top": 2, "field": "category"}, "fields": [
             {"target": "category", "history": "category_history", "table": "category"},
             {"target": "item", "history": "item_history", "table": "item"}]})"}}}));

using RowsOnTheDevice = CaseOnBackend<ModelCase>;

TEST_P(RowsOnTheDevice, GiveTheHostsBatchesBitForBit) {
  const TinyProject project(40);
  const Job job(project.config(tiny_lists_and_numbers() + given().settings), device_);
  const DeviceShare share = share_of_device(job);
  ASSERT_EQ(share.has_row_features, !job.draws.targets);
  ASSERT_THAT(share.histories, testing::ElementsAre(0));

  expect_the_hosts_batches(job, job.total_steps());
}

DIN_RUN_CASES_ON(RowsOnTheDevice, cuda_backends(),
                 (std::vector<ModelCase>{{"multihash_bags_with_id_dropout_and_places",
                                          {"tables.category.type=multihash", "tables.category.id_dropout=0.4",
                                           "histories.0.positions=true"}},
                                         {"forests_and_bags_as_negatives", tiny_forests() + tiny_dien(false)},
                                         {"one_table_on_the_host", {"tables.user.dim=2", "tables.user.placement=host"}},
                                         {"fresh_negatives", {"train.fresh_negatives=true"}}}));

class LogOnTheDevice : public OnALog, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    device_ = open_backend(GetParam());
    if (!device_) GTEST_SKIP() << GetParam() << " is not available here";
  }

  Config config(const Settings& settings) const { return load_config({folder_ / "config.json", "", settings}); }

  std::optional<Device> device_;
};

TEST_P(LogOnTheDevice, LeavesTheHostNoKeyAndNoNumberToPack) {
  // Each impression has a twin with another item, so that rows form groups. Some histories are longer than a warp.
  for (Impression twin : std::vector(events_)) {
    twin.item = (twin.item + 1) % 30;
    events_.push_back(twin);
  }
  write_events(events_);
  init("--list genres" + write_vectors());
  for (const char* grouped : {"train.grouped=false", "train.grouped=true"}) {
    const Job job(config({"histories.0.max_length=70", "train.batch_size=21", grouped}), *device_);
    const DeviceShare share = share_of_device(job);
    EXPECT_EQ(share.lookups.size(), job.network.lookups().size());
    EXPECT_EQ(share.numbers.size(), 3) << "the rows' and two histories'";

    expect_the_hosts_batches(job, 2);
  }
}

TEST_P(LogOnTheDevice, GivesAShortlistTheHostsPlacesSeedsAndVectors) {
  for (const std::string ranker : {"", "--no-ranker", "--encoder sequence"}) {
    succeed(fmt::format("din_init {} --list genres --drop click --drop like --output config.json --force {}",
                        kFiles + write_vectors(), ranker));
    const Job job(config({"train.batch_size=20", "model.shortlist.dropout=0.2"}), *device_);
    const DeviceShare share = share_of_device(job);
    EXPECT_EQ(share.has_row_features, !ranker.empty()) << "a ranker's negatives are drawn on the host";
    EXPECT_EQ(share.numbers.size(), job.network.numbers().size()) << "the sample's too";

    expect_the_hosts_batches(job, 2);
  }
}

DIN_RUN_ON(LogOnTheDevice, cuda_backends());

class KeysOnTheEmulator : public WithBackend {
 protected:
  void SetUp() override { open("Emulated"); }

  std::string log_of(const Settings& settings) {
    testing::internal::CaptureStderr();
    project_.train(device_, settings + Settings{"train.steps=1"});
    return testing::internal::GetCapturedStderr();
  }

  TinyProject project_;
};

TEST_F(KeysOnTheEmulator, TheLogSaysWhenTheHostMustDrawTheNegatives) {
  EXPECT_THAT(log_of(tiny_dien(false)), testing::Not(says({"draws the negatives"})));
  EXPECT_THAT(log_of(tiny_dien(false) + Settings{"tables.item.placement=host"}),
              says({"the host draws the negatives, because table \"item\" lies there"}));
  EXPECT_THAT(log_of(tiny_lists_and_numbers() + tiny_dien(false)),
              says({"the host draws the negatives, because \"all_genres\" holds lists of ids"}));
}

TEST_F(KeysOnTheEmulator, NeitherNegativesNorSortedKeysCrossTheBusWithMicroBatchesOrShards) {
  device_.join(std::make_shared<Team>());
  for (const Settings& way :
       {Settings{}, Settings{"tables.item.placement=sharded", "tables.category.placement=sharded"}}) {
    const Settings settings{"model.type=dien",     "model.hidden=4",
                            "model.auxiliary=[4]", "model.attention=[4]",
                            "model.head=[4]",      "train.batch_size=16",
                            "train.accumulate=2",  R"(data.synthetic={"train_rows": 16, "mean_length": 40})"};
    Stepping run(load_config({"synthetic_books.json", "", settings + way}), device_);
    run.step();
    const emulator::Controls before = emulator_controls();

    run.step();

    EXPECT_LT(emulator_controls().bytes_copied - before.bytes_copied, 2 * 1536) << "nothing for each event";
    EXPECT_EQ(emulator_controls().synchronisations, before.synchronisations) << "the host waits only for the counts";
  }
}

using ShardedKeys = OnBackend;

TEST_P(ShardedKeys, AreFoundAmongTheDistinctRowsAndCountedByRank) {
  constexpr std::uint32_t kBankRows = 10;
  const Shards shards(kBankRows, 4);
  const std::vector<std::uint32_t> keys{9, 4, kBankRows, 0, 9, 7, 8, kBankRows, 1, 4};
  const Index count = std::ssize(keys);
  const Guarded on_keys(backend(), keys);
  const Guarded<std::uint32_t> places(backend(), count);
  const Guarded<std::int32_t> counts(backend(), 4);

  run_script(backend(), [&](Recorder& recorder) {
    auto* renumbered = recorder.temporary<std::uint32_t>(count);
    const KeyGroups groups{recorder.temporary<std::int32_t>(1), recorder.temporary<std::uint32_t>(count + 1),
                           recorder.temporary<std::int32_t>(count + 1), recorder.temporary<std::int32_t>(count + 1)};
    recorder.launch(RenumberKeys{shards, kBankRows, on_keys.data(), count, renumbered});
    recorder.launch(GroupKeys{renumbered, count, shards.key_space(), groups});
    recorder.launch(LocateKeys{shards, renumbered, count, groups, places.data(), counts.data()});
  });

  // By rank, the distinct keys are 0 4 8, 1 9, none, and 7.
  constexpr std::uint32_t kSlack = LocateKeys::kNowhere;
  EXPECT_THAT(places.read(), testing::ElementsAre(4, 1, kSlack, 0, 4, 5, 2, kSlack, 3, 1));
  EXPECT_THAT(counts.read(), testing::ElementsAre(3, 2, 0, 1));
}

DIN_RUN_ON(ShardedKeys, main_backends());

}  // namespace
}  // namespace din::test
