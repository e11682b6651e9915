#include "command.h"
#include "export/rows/config_rows.h"
#include "export/rows/prepare.h"

int main(int argc, char** argv) {
  din::PrepareOptions prepare;
  din::LogFiles& files = prepare.files;
  din::Command command("din_prepare",
                       "Turns a log of events into rows with histories, and a config that trains on them.");
  command.events_flag(files.events, "The log: a file, a folder of parts or a glob, like the files below");
  command.optional("--items", "FILE", files.items, "A catalogue, with a row for each item");
  command.optional("--users", "FILE", files.users, "A table with a row for each user");
  command.optional("--history-log", "FILE", files.history_log, "A second log, from which the histories come instead");
  din::ConfigOptions config;
  std::string format = "jsonl";
  command.optional("--config", "FILE", config.file, "Instead, write the rows that this config makes from its log");
  command.optional("--set", "KEY.PATH=VALUE", config.sets, "With --config: change one of its keys");
  command.optional("--output-format", "F", format, "With --config: jsonl or parquet");
  command.required("--output", "DIR", prepare.output, "Gets train.jsonl, valid.jsonl, test.jsonl and config.json");
  command.toggle("--force", prepare.force, "Replace those files");
  command.optional("--since", "TIME", prepare.since, "Write rows from this UTC time on; histories reach further back");
  command.optional("--valid-from", "TIME", prepare.valid_from, "Split by time: where the validation rows start");
  command.optional("--test-from", "TIME", prepare.test_from, "And the test rows");
  command.optional("--as-of", "TIME", prepare.as_of, "Ignore all events from this time on");
  command.optional("--recipe", "MODEL", prepare.model, "Reuse the settings and the config stored with a model");
  command.optional("--score", "FILE", files.requests,
                   "With --recipe: write score.jsonl, an unlabelled row for each user and item of this file");
  command.toggle("--seen", prepare.lists_seen,
                 "With --score: list all of each user's clicked items, for din_score --exclude-seen");
  din::for_settings([&](const din::Setting& setting, auto member) {
    command.optional(setting.flag, setting.kind, prepare.recipe.*member, setting.help);
  });
  for (const din::InputTable table : din::kInputTables)
    command.table_flags(din::flag_prefix(table), prepare.recipe.tables[table],
                        std::string("--") + din::kInputTableNames[table]);
  prepare.is_given = [&](const std::string& flag) { return command.is_given(flag); };
  return command.run(argc, argv, [&] {
    if (config.file.empty()) {
      if (command.is_given("--set") || command.is_given("--output-format"))
        throw din::InputError("--set and --output-format need --config.");
      return din::prepare_rows(prepare);
    }
    command.allow_only({"--config", "--set", "--output-format", "--output", "--force"}, "--config");
    return din::write_rows_of_config(din::load_config(config), prepare.output, format, prepare.force);
  });
}
