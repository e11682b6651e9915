#include "command.h"
#include "train/bench.h"

int main(int argc, char** argv) {
  din::ConfigOptions config;
  din::BenchOptions bench;
  din::DeviceOptions device;
  din::Command command("din_bench", "Measures training and scoring speed for a config.");
  command.config_flags(config);
  command.data_flag(config);
  command.positive("--seconds", bench.seconds, "How long to time training; scoring gets half as long");
  command.toggle("--json", bench.json, "Print the figures as JSON");
  command.toggle("--profile", bench.profiles,
                 "Time each operation of a training step, and set it against the measured peak");
  command.toggle("--no-scoring", bench.skips_scoring, "Time only training");
  command.device_flags(device);
  return command.run(argc, argv, [&] {
    const din::Config loaded = din::load_config(config);
    din::Device opened = din::open_device(device);
    return din::run_bench(loaded, bench, opened);
  });
}
