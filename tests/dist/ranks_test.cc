// Training on several ranks. 98 rows in batches of 24 leave a last batch of 2, so a third rank gets no row of it.
#include "support/ranks.h"

#include <fmt/format.h>

#include <cstdlib>

#include "support/backends.h"

namespace din::test {
namespace {

const Settings kEverySharded{"tables.user.placement=sharded", "tables.item.placement=sharded",
                             "tables.category.placement=sharded"};
const Settings kEndless{"train.epochs=1000000"};
constexpr const char* kHasCheckpoint = "ls run/checkpoints/step-*";

class Ranks : public TrainingCommand, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (on(2).empty()) GTEST_SKIP() << GetParam() << " is not available here for two ranks";
  }
  std::string on(int ranks) const { return din_train(GetParam(), ranks); }

  /// `placements` are tried in turn, each on its count of ranks.
  void expect_one_ranks_result(const Settings& given, const std::string& optimizer,
                               const std::vector<std::pair<int, Settings>>& placements) const {
    const Settings settings =
        Settings{"data.valid=train.tsv", "data.test=train.tsv", "train.shuffle=true"} + given + as_in_check(optimizer);
    succeed(din_train() + flags(settings, "one") + "--force");
    succeed(din_train() + flags(settings + Settings{"train.steps=0"}, "start") + "--force");
    for (const auto& [ranks, placement] : placements) {
      if (on(ranks).empty()) continue;
      SCOPED_TRACE(fmt::format("{} on {} ranks: {}", optimizer, ranks, fmt::join(placement, " ")));
      const Finished done = succeed(on(ranks) + flags(settings + placement) + "--force");

      EXPECT_THAT(done.err, says({fmt::format("the {} replicas are identical", ranks)}));
      EXPECT_EQ(done.err.find("epoch 1:"), done.err.rfind("epoch 1:")) << "only rank 0 logs";
      expect_same_changes("run", "one", "start", optimizer);
      for (const char* figure :
           {"/epochs/0/loss", "/epochs/0/auxiliary_loss", "/valid/logloss", "/test/auc", "/test/gauc"})
        EXPECT_NEAR(metrics("run").flatten()[figure], metrics("one").flatten()[figure], 1e-5) << figure;
    }
  }
};

const Settings kMultihashAndHash{"tables.item.type=multihash", "tables.user.type=hash", "tables.user.rows=11"};

TEST_P(Ranks, DinMatchesOneRank) {
  expect_one_ranks_result({}, "sgd", {{2, {}}, {3, kEverySharded}, {4, {}}});
  expect_one_ranks_result(kMultihashAndHash, "adam", {{2, kEverySharded}, {3, {}}, {4, kEverySharded}});
}

TEST_P(Ranks, DienMatchesOneRank) {
  expect_one_ranks_result(tiny_dien(false) + kMultihashAndHash, "sgd",
                          {{2, kEverySharded}, {3, {}}, {4, kEverySharded}});
  expect_one_ranks_result(tiny_dien(true), "adam", {{2, {}}, {3, kEverySharded}, {4, {}}});
}

// A request's rows stay on one rank and in one micro-batch, so the parts of a step differ in size.
TEST_P(Ranks, TasksMatchOneRank) {
  const Settings model =
      tiny_tasks() + Settings{R"(model.experts={"own": 1, "widths": [6]})", "model.cross.rank=3",
                              "histories.0.positions=true", "data.valid=train.jsonl", "data.test=train.jsonl"};
  expect_one_ranks_result(model, "sgd", {{2, {}}, {3, kEverySharded}});
  // Dice would take its statistics from each micro-batch.
  expect_one_ranks_result(model + Settings{"model.activation=prelu"}, "sgd", {{2, {"train.accumulate=4"}}});
}

TEST_P(Ranks, EveryOptionOfTrainingMatchesOneRank) {
  const Settings options{"optimizer.clip_norm=0.05",   "model.dropout=0.2",       "train.fresh_negatives=true",
                         "train.accumulate=3",         "tables.item.decay=0.01",  "tables.item.l2=0.1",
                         "tables.item.id_dropout=0.1", "tables.user.frozen=true", "train.epochs=2",
                         "train.batch_size=32"};
  expect_one_ranks_result(options, "sgd", {{2, {"tables.item.placement=sharded"}}, {3, kEverySharded}});
}

TEST_P(Ranks, RunsRepeatAndLocalStatisticsKeepTheReplicasIdentical) {
  const Settings local =
      tiny_lists_and_numbers() + Settings{"train.dice_statistics=local", "tables.category.placement=sharded"};
  EXPECT_THAT(succeed(on(2) + flags(local)).err, says({"the 2 replicas are identical"}));
  succeed(on(2) + flags(local, "again") + "--threads 2");
  succeed(on(2) + flags(local + Settings{"train.dice_statistics=synchronised"}, "shared"));

  EXPECT_TRUE(weights("run") == weights("again"));
  EXPECT_FALSE(weights("run") == weights("shared"));
}

TEST_P(Ranks, TheSavedModelIsTheSameWhateverTheRankCount) {
  const Settings settings = kEverySharded + kMultihashAndHash + Settings{"train.steps=0"};
  succeed(din_train() + flags(settings, "one"));
  succeed(on(2) + flags(settings));

  EXPECT_EQ(run("diff -r one/model run/model && diff -r one/state run/state").status, 0);
}

TEST_P(Ranks, ACheckpointOfTwoRanksResumesOnAnyNumber) {
  const Settings settings = as_in_check("adam") + tiny_dien(false) + Settings{"tables.item.placement=sharded",
                                                                              "tables.item.decay=0.01",
                                                                              "train.epochs=2",
                                                                              "train.shuffle=true",
                                                                              "data.valid=train.tsv",
                                                                              "data.test=train.tsv",
                                                                              "train.checkpoint_steps=7",
                                                                              "train.keep_checkpoints=9"};
  succeed(din_train() + flags(settings + Settings{"train.steps=0"}, "start"));
  succeed(on(2) + flags(settings, "whole"));
  for (const int ranks : {1, 2, 3}) {
    if (on(ranks).empty()) continue;
    succeed("rm -rf run && mkdir -p run/checkpoints && cp whole/checkpoints/step-*07.* run/checkpoints");

    EXPECT_THAT(succeed(on(ranks) + flags(settings) + "--resume").err, says({"resuming from", "step-000000000007"}));

    expect_same_changes("run", "whole", "start", "adam");
    EXPECT_NEAR(metrics("run")["epochs"][1]["loss"], metrics("whole")["epochs"][1]["loss"],
                1e-6);  // each row counts once
    EXPECT_TRUE(ranks != 2 || weights("run") == weights("whole"));
  }
}

TEST_P(Ranks, AFailureOfAllEndsThemWithOneMessage) {
  const Finished diverged = run(on(2) + flags({"optimizer.type=sgd", "optimizer.lr=1e30"}));
  EXPECT_EQ(diverged.status, 1);
  EXPECT_THAT(diverged.err, says({"is not finite at step"}));
  EXPECT_EQ(diverged.err.find("error: "), diverged.err.rfind("error: "));
  const Finished refused = run(on(2) + flags({"data.test=none.tsv"}));
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, says({"error: ./none.tsv: no such file"}));
}

TEST_P(Ranks, ASignalToOneRankStopsAllAfterACheckpoint) {
  const Finished done = interrupt(on(2) + flags(kEndless), kHasCheckpoint, "pkill -TERM -n -P $job");

  EXPECT_EQ(done.status, 143);
  EXPECT_THAT(done.err, says({"stopped by a signal"}));
}

TEST_P(Ranks, AStoppedRankEndsTheJobWithinTheTimeOut) {
  for (const char* which : {"-o", "-n"}) {
    const Finished done = interrupt(on(2) + flags(kEndless) + "--timeout 3", kHasCheckpoint,
                                    fmt::format("pkill -STOP {} -P $job", which));

    EXPECT_EQ(done.status, 1);
    EXPECT_THAT(done.err, says({"has not answered for 3 s", "--resume"}));
    succeed("rm -r run");
  }
}

DIN_RUN_ON(Ranks, std::vector<std::string>({"Mpi", "Emulated", "Gpu"}));

using Launching = TrainingCommand;

TEST_F(Launching, ADeadRankEndsTheJobEvenIfTheAbortHangs) {
  if (din_train("Emulated", 3).empty()) GTEST_SKIP() << "this build has no emulator";
  for (const std::string environment : {"", "DIN_EMULATOR_ABORT_HANGS=1 "}) {
    const Finished done = interrupt(environment + din_train("Emulated", 3) + flags(kEndless) + "--timeout 3",
                                    kHasCheckpoint, "pkill -KILL -n -P $job");

    EXPECT_EQ(done.status, 1);
    EXPECT_THAT(done.err, says({"rank 2 has died"}));
    if (!environment.empty()) {
      EXPECT_THAT(done.err, says({"abort hangs"}));
    }
    succeed("rm -r run");
  }
}

TEST_F(Launching, WhatSeveralGpusCannotDoIsRefused) {
  if (din_train("Emulated", 2).empty()) GTEST_SKIP() << "this build has no emulator";
  EXPECT_THAT(run(din_train("Emulated", 2) + flags({"tables.item.placement=host"})).err,
              says({"\"item\"", "\"sharded\""}));
  EXPECT_THAT(run(din_train("Emulated", 5) + flags({})).err, says({"rank 4", "more ranks than its 4 GPUs"}));
  EXPECT_THAT(run(din_train() + flags({}) + "--gpus 2").err, says({"--gpus needs GPUs", "mpirun"}));
}

TEST_F(Launching, RanksWithOtherInputThanRankZerosAreNamed) {
  if (din_train("Mpi", 1).empty()) GTEST_SKIP() << "this build has no MPI";
  succeed("head -n 97 train.tsv >short.tsv && (cat train.tsv && echo 1) >broken.tsv");
  const auto refused = [&](const std::string& setting) {
    const Finished done = run(din_train("Mpi", 1) + flags({}) + ": -n 1 " + din_train() + flags({setting}));
    EXPECT_EQ(done.status, 2);
    return done.err;
  };

  EXPECT_THAT(refused("data.train=broken.tsv"), says({"rank 1: ./broken.tsv:99:"}));
  EXPECT_THAT(refused("data.train=short.tsv"),
              says({"rank 1: \"data.train\" is \"97 rows", "but \"98 rows", "on rank 0"}));
  EXPECT_THAT(refused("optimizer.lr=0.5"), says({"rank 1: \"optimizer.lr\" is 0.5, but 0.001 on rank 0"}));
}

TEST_F(Launching, ARankThatIsOnlySlowIsWaitedFor) {
  if (din_train("Mpi", 1).empty()) GTEST_SKIP() << "this build has no MPI";
  succeed("mkfifo slow.tsv; (sleep 7 && cat train.tsv >slow.tsv) & " + din_train("Mpi", 1) + flags({}) +
          "--timeout 3 : -n 1 " + din_train() + flags({"data.train=slow.tsv"}) + "--timeout 3");
}

TEST_F(Launching, TwoNetworkNamespacesTrainAsOneHostDoes) {
  if (din_train("Mpi", 2).empty() || run("unshare -nm ip link add near type veth peer name far").status != 0)
    GTEST_SKIP() << "no MPI, or no right to make namespaces";
  folder_.write("agent.sh", "shift; exec ip netns exec far unshare -u sh -c \"hostname far; $*\"");
  folder_.write("hosts.sh", R"(set -e
mount -t tmpfs run /run
ip netns add far
ip link add near type veth peer name far netns far
ip address add 10.77.0.1/24 dev near
ip -n far address add 10.77.0.2/24 dev far
for link in lo near; do ip link set $link up; done
for link in lo far; do ip -n far link set $link up; done
ASAN_OPTIONS=detect_leaks=0 mpirun --allow-run-as-root --bind-to none --mca plm_rsh_agent "sh $PWD/agent.sh" --mca btl self,tcp \
  --host 10.77.0.1,10.77.0.2 din_train --device cpu --threads 1 "$@"
awk '$1 == "near:" {print $2}' /proc/net/dev
)");
  succeed(din_train("Mpi", 2) + flags(kEverySharded, "here"));

  const std::string out = succeed("unshare -nm sh hosts.sh" + flags(kEverySharded)).out;

  EXPECT_TRUE(weights("run") == weights("here"));
  EXPECT_GT(std::stod(out.substr(out.rfind('\n', out.size() - 2) + 1)),
            4 * metrics("run")["bytes_sent_per_step"].get<double>());
}

using LinkOfOne = OnBackend;

// This is all that one GPU can show of the real NCCL: that it loads, takes din's calls, and sends rows to its own rank.
// It checks no sum, since an in-place all-reduce over one rank does nothing. The suite Ranks checks the sums.
TEST_P(LinkOfOne, TrainsAsWithoutIt) {
  const TinyProject project;
  const Settings settings =
      tiny_dien(false) + kEverySharded +
      Settings{"optimizer.type=sgd", "optimizer.lr=0.5", "optimizer.clip_norm=0.1", "data.valid=train.tsv"};
  const TinyProject::Trained want = project.train(device_, settings);

  device_.join(std::make_shared<Team>());
  const TinyProject::Trained got = project.train(device_, settings);

  EXPECT_TRUE(bytes_of(got.weights) == bytes_of(want.weights));
  EXPECT_EQ(got.report.valid->logloss, want.report.valid->logloss);
}

using NcclAlgorithms = WithBackend;

TEST_F(NcclAlgorithms, LeaveOutNvlsUnlessTheUserChooses) {
  open("Emulated");
  if (IsSkipped()) return;
  setenv("NCCL_ALGO", "Ring", 1);
  device_.join(std::make_shared<Team>());
  EXPECT_STREQ(std::getenv("NCCL_ALGO"), "Ring");

  unsetenv("NCCL_ALGO");
  device_.join(std::make_shared<Team>());
  EXPECT_STREQ(std::getenv("NCCL_ALGO"), "^NVLS,NVLSTree");
}

using MicroBatches = OnBackend;

TEST_P(MicroBatches, ChangeOnlyWhatDiceSees) {
  const TinyProject project;
  const auto gap = [&](const std::string& activation) {
    const Settings settings =
        tiny_dien(false) + Settings{"model.activation=" + activation, "optimizer.type=sgd", "optimizer.lr=0.5"};
    const std::vector<HostTensor> whole = project.train(device_, settings).weights;
    const std::vector<HostTensor> parts = project.train(device_, settings + Settings{"train.accumulate=5"}).weights;
    float most = 0;
    for (std::size_t tensor = 0; tensor < whole.size(); ++tensor) {
      for (std::size_t at = 0; at < whole[tensor].values.size(); ++at)
        most = std::max(most, std::abs(whole[tensor].values[at] - parts[tensor].values[at]));
    }
    return most;
  };

  EXPECT_LT(gap("sigmoid"), 1e-6);
  EXPECT_GT(gap("dice"), 1e-3);
}

DIN_RUN_ON(LinkOfOne, main_backends());
DIN_RUN_ON(MicroBatches, main_backends());

}  // namespace
}  // namespace din::test
