#include "command.h"
#include "train/bench.h"

int main(int argc, char** argv) {
  din::ConfigOptions config;
  din::BenchOptions bench;
  din::DeviceOptions device;
  bool times_host_share = false;
  din::Command command("din_bench", "Measures training and scoring speed for a config.");
  command.config_flags(config);
  command.data_flag(config);
  command.positive("--seconds", bench.seconds, "How long to time training; scoring gets half as long");
  command.toggle("--json", bench.json, "Print the figures as JSON");
  command.toggle("--profile", bench.profiles,
                 "Time each operation of a training step, and set it against the measured peak");
  command.toggle("--no-scoring", bench.skips_scoring, "Time only training");
  command.toggle("--host-share", times_host_share,
                 "Time only the host's share of a training step on a GPU; it needs no GPU");
  command.device_flags(device);
  return command.run(argc, argv, [&] {
    const din::Config loaded = din::load_config(config);
    if (times_host_share) return din::run_host_bench(loaded, bench, device);
    din::Device opened = din::open_device(device);
    return din::run_bench(loaded, bench, opened);
  });
}
