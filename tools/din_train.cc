#include "command.h"

#include "train/run.h"

int main(int argc, char** argv) {
  din::ConfigOptions config;
  din::RunOptions run;
  din::DeviceOptions device;
  din::LaunchOptions launch;
  din::Command command("din_train", "Trains a click model over user histories.");
  command.config_flags(config);
  command.data_flag(config);
  command.optional("--output", "DIR", run.output, "Gets model/ and metrics.json; by default a new folder under runs/");
  command.toggle("--force", run.force, "Replace the model in --output, once the new one is ready");
  command.toggle("--resume", run.resume, {"required", "auto"},
                 "Go on from the newest checkpoint in --output; --resume=auto starts afresh if there is none");
  command.toggle("--dry-run", run.dry_run, "Check the config and the data, and print the shapes and the memory needed");
  command.toggle("--show-batch", run.show_batch, "Print the first batch as the model receives it, and do not train");
  command.device_flags(device);
  command.launch_flags(launch, device);
  return command.run(argc, argv, [&] {
    return din::run_on_team(launch, [&](const std::shared_ptr<din::Team>& team) {
      din::Config loaded;
      team->together([&] { loaded = din::load_config(config); });
      din::Device opened = din::open_device(device, team);
      return din::run_training(loaded, run, opened);
    });
  });
}
