#pragma once

#include <functional>
#include <memory>
#include <string>

#include "config/config.h"
#include "device/device.h"
#include "dist/launch.h"

namespace CLI {
class App;
}

namespace din {

struct ItemRuleFlags;
struct LogScoring;

/// What the programs share: flags, --help and --version, and the step from errors to exit statuses.
class Command {
 public:
  Command(const std::string& name, const std::string& summary);
  ~Command();

  /// A name without dashes is an argument, in the order of the calls.
  void required(const std::string& flag, const std::string& kind, std::string& value, const std::string& help);
  void optional(const std::string& flag, const std::string& kind, std::string& value, const std::string& help);
  void optional(const std::string& flag, const std::string& kind, Index& value, const std::string& help);
  void optional(const std::string& flag, const std::string& kind, double& value, const std::string& help);
  void optional(const std::string& flag, const std::string& /*kind*/, bool& value, const std::string& help) {
    toggle(flag, value, help);
  }
  /// May be repeated.
  void optional(const std::string& flag, const std::string& kind, std::vector<std::string>& values,
                const std::string& help);
  /// Adds --events, which may be repeated for several inputs.
  void events_flag(std::string& inputs, const std::string& help, bool is_required = false);
  void positive(const std::string& flag, Index& value, const std::string& help);
  void positive(const std::string& flag, double& value, const std::string& help);
  void toggle(const std::string& flag, bool& value, const std::string& help);
  /// Alone it means the first choice; another follows an equals sign.
  void toggle(const std::string& flag, std::string& value, const std::vector<std::string>& choices,
              const std::string& help);
  void config_flags(ConfigOptions& options, bool is_required = true);
  void data_flag(ConfigOptions& options);
  void device_flags(DeviceOptions& options);
  /// Adds --precision, for a program that only scores.
  void precision_flag(DeviceOptions& options);
  /// `--gpus` also chooses the device.
  void launch_flags(LaunchOptions& options, DeviceOptions& device);
  /// Adds the flags that say how the main input, `file`, is written.
  void reading_flags(ReadOptions& options, TableFlags& flags, const std::string& file);
  /// Adds the flags that name a log in place of --input, and the rows to be made from it.
  void log_flags(LogScoring& log);
  /// Adds those of them that name the log's other files.
  void log_file_flags(LogScoring& log);

  void item_rule_flags(ItemRuleFlags& rules);
  /// Adds the flags that describe `file`, each with `prefix` in front. One that exists already is left as it is.
  void table_flags(const std::string& prefix, TableFlags& flags, const std::string& file);

  /// Returns whether the command line has that flag. Call it from `work`.
  bool is_given(const std::string& flag) const;

  /// Throws InputError for any given flag but those, since it would have no effect beside `reason`. Call it from
  /// `work`.
  void allow_only(const std::vector<std::string>& flags, const std::string& reason) const;

  /// Parses the flags, calls `work`, and prints what it returns on standard output. Returns the exit status.
  int run(int argc, char** argv, const std::function<std::string()>& work);

 private:
  std::unique_ptr<CLI::App> app_;
};

}  // namespace din
