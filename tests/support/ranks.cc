#include "support/ranks.h"

#include <fmt/format.h>

#include <cmath>

#include "support/backends.h"

namespace din::test {

std::string TrainingCommand::launch(const std::string& program, const std::string& how, int ranks) const {
  namespace fs = std::filesystem;
  const Path build = module_path("").parent_path().parent_path();
  if (how == "Cpu") return program + " --device cpu --threads 1";
  if (how == "Mpi") {
    if (!fs::exists(module_path("libdin_mpi.so"))) return "";
    // Open MPI leaks, and is slow to look for networks that are not there.
    return fmt::format(
        "env ASAN_OPTIONS=detect_leaks=0 mpirun --allow-run-as-root --oversubscribe --bind-to none --mca "
        "mpi_yield_when_idle 1 "
        "--mca pml ob1 --mca btl self,vader --mca odls_base_sigkill_timeout 0 -n {} {} --device cpu --threads 1",
        ranks, program);
  }
  if (how == "Gpu") {
    const Finished listed = run("nvidia-smi --list-gpus");
    return listed.status == 0 && std::count(listed.out.begin(), listed.out.end(), '\n') >= ranks
               ? fmt::format("{} --gpus {}", program, ranks)
               : "";
  }
  // Copies of the programs that find the emulator in place of the driver and of its CUDA module.
  const Path emulator = build / "tests/libdin_cuda_emulated.so";
  if (!fs::exists(emulator)) return "";
  if (!fs::exists(folder_ / "bin")) {
    succeed(
        fmt::format("mkdir bin lib && cp '{0}/bin/din_train' '{0}/bin/din_score' '{0}/bin/din_update' bin && for "
                    "library in '{0}'/lib/*; do "
                    "ln -s \"$library\" lib; done; "
                    "ln -sf '{1}' lib/libdin_cuda.so && ln -s '{1}' lib/libcuda.so.1",
                    build.string(), emulator.string()));
  }
  return fmt::format("bin/{} --threads 1 --gpus {}", program, ranks);
}

std::string TrainingCommand::flags(const Settings& settings, const std::string& run) {
  std::string text = " --config config.json --output " + run;
  for (const std::string& setting : settings) text += fmt::format(" --set '{}'", setting);
  return text + " ";
}

Finished TrainingCommand::succeed(const std::string& line) const {
  Finished done = run(line);
  EXPECT_EQ(done.status, 0) << line << "\n" << done.err;
  return done;
}

Finished TrainingCommand::interrupt(const std::string& line, const std::string& condition,
                                    const std::string& action) const {
  return run(fmt::format("{} & job=$!; until {} || ! kill -0 $job; do sleep 0.01; done >/dev/null 2>&1; {}; wait $job",
                         line, condition, action));
}

Settings TrainingCommand::as_in_check(const std::string& optimizer) {
  Settings settings{"optimizer.type=" + optimizer, optimizer == "sgd" ? "optimizer.lr=0.1" : "optimizer.lr=0.002"};
  for (const char* table : {"user", "item", "category"})
    settings.push_back(fmt::format("tables.{}.init_std={}", table, optimizer == "sgd" ? 0.3 : 1.0));
  return settings;
}

void TrainingCommand::expect_same_changes(const std::string& got, const std::string& want, const std::string& start,
                                          const std::string& optimizer) const {
  const auto tensors = [&](const std::string& run) {
    return plain::tensors_of(read_tensors(folder_.path() / run / "model" / kWeightsFile));
  };
  const plain::Tensors reached = tensors(got);
  const plain::Tensors before = tensors(start);
  for (const auto& [name, tensor] : tensors(want)) {
    ASSERT_EQ(reached.at(name).values.size(), tensor.values.size()) << name;
    if (name.ends_with("attention.layers.2.bias")) continue;  // softmax ignores it, so its gradient is rounding noise
    if (name.starts_with("tasks.order.head.") && name.ends_with(".bias") && tensor.values.size() == 1)
      continue;  // likewise
    double error = 0;
    double change = 0;
    double size = 0;
    for (std::size_t at = 0; at < tensor.values.size(); ++at) {
      error = std::hypot(error, reached.at(name).values[at] - tensor.values[at]);
      change = std::hypot(change, before.at(name).values[at] - tensor.values[at]);
      size = std::hypot(size, tensor.values[at]);
    }
    EXPECT_LE(error, (optimizer == "sgd" ? 0.005 : 0.05) * change + 5e-7 * size + 3e-8) << got << ": " << name;
  }
}

}  // namespace din::test
