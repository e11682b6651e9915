#include "command.h"
#include "train/run.h"

int main(int argc, char** argv) {
  din::ConfigOptions config;
  din::RunOptions run;
  din::DeviceOptions device;
  din::Command command("din_train", "Trains a click model over user histories.");
  command.config_flags(config);
  command.data_flag(config);
  command.optional("--output", "DIR", run.output, "Gets model/ and metrics.json; by default a new folder under runs/");
  command.toggle("--force", run.force, "Replace the model in --output, once the new one is ready");
  command.toggle("--dry-run", run.dry_run, "Check the config and the data, and print the shapes and the memory needed");
  command.device_flags(device);
  return command.run(argc, argv, [&] {
    const din::Config loaded = din::load_config(config);
    din::Device opened = din::open_device(device);
    return din::run_training(loaded, run, opened);
  });
}
