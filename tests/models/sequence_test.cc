// A shortlist with a sequence encoder, through the commands.
#include <fmt/format.h>

#include <set>

#include "batch/windows.h"
#include "core/random.h"
#include "score/recommender.h"
#include "score/saved_model.h"
#include "support/backends.h"
#include "support/ranks.h"

namespace din::test {
namespace {

constexpr Index kFirstTime = 1'709'251'200;

/// Users walk along a ring of 60 items. After a short gap they go one on, and after a long one seven. Some events share
/// their time.
class Sequences : public TrainingCommand {
 protected:
  static constexpr const char* kFiles = " --events events.csv --items items.csv ";
  const Settings kSmall{"tables.item.dim=12",
                        "tables.tags.dim=12",
                        R"(model.shortlist.sequence={"layers": 2, "heads": 2, "head_width": 5, "hidden": 9})",
                        "histories.0.max_length=6",
                        "train.batch_size=40",
                        "train.epochs=2",
                        "report.importance_rows=0"};
  const Settings kWithoutChance{"model.shortlist.dropout=0", "model.shortlist.sequence.dropout=0",
                                "tables.item.id_dropout=0"};
  const Settings kPlainSteps{"optimizer={\"type\": \"sgd\", \"lr\": 0.01, \"table_lr\": 0.001}", "train.precision=fp32",
                             "report.ranking_rows=5"};

  Sequences() {
    std::string items = "item,tags\n";
    for (int item = 0; item < 60; ++item) items += fmt::format("i{},t{}|s{}\n", item, item % 3, item % 5);
    folder_.write("items.csv", items);
    write_events(20);
  }

  void write_events(Index users, const std::string& recipe = "--drop click") const {
    Random random(1, "walks");
    std::string events = "user,item,time,action,click\n";
    for (Index user = 0; user < users; ++user) {
      Index time = kFirstTime + random.below(1000);
      for (Index at = 0, item = random.below(60), count = 4 + random.below(10); at < count; ++at) {
        const bool is_late = random.below(2) == 0;
        time += at == 2 ? 0 : is_late ? 100'000 : 100;
        item = (item + (is_late ? 7 : 1)) % 60;
        events += fmt::format("u{},i{},{},a{},{:d}\n", user, item, time, at % 3 / 2, random.below(3) > 0);
      }
    }
    folder_.write("events.csv", events);
    succeed(fmt::format(
        "din_init {} {} --action action --list tags --split last --encoder sequence --output config.json --force",
        kFiles, recipe));
  }

  void train(const Settings& settings = {}, const std::string& run = "run") const {
    succeed(din_train() + flags(kSmall + settings, run) + "--force");
  }
  std::string score(const std::string& more) const {
    return succeed(fmt::format("din_score --device cpu --model run {} --output - {}", kFiles, more)).out;
  }
};

TEST_F(Sequences, LearnWhatFollowsTheLastItemAfterEachGap) {
  write_events(300);

  train({"train.epochs=8", "optimizer.lr=0.01", "optimizer.table_lr=0.02", "model.shortlist.dropout=0",
         "report.top=[1]", "train.monitor=mrr", "tables.item.id_dropout=0"});

  EXPECT_GT(metrics("run")["test"]["hr@1"], 0.7) << "without the times, half would be the most";
}

TEST_F(Sequences, OnePassOverAWindowTrainsAsEachRowAloneWould) {
  const Settings settings =
      kWithoutChance + kPlainSteps + Settings{"histories.0.max_length=20", "train.batch_size=1000"};
  train(settings + Settings{"train.steps=0"}, "start");

  train(settings, "windows");
  train(settings + Settings{"train.shuffle=false"}, "alone");

  expect_same_changes("windows", "alone", "start", "sgd");
}

TEST_F(Sequences, AWindowHoldsEachEventOnceAndNoRowSeesItsOwnTime) {
  Device device = cpu_device(1);
  const Job job(load_config({folder_ / "config.json", "", kSmall + Settings{"train.batch_size=1000"}}), device);
  const Dataset::List& list = job.splits.train().lists[0];
  std::set<std::vector<std::int32_t>> cuts;
  for (const Index epoch : {1, 2}) {
    std::vector<std::uint32_t> order = job.epoch_order(epoch);
    const BatchRows batch = job.batch(order, epoch - 1);
    BatchPlan plan(job.network);

    plan.make(batch, *device.pool);

    const std::vector<std::int32_t>& offsets = plan.offsets(0);
    EXPECT_LT(offsets.back(), 1.5 * static_cast<double>(order.size()));
    for (Index row = 0, first = 0; row < std::ssize(order); ++row) {
      if (!plan.joins_window(row)) first = row;
      const Index newest = plan.last_event(row) - offsets[first];
      EXPECT_EQ(list.words(order[first]) + (newest + 1) * list.fields,
                list.events(order[row]).data() + list.events(order[row]).size());
      EXPECT_LT(list.words(order[first])[newest * list.fields + list.age_fields[0]], list.row_seconds[order[row]]);
    }
    cuts.insert(offsets);
    std::ranges::sort(order);
    EXPECT_TRUE(std::ranges::adjacent_find(order) == order.end() && std::ssize(order) == job.splits.train().rows());
  }
  EXPECT_EQ(cuts.size(), 2);
}

TEST_F(Sequences, AUsersPastItemsAreNoRivalsUnlessPeopleComeBack) {
  // At the start a row's rivals are about equally likely, so its loss is the logarithm of their number.
  std::string events = "user,item,time\n";
  for (int at = 0; at < 2 * 50; ++at)
    events += fmt::format("u{},i{},{}\n", at / 50, at / 50 == 0 ? at : 99 - at, at % 50);
  folder_.write("events.csv", events);
  succeed(fmt::format("din_init {} --list tags --encoder sequence --output config.json --force", kFiles));
  const Settings once{"model.shortlist.temperature=100", "train.batch_size=1000", "train.epochs=1"};
  double want = 0;
  for (int past = 1; past < 48; ++past) want += std::log(50 - past) / 47;

  train(once, "new");
  train(once + Settings{"data.repeat_clicks=true"}, "again");

  EXPECT_NEAR(metrics("new")["epochs"][0]["loss"], want, 0.01);
  EXPECT_NEAR(metrics("again")["epochs"][0]["loss"], std::log(50), 0.01);
}

TEST_F(Sequences, ResumeToTheSameBitsAndScoreAlikeOnEveryPath) {
  const Settings settings{"train.checkpoint_steps=2", "train.keep_checkpoints=100"};
  train(settings);
  succeed("mkdir -p halves/checkpoints && cp $(ls run/checkpoints/step* | head -1) halves/checkpoints");

  succeed(din_train() + flags(kSmall + settings, "halves") + "--resume --threads 3");

  EXPECT_TRUE(weights("halves") == weights("run"));
  folder_.write("top.csv", score("--top 3"));
  folder_.write("ranked.csv", score("--top 3 --candidates top.csv"));
  EXPECT_EQ(succeed("cut -d, -f-3 ranked.csv").out, succeed("cut -d, -f-3 top.csv").out);
  EXPECT_EQ(succeed("cut -d, -f4- ranked.csv").out, score("--pairs top.csv")) << "which keeps no states";
  EXPECT_THAT(score("--top 3 --explain"), says({"because"}));
}

TEST_F(Sequences, AnUnchangedHistoryIsEncodedOnce) {
  train();
  Device device = cpu_device(1);
  const std::unique_ptr<LoadedModel> model = load_model(folder_ / "run", device.backends());
  const LogSpec spec = *load_config({folder_ / "config.json", "", kSmall}).log;
  const Recommender recommender(model->view(), spec, {}, *device.pool);
  Recommender::Workspace workspace(recommender, device.backends(), *device.pool);
  const LogIndex& index = recommender.index();
  const auto scores_at = [&](Time time) {
    const std::array requests{index.request_for(index.store().users().find("u3"), time)};
    return recommender.recommend(requests, {}, {}, workspace)[0].scores;
  };
  const std::vector<float> first = scores_at(index.end());

  EXPECT_EQ(scores_at(index.end()), first);
  EXPECT_NE(scores_at(index.end() + 90 * kDay), first) << "the wait counts";
  EXPECT_EQ(recommender.encoded_histories(), 1);
  scores_at((kFirstTime + 101'001) * kSecond);
  EXPECT_EQ(recommender.encoded_histories(), 2);
}

TEST_F(Sequences, BesideTasksTheyLeaveThoseAsTheyAre) {
  write_events(40, "--label click --shortlist");
  const Settings settings{"train.epochs=2", "report.importance_rows=0", "tables.shortlist_item.dim=8",
                          "tables.shortlist_tags.dim=8"};

  succeed(din_train() + flags(settings));
  succeed(din_train() + flags(settings + Settings{"model.shortlist.sequence=null"}, "pooled"));

  EXPECT_THAT(weights("run"), says({"shortlist.sequence.layers.0"}));
  EXPECT_EQ(metrics("run")["test"]["tasks"], metrics("pooled")["test"]["tasks"]);
  EXPECT_LT(metrics("run")["epochs"][1]["shortlist_loss"], metrics("run")["epochs"][0]["shortlist_loss"]);
  folder_.write("top.csv", score("--top 3"));
  EXPECT_EQ(succeed("cut -d, -f4- top.csv").out, score("--pairs top.csv"));
}

TEST_F(Sequences, AreChosenWhereALargeLogsOrderSaysMuch) {
  for (const bool has_order : {true, false}) {
    Random random(1, "walks");
    std::string events = "user,item,time\n";
    for (Index at = 0, item = 0; at < 56'000; ++at) {
      item = has_order ? (item + 1 + random.below(3)) % 5000 : random.below(5000);
      events += fmt::format("u{},i{},{}\n", at / 100, item, at % 100);
    }
    folder_.write("large.csv", events);

    const std::string summary = succeed("din_init --events large.csv --output large.json --force").out;

    EXPECT_THAT(summary, says({has_order ? "so a sequence encoder" : "so the shortlist pools"}));
    const ModelSpec model = load_config({folder_ / "large.json"}).model;
    EXPECT_EQ(model.shortlist->sequence.has_value(), has_order);
    EXPECT_EQ(model.has_ranker(), !has_order);
  }
}

TEST_F(Sequences, WhatCannotWorkIsRefusedByName) {
  const auto training = [&](const std::string& setting) { return din_train() + flags({setting}, "other"); };
  const std::string init = fmt::format("din_init {} --output other.json ", kFiles);
  const std::vector<std::pair<std::string, std::vector<std::string>>> cases{
      {init + "--label click --encoder sequence", {"--encoder", "--shortlist"}},
      {init + "--drop click --encoder sequense", {"--encoder", "\"sequence\""}},
      {training("model.type=din"), {"model.shortlist.sequence", "model.shortlist.histories"}},
      {training("model.shortlist.sequence.head_width=65"), {"head_width", "64"}},
      {training("histories.0.max_length=5000"), {"2048", "max_length"}}};
  for (const auto& [line, words] : cases) {
    const Finished done = run(line);
    EXPECT_EQ(done.status, 2) << line;
    EXPECT_THAT(done.err, says(words));
  }
}

class SequenceSteps : public Sequences, public testing::WithParamInterface<std::string> {};

TEST_P(SequenceSteps, MoveTheWeightsAsOnOneCpu) {
  const std::string start = din_train(GetParam(), GetParam() == "Mpi" ? 2 : 1);
  if (start.empty()) GTEST_SKIP() << GetParam() << " is not available here";
  const Settings settings = kPlainSteps + Settings{"train.steps=2"};
  train(settings + Settings{"train.steps=0"}, "start");
  train(settings, "cpu");

  succeed(start + flags(kSmall + settings));

  expect_same_changes("run", "cpu", "start", "sgd");
  EXPECT_NEAR(metrics("run")["test"]["mrr"], metrics("cpu")["test"]["mrr"], 1e-3);
  if (GetParam() == "Mpi") return;
  const std::string log = succeed(start + flags(kSmall + settings + Settings{"train.precision=auto"}, "rounded")).err;
  EXPECT_THAT(log, says({"attention (2 heads of 5, with their dense layers) runs on tensor cores"}));
  EXPECT_NEAR(metrics("rounded")["epochs"][0]["loss"], metrics("cpu")["epochs"][0]["loss"], 5e-3);
  EXPECT_NEAR(metrics("rounded")["test"]["auc"], metrics("cpu")["test"]["auc"], 5e-3);
}

INSTANTIATE_TEST_SUITE_P(, SequenceSteps, testing::Values("Mpi", "Emulated", "Gpu"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace din::test
