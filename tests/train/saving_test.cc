// Checkpoints and the best model are written from a copy, by another thread.
#include <fmt/format.h>

#include <future>

#include "core/progress.h"
#include "device/cpu/backend.h"
#include "io/drafts.h"
#include "support/backends.h"
#include "support/ranks.h"
#include "support/stepping.h"
#include "train/checkpoints.h"
#include "train/run.h"
#include "train/run_files.h"
#include "train/saver.h"

namespace din::test {
namespace {

const Settings kSavesOften =
    tiny_dien(false) + Settings{"data.valid=train.tsv",       "train.steps=4",         "train.eval_steps=2",
                                "train.checkpoint_steps=1",   "optimizer.average=0.9", "train.keep_checkpoints=9",
                                "tables.item.placement=host", "tables.user.decay=0.01"};

std::vector<float> all_values(const TrainingState& state) {
  std::vector<float> values;
  for (const auto& tensors : {state.exact_tensors(), state.weights.model_tensors(), state.optimizer_tensors()}) {
    for (const TensorSource& tensor : tensors)
      tensor.for_pieces([&](std::span<const float> piece) { values.insert(values.end(), piece.begin(), piece.end()); });
  }
  return values;
}

class Saving : public OnBackend {
 protected:
  TinyProject project_;
};

TEST_P(Saving, StepsGoOnDuringAWriteThatSeesNoneOfThem) {
  Stepping run(project_.config(kSavesOften), device_);
  const auto step = [&] {
    run.stepper.step(run.job.batch(run.job.epoch_order(1), 0), Schedule(run.job.config.optimizer, 4, 0).at(1, 1));
    run.stepper.settle();
  };
  step();
  const std::vector<float> at_the_save = all_values(run.state);
  std::promise<void> has_stepped;
  std::vector<float> written;
  Saver saver(run.state, run.job.config.optimizer, run.job.copy_for_saving);

  saver.save_beside_training([&](const TrainingState& saved) {
    ASSERT_EQ(has_stepped.get_future().wait_for(std::chrono::minutes(1)), std::future_status::ready);
    written = all_values(saved);
  });
  step();
  saver.check();
  has_stepped.set_value();
  saver.finish();

  EXPECT_TRUE(written == at_the_save);
  EXPECT_FALSE(written == all_values(run.state));
}

DIN_RUN_ON(Saving, main_backends());

class SavingOnCpu : public TrainingCommand {
 protected:
  Device cpu_ = cpu_device(1);
};

TEST_F(SavingOnCpu, AFailedWriteIsThrownByEveryNextCallAndNothingIsWrittenAfterIt) {
  const Stepping run(project_.config(kSavesOften), cpu_);
  Saver saver(run.state, run.job.config.optimizer, run.job.copy_for_saving);
  const Saver::Write later = [](const TrainingState&) { ADD_FAILURE() << "a write followed one that failed"; };
  const std::vector<std::function<void()>> calls{[&] { saver.save_beside_training(later); },
                                                 [&] { saver.save_now(later); }, [&] { saver.finish(); },
                                                 [&] { saver.finish_after_error(); },
                                                 [&] {
                                                   for (const Stopwatch waiting; waiting.seconds() < 60;) saver.check();
                                                 }};
  for (const auto& call : calls) {
    saver.save_beside_training([](const TrainingState&) { throw RunError("the disk is full"); });

    EXPECT_EQ(refusal<RunError>(call), "the disk is full");
  }
}

TEST_F(SavingOnCpu, AWriteThatFailsBesideTrainingEndsAllRanksWithItsMessage) {
  for (const std::string& start : {din_train(), din_train("Emulated", 2)}) {
    if (start.empty()) continue;
    // A checkpoint holds the model and its state together, so only it passes the limit on a file's size.
    const Settings settings{"data.valid=valid.tsv",         "train.eval_steps=1",    "train.checkpoint_steps=1",
                            "train.epochs=1000000",         "tables.item.type=hash", "tables.item.rows=100000",
                            "tables.item.placement=sharded"};
    succeed("rm -rf run; head -n 8 train.tsv >valid.tsv");

    const Finished done = run("trap '' XFSZ; prlimit --fsize=3000000 " + start + flags(settings));

    EXPECT_EQ(done.status, 1);
    EXPECT_THAT(done.err, says({"step-000000000001.safetensors: cannot write: File too large",
                                "The best model before that, of step 1, is in run/model"}));
    EXPECT_THAT(list_checkpoints(folder_ / "run"), testing::IsEmpty());
    EXPECT_EQ(run("find run -name '*draft*'").out, "");
  }
}

/// A CPU that has little memory free.
class CrampedCpu : public Backend {
 public:
  CrampedCpu(std::shared_ptr<Backend> real, std::size_t free) : real_(std::move(real)), free_(free) {}

  std::size_t free_bytes() const override { return free_; }

  std::string name() const override { return real_->name(); }
  std::string description() const override { return real_->description(); }
  int workers() const override { return real_->workers(); }
  const KernelTable& kernels() const override { return real_->kernels(); }
  std::byte* allocate(std::size_t bytes) override { return real_->allocate(bytes); }
  void release(std::byte* memory) noexcept override { real_->release(memory); }
  void zero(void* target, std::size_t bytes) override { real_->zero(target, bytes); }
  void copy(void* target, const void* source, std::size_t bytes) override { real_->copy(target, source, bytes); }
  void upload(void* target, const void* host, std::size_t bytes) override { real_->upload(target, host, bytes); }
  void download(void* host, const void* source, std::size_t bytes) override { real_->download(host, source, bytes); }
  std::unique_ptr<Feed> make_feed(std::size_t bytes) override { return real_->make_feed(bytes); }
  std::unique_ptr<Drain> make_drain(std::size_t bytes) override { return real_->make_drain(bytes); }
  Launch compile(std::vector<Launch> launches) override { return real_->compile(std::move(launches)); }

 private:
  std::shared_ptr<Backend> real_;
  std::size_t free_;
};

TEST_F(SavingOnCpu, WithoutRoomForACopyTheSameFilesAreWrittenInPlaceAndTheLogSaysSoOnce) {
  const Config config = project_.config(kSavesOften + Settings{"tables.item.type=hash", "tables.item.rows=20000"});
  Device cramped = cpu_device(1);
  cramped.backend = cramped.host = std::make_shared<CrampedCpu>(cramped.host, 4 << 20);  // the table takes 1 MiB
  const auto log_of = [&](Device& device, const std::string& run) {
    testing::internal::CaptureStderr();
    run_training(config, {{folder_ / run}}, device);
    return testing::internal::GetCapturedStderr();
  };
  const auto dry_run = [&](Device& device) { return run_training(config, {.dry_run = true}, device); };

  const std::string in_place = log_of(cramped, "in_place");

  EXPECT_THAT(in_place, says({"cannot spare 1.0 MiB for a copy", "saving held training up for"}));
  EXPECT_EQ(in_place.find("cannot spare"), in_place.rfind("cannot spare"));
  EXPECT_THAT(log_of(cpu_, "copied"), testing::Not(says({"cannot spare"})));
  EXPECT_EQ(run("diff -r in_place/model copied/model && diff -r in_place/state copied/state").status, 0);
  const std::vector<Path> checkpoints = list_checkpoints(folder_ / "copied");
  ASSERT_EQ(checkpoints.size(), 4);
  for (const Path& path : checkpoints) {
    EXPECT_TRUE(bytes_of(read_tensors(path)) ==
                bytes_of(read_tensors(folder_.path() / "in_place/checkpoints" / path.filename())));
  }
  EXPECT_THAT(dry_run(cpu_), testing::ContainsRegex("a copy for saving +1.0 MiB"));
  EXPECT_THAT(dry_run(cramped), testing::Not(says({"a copy for saving"})));
}

TEST_F(SavingOnCpu, ARunThatSavesOnlyAtItsEndPlansNoCopy) {
  EXPECT_THAT(run_training(project_.config({"data.valid=train.tsv"}), {.dry_run = true}, cpu_),
              testing::AllOf(says({"weights and optimizer state"}), testing::Not(says({"a copy for saving"}))));
}

TEST(FreeHostMemory, RespectsTheTightestLimitAboveTheProcess) {
  const Scratch root;
  const auto write = [&](const std::string& name, std::string_view text) {
    make_folder((root.path() / name).parent_path());
    root.write(name, text);
  };
  write("proc/meminfo", "MemTotal: 99 kB\nMemAvailable: 50 kB\n");
  EXPECT_EQ(free_host_bytes(root.path()), 50 * 1024);

  write("proc/self/cgroup", "5:memory:/old/job\n0::/job/step\n");
  write("sys/fs/cgroup/job/step/memory.max", "max\n");
  write("sys/fs/cgroup/job/memory.max", "9000\n");
  write("sys/fs/cgroup/job/memory.stat", "anon 1000\nfile 7000\n");
  EXPECT_EQ(free_host_bytes(root.path()), 8000);

  write("sys/fs/cgroup/memory/old/job/memory.limit_in_bytes", "5000\n");
  write("sys/fs/cgroup/memory/old/job/memory.stat", "rss 1\ntotal_rss 500\n");
  EXPECT_EQ(free_host_bytes(root.path()), 4500);
}

}  // namespace
}  // namespace din::test
