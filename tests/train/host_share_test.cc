// din_bench --host-share: the host's share of a GPU step, timed without a GPU.
#include "support/ranks.h"

namespace din::test {
namespace {

class HostShare : public TrainingCommand {
 protected:
  static std::string bench(const Settings& settings, const std::string& more) {
    std::string line = "din_bench --host-share --config config.json --seconds 0.05 " + more;
    for (const std::string& setting : settings) line += " --set '" + setting + "'";
    return line;
  }
};

TEST_F(HostShare, IsTimedWithoutAGpuWhateverTheWayOfTraining) {
  for (const Settings& way :
       {Settings{}, Settings{"tables.item.placement=host"}, Settings{"train.accumulate=2"},
        Settings{"train.precision=bf16"}, Settings{R"(histories.0.retrieve={"bits": 40, "top": 3})"}}) {
    const auto figures = nlohmann::json::parse(succeed(bench(tiny_dien(false) + way, "--json --threads 2")).out);

    EXPECT_EQ(figures.at("threads"), 2);
    EXPECT_EQ(figures.at("batch_size"), 24);
    for (const char* key : {"host_cpu_milliseconds", "host_milliseconds", "host_samples_per_second"})
      EXPECT_GT(figures.at(key), 0) << key;
  }
}

TEST_F(HostShare, RunsNoKernel) {
  const std::string diverging =
      "din_bench --config config.json --seconds 0.05 --set optimizer.type=sgd --set optimizer.lr=1e30";

  EXPECT_THAT(run(diverging + " --device cpu").err, says({"the loss is not finite"}));
  EXPECT_EQ(run(diverging + " --host-share").status, 0);
}

TEST_F(HostShare, RefusesFlagsThatNeedKernels) {
  for (const std::string flag : {"--profile", "--device cpu"}) {
    const Finished done = run(bench({}, flag));

    EXPECT_EQ(done.status, 2);
    EXPECT_THAT(done.err, says({"--host-share", flag.substr(0, flag.find(' '))}));
  }
}

}  // namespace
}  // namespace din::test
