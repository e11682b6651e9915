#include "command.h"

#include <CLI/CLI.hpp>

#include "core/errors.h"
#include "core/log.h"

namespace din {
namespace {

constexpr int kFailed = 1;
constexpr int kBadInput = 2;

int fail(int status, std::string_view message) {
  log_line(LogLevel::kError, message);
  return status;
}

}  // namespace

Command::Command(const std::string& name, const std::string& summary)
    : app_(std::make_unique<CLI::App>(summary, name)) {
  app_->set_version_flag("--version", name + " " + DIN_VERSION);
  app_->option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

Command::~Command() = default;

void Command::required(const std::string& flag, const std::string& kind, std::string& value, const std::string& help) {
  const auto not_empty = [](const std::string& text) { return text.empty() ? "the value is empty" : ""; };
  app_->add_option(flag, value, help)->type_name(kind)->required()->check(not_empty);
}

void Command::optional(const std::string& flag, const std::string& kind, std::string& value, const std::string& help) {
  app_->add_option(flag, value, help)->type_name(kind)->capture_default_str();
}

void Command::positive(const std::string& flag, Index& value, const std::string& help) {
  const CLI::Validator range = CLI::Range(Index{1}, Index{1} << 30).description("");
  CLI::Option* option = app_->add_option(flag, value, help)->type_name("N")->check(range);
  if (value > 0) option->capture_default_str();
}

void Command::positive(const std::string& flag, double& value, const std::string& help) {
  app_->add_option(flag, value, help)
      ->type_name("X")
      ->check(CLI::Range(0.001, 1e6).description(""))
      ->capture_default_str();
}

void Command::toggle(const std::string& flag, bool& value, const std::string& help) {
  app_->add_flag(flag, value, help);
}

void Command::config_flags(ConfigOptions& options) {
  required("--config", "FILE", options.file, "A JSON config, or the name of a shipped one, such as synthetic.json");
  app_->add_option("--set", options.sets, "Change one key of the config; VALUE is JSON, or else text. May be repeated")
      ->type_name("KEY.PATH=VALUE")
      ->allow_extra_args(false)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void Command::data_flag(ConfigOptions& options) {
  optional("--data", "DIR", options.data_dir, "Where relative data paths start; overrides data.dir");
}

void Command::device_flags(DeviceOptions& options) {
  app_->add_option("--device", options.device, "auto takes a GPU if there is a usable one")
      ->type_name("")
      ->check(CLI::IsMember({"auto", "cpu", "cuda"}))
      ->capture_default_str();
  app_->add_option("--threads", options.threads, "CPU threads; by default every core that the process may use")
      ->type_name("N")
      ->check(CLI::Range(1, 1024).description(""));
}

int Command::run(int argc, char** argv, const std::function<std::string()>& work) {
  try {
    app_->parse(argc, argv);
    write_file("-", work());
    return 0;
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app_->exit(error);
    return fail(kBadInput, fmt::format("{}\n  {} --help lists the flags.", error.what(), app_->get_name()));
  } catch (const InputError& error) {
    return fail(kBadInput, error.what());
  } catch (const std::bad_alloc&) {
    return fail(kFailed, "out of memory.\n  din_train --dry-run shows what a run needs.");
  } catch (const std::exception& error) {
    return fail(kFailed, error.what());
  }
}

}  // namespace din
