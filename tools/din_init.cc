#include "command.h"
#include "train/tuning.h"

int main(int argc, char** argv) {
  din::InitOptions init;
  din::Command command("din_init", "Looks at a log of events, and writes a config that trains straight from it.");
  command.events_flag(init.files.events, "The log: a file, a folder of parts or a glob, like the files below", true);
  command.required("--output", "FILE", init.output, "The config, such as config.json");
  din::for_init_settings(init, [&](const din::Setting& setting, auto& value) {
    command.optional(setting.flag, setting.kind, value, setting.help);
  });
  for (const auto& [table, flag, prefix] : din::kInitFiles)
    command.table_flags(prefix, init.recipe.tables[table], flag);
  init.is_given = [&](const std::string& flag) { return command.is_given(flag); };
  return command.run(argc, argv, [&] { return din::run_init(init); });
}
