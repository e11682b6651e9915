// din replaces only what it wrote, shares no folder with another run, and leaves whole files however it ends.
#include <sys/wait.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "core/thread_pool.h"
#include "io/drafts.h"
#include "support/faults.h"
#include "support/ranks.h"

namespace din::test {
namespace {

class SafeFiles : public InScratch {
 protected:
  void SetUp() override { write_tiny_project(); }

  /// Runs `command`, and kills it as it is about to make its `nth` such system call. Returns whether it got that far.
  bool is_killed_at(const std::string& call, int nth, const std::string& command) const {
    return run(fmt::format("ASAN_OPTIONS=detect_leaks=0 strace -f -o /dev/null -e trace={0} -e "
                           "inject={0}:signal=KILL:when={1} {2}; exit $?",
                           call, nth, command))
               .status == 137;
  }
  std::string drafts() const { return succeed("find . -name '.din-draft*' -o -name .din-lock").out; }
};

TEST_F(SafeFiles, TrainingRefusesToReplaceWhatDinDidNotWrite) {
  for (const std::string file :
       {"metrics.json", "report.html", "progress.jsonl", "state/optimizer.safetensors", "model/weights.safetensors",
        "model/src/net.py", "checkpoints/step-000000001000.safetensors"}) {
    succeed(fmt::format("rm -rf u && mkdir -p $(dirname u/{0}) && echo MINE >u/{0}", file));

    EXPECT_THAT(refused(train_ + "--output u --force"), says({"will not delete it"})) << file;
    EXPECT_EQ(text_of("u/" + file), "MINE\n");
  }
  succeed(train_ + "--output run && echo MINE | tee run/model/notes.txt run/checkpoints/step-1000.safetensors");
  EXPECT_THAT(refused(train_ + "--output run --force"), says({"run/model/notes.txt"}));
  succeed("rm run/model/notes.txt && din_export --model run --output run/model/m.onnx --external-data && " + train_ +
          "--output run --force");
  EXPECT_EQ(text_of("run/checkpoints/step-1000.safetensors"), "MINE\n");
}

TEST_F(SafeFiles, PreparingWithForceReplacesOnlyItsOwnFiles) {
  write_log();
  for (const std::string file : {"config.json", "train.jsonl"}) {
    succeed("rm -rf rows && mkdir rows && echo '{\"mine\": [1]}' >rows/" + file);

    EXPECT_THAT(refused("din_prepare --events e.csv --output rows --force"), says({file, "will not delete it"}));
  }
}

TEST_F(SafeFiles, ASecondRunOnAFolderIsRefusedAtOnce) {
  write_log();
  {
    const FolderLock first(folder_ / "out/deep");
    for (const std::string& command :
         {train_, std::string("din_prepare --events e.csv "), std::string("din_synth --config synthetic.json ")})
      EXPECT_THAT(refused(command + "--output out/deep"), says({"another run is using the folder"}));
  }
  EXPECT_FALSE(std::filesystem::exists(folder_ / "out"));
}

TEST_F(SafeFiles, DraftsOfOneTargetStayApartAndOnlyAbandonedOnesAreRemoved) {
  OutputFile first(folder_ / "a");
  OutputFile second(folder_ / "a");
  Publication third(folder_.path());
  write_file(third.add("b"), "3");
  first.write("1");
  second.write("2");
  succeed("echo x >.din-draft-0123456789abcdef && mkdir -p .din-draft-0123456789abcdee/new/b");

  settle_abandoned_drafts(folder_.path());
  first.commit();
  EXPECT_EQ(text_of("a"), "1");
  second.commit();
  third.commit();

  EXPECT_EQ(text_of("a") + text_of("b"), "23");
  EXPECT_THAT(drafts(), testing::Not(says({"0123456789abcde"})));
}

TEST_F(SafeFiles, AReplacedFileKeepsItsMode) {
  succeed(train_ +
          "--output run && touch s.csv && chmod 600 s.csv run/metrics.json run/model/vocab/item.txt && chmod 700 "
          "run/model");

  succeed(train_ + "--output run --force && " + score_ + "--input train.csv --output s.csv");

  EXPECT_EQ(succeed("stat -c %a s.csv run/metrics.json run/model/vocab/item.txt run/model | xargs").out,
            "600 600 600 700\n");
}

TEST_F(SafeFiles, AnOutputMayReplaceNeitherAModelNorTheOtherOutput) {
  succeed(train_ + "--output run && cp -r run other");
  const std::string score = score_ + "--input train.csv ";

  for (const std::string file : {"run/model/config.json", "other/model/weights.safetensors", "run/model/vocab/item.txt",
                                 "run/state/ids/item.tsv"}) {
    EXPECT_THAT(refused(score + "--output " + file), says({"a part of the model"}));
    EXPECT_THAT(refused("din_export --model run --output " + file), says({"a part of the model"}));
  }
  EXPECT_THAT(refused(score + "--output s.csv --metrics ./s.csv"), says({"the same file"}));
}

TEST_F(SafeFiles, AnOutputIsCompressedAsItsNameSays) {
  succeed(train_ + "--output run");
  const std::string score = score_ + "--input train.csv --output ";

  EXPECT_EQ(succeed(score + "s.jsonl.gz && gzip -dc s.jsonl.gz").out, succeed(score + "- --output-format jsonl").out);
  EXPECT_EQ(succeed(score + "s.csv.zst && zstd -dc s.csv.zst").out, succeed(score + "-").out);
}

TEST_F(SafeFiles, AKilledExportNeverLeavesAGraphBesideOtherWeights) {
  succeed(train_ + "--output run && " + train_ +
          "--output next --set train.seed=2 --set tables.item.dim=5 && mkdir old new");
  const auto exporting = [](const char* model, const char* folder) {
    return fmt::format("din_export --external-data --model {} --output {}/m.onnx", model, folder);
  };
  succeed(exporting("run", "old") + " && " + exporting("next", "new"));
  const auto pair_in = [&](const std::string& folder) {
    return text_of(folder + "/m.onnx") + text_of(folder + "/m.onnx.data");
  };

  int kills = 0;
  while (succeed("rm -rf e && cp -r old e"), is_killed_at("/^rename", kills + 1, exporting("next", "e"))) {
    ++kills;
    if (!std::filesystem::exists(folder_ / "e/m.onnx")) settle_abandoned_drafts(folder_ / "e");
    EXPECT_TRUE(pair_in("e") == pair_in("old") || pair_in("e") == pair_in("new")) << kills;
  }
  EXPECT_GE(kills, 2);
}

TEST_F(SafeFiles, ARunThatWarmStartsInPlaceAndIsKilledWhilePublishingEndsAsItWouldHave) {
  const std::string train = train_ + "--output run --set train.warm_start=run ";
  succeed(train_ + "--output run && cp -r run first && " + train + "--force");
  const std::string want = text_of("run/model/weights.safetensors");

  for (const int swap : {1, 2}) {
    succeed("rm -r run && cp -r first run");
    ASSERT_TRUE(is_killed_at("renameat2", swap, train + "--force"));

    EXPECT_THAT(succeed(train + "--resume").out, says({"is finished"}));
    EXPECT_TRUE(text_of("run/model/weights.safetensors") == want);
    EXPECT_EQ(drafts(), "");
  }
}

TEST_F(SafeFiles, AFullDiskUnderTheAutomaticCacheIsNoFailure) {
  if (run("unshare -rm true").status != 0) GTEST_SKIP() << "no right to make a mount namespace";
  write_tiny_project(3000);
  // A column that nothing reads makes the file large enough for a cache.
  succeed(R"(awk '{printf "%s,%6000s\n", $0, "x"}' train.csv >all.csv && mkdir m)");

  const Finished done = succeed(
      "unshare -rm sh -c \"mount -t tmpfs -o size=$(($(stat -c %s all.csv) + 16384)) none m && cp all.csv m/train.csv "
      "&& " +
      train_ + "--data m --output run\"");

  EXPECT_THAT(done.err, says({"No space left", "parsed into memory", "read 3000 training rows"}));
}

TEST_F(SafeFiles, ResumingAFinishedRunOnOtherRowsIsRefused) {
  succeed(train_ + "--output run && cp train.csv moved.csv && sed 's/i3/i99/g' train.csv >tuesday.csv");
  const std::string resume = train_ + "--output run --resume=auto --set data.train=";

  EXPECT_THAT(succeed(resume + "moved.csv").out, says({"is finished"}));
  EXPECT_THAT(refused(resume + "tuesday.csv"), says({"in the finished run"}));
  EXPECT_THAT(succeed(resume + "gone.csv").err, says({"cannot be compared"}));
}

TEST_F(SafeFiles, AStoppedRunLeavesItsBestModelAndMayBeResumedToEndSooner) {
  const std::string train = train_ + "--output run --set data.valid=train.csv --set train.epochs=1000000 ";
  const auto stop = [&](const std::string& signal, const std::string& flag) {
    return run(fmt::format("rm -f log; {} {} 2>log & until grep -qs 'epoch 3:' log || ! kill -0 $!; do sleep 0.01; "
                           "done; kill -{} $!; wait $!",
                           train, flag, signal))
        .status;
  };

  ASSERT_EQ(stop("TERM", ""), 143);
  EXPECT_THAT(text_of("log"), says({"the best model so far", "is in run/model"}));
  succeed(score_ + "--input train.csv --output s.csv");
  EXPECT_THAT(refused(train + "--resume --set train.epochs=2000000"), says({"train.epochs"}));
  succeed(train + "--resume --set train.epochs=2 --set train.patience=1");
  const std::string finished = text_of("run/model/weights.safetensors");

  ASSERT_EQ(stop("USR1", "--force --set train.seed=2"), 138);
  EXPECT_TRUE(text_of("run/model/weights.safetensors") == finished) << "an earlier run's model stays";
  succeed("din_score --model run/checkpoints/best --input train.csv --output s.csv");
}

TEST_F(SafeFiles, CheckpointsThinOutOnlyAmongHundredsOfTinyEpochs) {
  succeed(train_ + "--output run --set train.epochs=400 --set train.keep_checkpoints=1000");

  EXPECT_THAT(std::stoi(succeed("ls run/checkpoints | wc -l").out), testing::AllOf(testing::Gt(100), testing::Lt(110)));
  EXPECT_TRUE(std::filesystem::exists(folder_ / "run/checkpoints/step-000000000400.safetensors"));
}

TEST_F(SafeFiles, StrictComparisonsHeedEveryFigure) {
  write_tiny_project(2000);
  // Both models rank alike, but the second takes its clicks for ten times rarer.
  succeed(train_ + "--output run && " + train_ + "--output rare --set data.negative_rate=0.1");
  const std::string compare = "din_compare run rare --input train.csv --group item ";

  EXPECT_THAT(succeed(compare + "--metric gauc").err, says({"clearly worse by logloss", "--strict"}));
  const Finished strict = run(compare + "--strict --json");
  EXPECT_EQ(strict.status, 3);
  EXPECT_GT(nlohmann::json::parse(strict.out)["calibration_gap"]["low"], 0.5);
  succeed("din_compare rare run --input train.csv --group item --strict");
}

TEST_F(SafeFiles, ASlurmShellRunsOneProcess) {
  const std::string step = "env SLURM_JOB_ID=1 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=";

  EXPECT_THAT(succeed(step + "0 " + train_ + "--dry-run").err, says({"a single process", "srun --mpi=pmix"}));
  EXPECT_THAT(refused(step + "1 " + train_ + "--dry-run"), says({"without PMIx"}));
}

using Signals = TrainingCommand;

TEST_F(Signals, MpirunPassesOnTheOneThatLeavesTimeForACheckpoint) {
  const std::string command = din_train("Mpi", 2);
  if (command.empty()) GTEST_SKIP() << "this build has no MPI";

  const Finished done =
      interrupt(command + flags({"train.epochs=1000000"}), "grep -qs epoch run/progress.jsonl", "kill -USR1 $job");

  EXPECT_THAT(done.err, says({"after a checkpoint", "the best model so far"}));
}

TEST(ThreadPools, OneFromBeforeAForkWorksAndEndsInTheChild) {
  auto pool = std::make_unique<ThreadPool>(3);
  std::atomic<Index> sum = 0;
  pool->run(9, [](Index, int) {});
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    pool->run(9, [&](Index task, int) { sum += task; });
    pool.reset();
    _exit(sum == 36 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace din::test
