#include "command.h"
#include "train/run.h"

int main(int argc, char** argv) {
  din::ConfigOptions config;
  std::string output;
  din::Command command("din_synth", "Writes a synthetic config's rows as files, with a config that trains on them.");
  command.config_flags(config);
  command.required("--output", "DIR", output, "A new folder");
  return command.run(argc, argv, [&] {
    din::write_synthetic_rows(din::load_config(config), output);
    return "config: " + (din::Path(output) / "config.json").string() + "\n";
  });
}
