#include "command.h"

#include <malloc.h>

#include <CLI/CLI.hpp>

#include "core/huge_pages.h"
#include "core/log.h"
#include "io/drafts.h"
#include "score/recommend_input.h"

namespace din {
namespace {

/// A flag that takes one value keeps the last, so that a script can override its own defaults.
void warn_of_overridden_flags(const CLI::App& app) {
  for (const CLI::Option* option : app.get_options()) {
    const std::vector<std::string>& values = option->results();
    if (option->get_multi_option_policy() != CLI::MultiOptionPolicy::TakeLast) continue;
    const auto overridden =
        std::find_if(values.begin(), values.end(), [&](const std::string& value) { return value != values.back(); });
    if (overridden == values.end()) continue;
    log_warning(
        "{} is given more than once, so {} counts and {} does not.{}", option->get_name(), quote(values.back()),
        quote(*overridden),
        option->get_type_name() == "FILE" ? "\n  To read several files as one, name their folder or a glob." : "");
  }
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

void Command::optional(const std::string& flag, const std::string& kind, Index& value, const std::string& help) {
  app_->add_option(flag, value, help)->type_name(kind)->capture_default_str();
}

void Command::optional(const std::string& flag, const std::string& kind, double& value, const std::string& help) {
  app_->add_option(flag, value, help)
      ->type_name(kind)
      ->capture_default_str()
      ->check(CLI::Range(-1e30, 1e30).description(""));
}

void Command::optional(const std::string& flag, const std::string& kind, std::vector<std::string>& values,
                       const std::string& help) {
  app_->add_option(flag, values, help + ". May be repeated")
      ->type_name(kind)
      ->allow_extra_args(false)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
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

void Command::events_flag(std::string& inputs, const std::string& help, bool is_required) {
  const auto take = [&inputs](const std::vector<std::string>& given) { inputs = join_inputs(given); };
  app_->add_option_function<std::vector<std::string>>("--events", take, help + ". Several are one log")
      ->type_name("FILE")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->allow_extra_args(false)
      ->required(is_required);
}

void Command::toggle(const std::string& flag, bool& value, const std::string& help) {
  app_->add_flag(flag, value, help);
}

void Command::toggle(const std::string& flag, std::string& value, const std::vector<std::string>& choices,
                     const std::string& help) {
  app_->add_flag(flag + "{" + choices[0] + "}", value, help)->check(CLI::IsMember(choices).description(""));
}

void Command::config_flags(ConfigOptions& options, bool is_required) {
  required("--config", "FILE", options.file, "A JSON config, or the name of a shipped one, such as synthetic.json");
  app_->get_option("--config")->required(is_required);
  optional("--set", "KEY.PATH=VALUE", options.sets, "Change one key of the config; VALUE is JSON, or else text");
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
      ->check(CLI::Range(1, DeviceOptions::kMostThreads).description(""));
}

void Command::precision_flag(DeviceOptions& options) {
  const std::map<std::string, Precision> precisions{
      {"fp32", Precision::kFp32}, {"tf32", Precision::kTf32}, {"bf16", Precision::kBf16}};
  app_->add_option_function<std::string>(
          "--precision",
          [&options, precisions](const std::string& name) { options.scoring_precision = precisions.at(name); },
          "Of a GPU's products; by default bf16 if the model's train.precision is auto, and otherwise fp32")
      ->type_name("")
      ->check(CLI::IsMember({"fp32", "tf32", "bf16"}));
}

void Command::launch_flags(LaunchOptions& options, DeviceOptions& device) {
  positive("--gpus", options.processes, "Use so many GPUs of this host, with one process for each");
  positive("--timeout", options.timeout, "Seconds without an answer from another rank that end the job");
  app_->final_callback([&] {
    if (options.processes > 0 && std::exchange(device.device, "cuda") == "cpu")
      throw InputError(
          fmt::format("--gpus needs GPUs, and --device is cpu.\n  For several processes on CPUs, use mpirun -n N {}.",
                      app_->get_name()));
  });
}

void Command::reading_flags(ReadOptions& options, TableFlags& flags, const std::string& file) {
  optional("--format", "F", options.format,
           "The input's format: csv, jsonl, parquet or dien; by default its extension decides");
  optional("--encoding", "NAME", options.encoding, "The input's encoding, by any name that iconv knows");
  table_flags("--", flags, file);
}

void Command::allow_only(const std::vector<std::string>& flags, const std::string& reason) const {
  for (const CLI::Option* given : app_->parse_order()) {
    if (std::find(flags.begin(), flags.end(), given->get_name()) == flags.end())
      throw InputError(fmt::format("{} does not go with {}.\n  Leave it out.", given->get_name(), reason));
  }
}

void Command::log_flags(LogScoring& log) {
  events_flag(log.events, "Or a log to make the rows from, for a model that was trained from one");
  optional("--since", "TIME", log.since, "Take the log's own events from this UTC time on");
  optional("--pairs", "FILE", log.pairs.path, "Or this file's users and items, each as of its time or after the log");
  table_flags("--pairs-", log.pairs.flags, "--pairs");
  log_file_flags(log);
}

void Command::log_file_flags(LogScoring& log) {
  for (const auto& [flag, file, help] : {std::tuple("--items", &log.items, "The log's catalogue"),
                                         {"--users", &log.users, "The log's table of users"},
                                         {"--earlier", &log.earlier, "The second log"}}) {
    optional(flag, "FILE", file->path, help);
    table_flags(std::string(flag) + "-", file->flags, flag);
  }
  optional("--item-vectors", "FILE", log.item_vectors, "The items' vectors");
  optional("--as-of", "TIME", log.as_of, "Ignore all events from this time on");
}

void Command::item_rule_flags(ItemRuleFlags& rules) {
  optional("--block", "FILE", rules.block, "Never recommend the items of this file");
  toggle("--allow-empty-block", rules.allows_empty_block, "Go on if that file lists no item");
  optional("--catalogue-where", "SQL", rules.where, "Recommend only the rows of --items for which this holds");
}

void Command::table_flags(const std::string& prefix, TableFlags& flags, const std::string& file) {
  for_table_flags([&](const std::string& name, const char* kind, const char* help, auto member) {
    if (app_->get_option_no_throw(prefix + name) != nullptr) return;
    optional(prefix + name, kind, flags.*member, prefix == "--" ? help : "As --" + name);
    app_->get_option(prefix + name)->group("Reading " + file);
  });
}

bool Command::is_given(const std::string& flag) const { return app_->count(flag) > 0; }

int Command::run(int argc, char** argv, const std::function<std::string()>& work) {
  // Left alone, glibc raises this threshold as large blocks are freed. The next ones then fragment the heap, and a
  // stream's peak is half as high again, by chance. Fixing it also fixes how much free heap is kept for reuse.
  mallopt(M_MMAP_THRESHOLD, kHugePage);
  mallopt(M_TRIM_THRESHOLD, 4 * kHugePage);
  try {
    app_->parse(argc, argv);
    warn_of_overridden_flags(*app_);
    write_file("-", work());
    return 0;
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app_->exit(error);
    log_line(LogLevel::kError, fmt::format("{}\n  {} --help lists the flags.", error.what(), app_->get_name()));
    return 2;
  } catch (...) {
    const Failure failure = current_failure();
    if (!failure.message.empty()) log_line(LogLevel::kError, failure.message);
    return failure.status;
  }
}

}  // namespace din
