#include "train/checkpoints.h"

#include <fmt/format.h>

#include "support/ranks.h"
#include "train/progress.h"
#include "train/run_files.h"

namespace din::test {
namespace {

/// With all the state that a run can have. Its best model is an early one, and its rate falls on plateaus.
class Resuming : public TrainingCommand {
 protected:
  Resuming() {
    succeed("tr 01 10 <train.tsv | cut -f 1 >labels && cut -f 2- train.tsv | paste labels - >contrary.tsv");
  }

  std::string line(const std::string& run = "run", const Settings& more = {}) const {
    return din_train() + flags(settings_ + more, run);
  }
  /// A run that was killed after its checkpoints up to that step, and beside it the whole one.
  void leave_unfinished(int step) {
    if (!std::filesystem::exists(folder_ / "whole")) succeed(line("whole", {"train.keep_checkpoints=99"}));
    succeed("rm -rf run && mkdir -p run/checkpoints && touch run/checkpoints/.unfinished");
    for (const Path& path : list_checkpoints(folder_ / "whole")) {
      if (path.filename() <= Path(name_of(step)).filename()) std::filesystem::copy(path, folder_ / "run/checkpoints");
    }
  }
  static std::string name_of(int step) { return fmt::format("run/checkpoints/step-{:012}.safetensors", step); }
  void expect_whole_result() const {
    EXPECT_EQ(run("diff -r run/model whole/model && diff -r run/state whole/state").status, 0);
    const auto figures = [&](const char* run) {
      nlohmann::json json = metrics(run);
      json.erase("samples_per_second");
      for (nlohmann::json& epoch : json["epochs"]) epoch.erase("seconds");
      return json;
    };
    EXPECT_EQ(figures("run"), figures("whole"));
  }
  std::string refused(const std::string& command, int status = 2) const {
    const Finished done = run(command);
    EXPECT_EQ(done.status, status) << command;
    return done.err;
  }
  std::string listing() const { return run("find run -type f -printf '%p %s %T@\\n' | sort").out; }

  Settings settings_ = tiny_dien(false) + Settings{"data.valid=contrary.tsv",
                                                   "data.test=train.tsv",
                                                   "train.epochs=4",
                                                   "train.shuffle=true",
                                                   "train.eval_steps=3",
                                                   "train.checkpoint_steps=2",
                                                   "train.keep_checkpoints=99",
                                                   "train.fresh_negatives=true",
                                                   "model.dropout=0.1",
                                                   "optimizer.lr=0.02",
                                                   "optimizer.schedule.type=plateau",
                                                   "optimizer.schedule.patience=2",
                                                   "tables.item.decay=0.01",
                                                   "tables.item.l2=0.1",
                                                   "tables.user.optimizer=rowwise_adagrad",
                                                   "tables.category.type=multihash"};
};

TEST_F(Resuming, TasksGoOnWithTheirLossesAndFigures) {
  settings_ =
      settings_ + tiny_tasks() +
      Settings{"data.valid=train.jsonl", "data.test=null", "model.experts.widths=[5]", "train.fresh_negatives=false"};
  for (const int step : {2, 6, 15}) {
    leave_unfinished(step);
    succeed(line() + "--resume");
    expect_whole_result();
  }
  EXPECT_EQ(metrics("run")["epochs"][0]["task_losses"].size(), 6U);
}

TEST_F(Resuming, EveryCheckpointGivesTheWholeRunsFilesAndFigures) {
  for (const int step : {2, 4, 5, 6, 12, 15, 20}) {
    leave_unfinished(step);
    EXPECT_THAT(succeed(line() + "--resume").err, says({"resuming from " + name_of(step)}));
    expect_whole_result();
  }
  EXPECT_LT(metrics("run")["best_step"], 12);
  EXPECT_LT(metrics("run")["epochs"][3]["lr"], 0.01);
}

TEST_F(Resuming, AHundredKillsAtRandomMomentsChangeNoByte) {
  settings_.emplace_back("train.checkpoint_steps=1");
  settings_.emplace_back("train.keep_checkpoints=2");
  const Stopwatch whole;
  succeed(line("whole"));
  double seconds = whole.seconds();
  Random random(1, "kills");
  int within_a_checkpoint = 0;
  for (int kills = 0; kills < 100 && !HasFailure();) {
    const int status = run(fmt::format("rm -rf run; timeout --foreground -s KILL {:.4f} {}",
                                       0.001 + seconds * random.uniform(), line()))
                           .status;
    kills += status == 137 ? 1 : 0;
    seconds *= status == 137 ? 1.01 : 0.95;  // follows the machine's speed
    within_a_checkpoint += run("ls run/checkpoints/.din-draft-*").status == 0 ? 1 : 0;

    succeed(line() + "--resume=auto");

    expect_whole_result();
    EXPECT_EQ(run("find run -name '*draft*'").out, "");
  }
  EXPECT_GT(within_a_checkpoint, 0);
  EXPECT_THAT(list_checkpoints(folder_ / "run"), testing::ElementsAre(folder_ / name_of(19), folder_ / name_of(20)));
}

TEST_F(Resuming, SignalsCheckpointAndASecondRunIsKeptOut) {
  settings_ = {"train.epochs=1000000", "train.batch_size=1", "train.keep_checkpoints=1"};
  for (const auto& [signal, status] : {std::pair("TERM", 143), std::pair("INT", 130)}) {
    const Finished done = interrupt(line() + "--force", "ls run/checkpoints/step-*",
                                    fmt::format("{} --force; kill -{} $job", line(), signal));

    EXPECT_EQ(done.status, status);
    EXPECT_THAT(done.err, says({"run: another run is using the folder", "stopped by a signal"}));
    const int step = std::stoi(done.err.substr(done.err.find("at step ") + 8));
    EXPECT_THAT(list_checkpoints(folder_ / "run"), testing::ElementsAre(folder_ / name_of(step)));
    succeed("rm -r run");
  }
}

TEST_F(Resuming, ADamagedCheckpointFallsBackAndNeverStartsAfresh) {
  for (const std::string damage : {"truncate -s -9 {}", ": >{}", "printf x | dd of={} bs=1 seek=400 conv=notrunc",
                                   "printf x | dd of={0} bs=1 seek=$(($(stat -c %s {0}) - 50)) conv=notrunc"}) {
    leave_unfinished(8);
    succeed(fmt::format(fmt::runtime(damage), name_of(8)));

    EXPECT_THAT(succeed(line() + "--resume").err,
                says({name_of(8) + ": the file is damaged", "Falling back", "resuming from " + name_of(6)}));
    expect_whole_result();
  }
  leave_unfinished(2);
  succeed("truncate -s 100 " + name_of(2));
  EXPECT_THAT(refused(line() + "--resume=auto"), says({"no checkpoint is sound"}));
}

TEST_F(Resuming, AChangeIsRefusedByName) {
  leave_unfinished(4);
  const std::string before = run("cksum run/checkpoints/step-*").out;
  succeed("sed '1s/^0/1/' train.tsv >changed.tsv && cp train.tsv moved.tsv");

  EXPECT_THAT(refused(line("run", {"model.head=[9]"}) + "--resume"),
              says({"\"model.head.1\" is null, but 5 in " + name_of(4)}));
  EXPECT_THAT(refused(line("run", {"train.seed=2"}) + "--resume"), says({"\"train.seed\" is 2, but 1"}));
  EXPECT_THAT(refused(line("run", {"data.train=changed.tsv"}) + "--resume"),
              says({"\"data.train\" is \"98 rows with the checksum"}));
  EXPECT_THAT(refused(line()), says({"unfinished run", "--resume", "--force"}));
  EXPECT_EQ(run("cksum run/checkpoints/step-*").out, before);
  succeed(line("run", {"data.train=moved.tsv", "train.recompute=true", "train.checkpoint_steps=7"}) + "--resume");
  EXPECT_TRUE(weights("run") == weights("whole"));
}

TEST_F(Resuming, NothingStartsAfreshInSilenceAndAFinishedRunStaysAsItIs) {
  EXPECT_THAT(refused(line() + "--resume"), says({"run: there is no checkpoint", "--resume=auto"}));
  EXPECT_THAT(succeed(line() + "--resume=auto").err, says({"starts afresh"}));
  const std::string before = listing();

  for (const char* how : {"--resume", "--resume=auto", "--resume --force"})
    EXPECT_THAT(succeed(line() + how).out, says({"is finished"}));
  EXPECT_THAT(refused(line("run", {"train.epochs=9"}) + "--resume"),
              says({"\"train.epochs\" is 9, but 4", "train.warm_start"}));
  EXPECT_THAT(refused(line()), says({"--force"}));
  EXPECT_EQ(listing(), before);

  // A forced run that fails leaves the old model, which does not pass for its own.
  const std::string old = weights("run");
  refused("trap '' XFSZ; ulimit -f 8; " + line("run", {"train.seed=2"}) + "--force", 1);
  EXPECT_TRUE(weights("run") == old);
  succeed(line("run", {"train.seed=2"}) + "--resume=auto");
  EXPECT_FALSE(weights("run") == old);
}

TEST_F(Resuming, AFinishedRunIsComparedByTheKeysThatItWasGiven) {
  const Settings given{"optimizer.average_half_life=2", "tables.item.half_life=3", "tables.item.type=multihash",
                       "tables.item.compression=2"};
  const auto resuming = [&](const Settings& more) { return din_train() + flags(given + more) + "--resume=auto"; };
  succeed(resuming({}) + " && rm -r run/checkpoints");
  const std::string before = listing();

  EXPECT_THAT(succeed(resuming({})).out, says({"is finished"}));
  EXPECT_THAT(refused(resuming({"optimizer.average_half_life=4"})),
              says({"\"optimizer.average_half_life\" is 4, but 2 in the finished run"}));
  EXPECT_THAT(refused(resuming({"tables.item.half_life=5"})), says({"\"tables.item.half_life\" is 5, but 3"}));
  EXPECT_THAT(refused(resuming({"tables.item.compression=3"})), says({"\"tables.item.compression\" is 3"}));
  EXPECT_EQ(listing(), before);
  succeed("truncate -s 50 run/metrics.json");
  EXPECT_THAT(refused(resuming({})), says({"run/metrics.json: the file is damaged"}));
}

TEST_F(Resuming, AFullOrReadOnlyDiskIsNamedAndTheLastCheckpointSurvives) {
  if (run("unshare -rm true").status != 0) GTEST_SKIP() << "no right to mount a small disk";
  leave_unfinished(4);
  folder_.write("disk.sh",
                fmt::format(R"(mv run saved && mkdir run && mount -t tmpfs -o size=400k disk run && cp -a saved/. run
{0} --resume; echo $?
mount -o remount,ro run
{0} --resume; echo $?
rm -r saved && cp -a run saved
)",
                            line()));

  const Finished done = run("unshare -rm sh disk.sh && rmdir run && mv saved run");

  EXPECT_EQ(done.out, "1\n1\n");
  EXPECT_THAT(done.err, says({"cannot write: No space left on device", "Read-only file system"}));
  EXPECT_GT(list_checkpoints(folder_ / "run").size(), 2);
  EXPECT_THAT(succeed(line() + "--resume").err, testing::Not(says({"damaged"})));
  expect_whole_result();
}

TEST_F(Resuming, AStoredCheckpointOfEachVersionGoesOnToItsModel) {
  const std::string fixture = (source_folder() / "tests/fixtures/checkpoint-v1").string();
  succeed(fmt::format("mkdir run && cp -r '{}/checkpoints' run", fixture));

  succeed(fmt::format("din_train --device cpu --config '{0}/config.json' --data '{0}' --output run --resume", fixture));

  const std::vector<HostTensor> got = read_tensors(folder_.path() / "run/model" / kWeightsFile);
  const std::vector<HostTensor> want = read_tensors(Path(fixture) / kWeightsFile);
  EXPECT_NEAR(metrics("run")["epochs"][3]["valid"]["logloss"], 1.5369, 1e-4);  // as in the run that wrote it
  ASSERT_EQ(got.size(), want.size());
  for (std::size_t at = 0; at < want.size(); ++at)
    EXPECT_THAT(got[at].values, testing::Pointwise(testing::FloatNear(1e-5F), want[at].values)) << want[at].name;
}

}  // namespace
}  // namespace din::test
