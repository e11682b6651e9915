#include "command.h"
#include "io/drafts.h"
#include "update/update.h"

int main(int argc, char** argv) {
  din::UpdateOptions update;
  din::DeviceOptions device;
  din::LaunchOptions launch;
  bool rolls_back = false;
  din::Command command("din_update",
                       "Learns what is new in a log, and puts the model into service. The status is 3 if the old one "
                       "stays, because the new one or the new data looks wrong.");
  command.config_flags(update.config, false);
  command.data_flag(update.config);
  command.required("--output", "DIR", update.output,
                   "Gets the link current, the models, history.jsonl and report.html");
  command.optional("--as-of", "TIME", update.as_of, "Ignore all events from this UTC time on");
  command.optional("--start-from", "RUN", update.start,
                   "If --output has no model yet, go on from this run of din_train, in place of training one");
  command.toggle("--from-scratch", update.from_scratch, "Train a new model on the whole log");
  command.toggle("--force", update.force, "Learn the new rows and promote the model, whatever the checks say");
  command.toggle("--rollback", rolls_back, "Put the model before back into service");
  command.positive("--keep", update.kept_models, "How many models to keep, with the one in service");
  command.device_flags(device);
  command.launch_flags(launch, device);
  return command.run(argc, argv, [&] {
    if (rolls_back) {
      command.allow_only({"--rollback", "--output", "--config"}, "--rollback");
      return din::describe_call(din::roll_back(update));
    }
    if (update.config.file.empty()) throw din::InputError("--config is required.\n  din_init writes one for a log.");
    const std::string line = din::run_on_team(launch, [&](const std::shared_ptr<din::Team>& team) {
      din::Device opened = din::open_device(device, team);
      return din::text_of_line(din::run_update(update, opened));
    });
    if (line.empty()) return std::string();
    const din::Json call = din::Json::parse(line);
    din::write_file("-", din::describe_call(call));
    if (call["decision"] == "kept") throw din::Exit{3};
    return std::string();
  });
}
