#include "train/run.h"

#include <array>
#include <ctime>

#include "core/errors.h"
#include "core/log.h"
#include "score/saved_model.h"
#include "train/trainer.h"

namespace din {
namespace {

namespace fs = std::filesystem;

Path new_run_folder(const Config& config) {
  const std::time_t now = std::time(nullptr);
  std::array<char, 32> stamp{};
  std::tm local{};
  std::strftime(stamp.data(), stamp.size(), "%Y%m%d-%H%M%S", localtime_r(&now, &local));
  const std::string name = fmt::format("runs/{}-{}", Path(config.file).stem().string(), stamp.data());
  make_folder("runs");
  Path folder = name;
  for (int twin = 2; !fs::create_directory(folder); ++twin) folder = fmt::format("{}-{}", name, twin);
  return folder;
}

void require_free_folder(const RunOptions& options) {
  if (options.output.empty()) return;
  const Path folder = options.output;
  if (fs::exists(folder) && !fs::is_directory(folder)) {
    throw InputError(fmt::format("{}: --output names a file, and must name a folder.", options.output));
  }
  if (!fs::exists(folder / "model")) return;
  if (!options.force) {
    throw InputError(
        fmt::format("{}: the folder holds a model already.\n  Choose another --output, or add --force to "
                    "replace it.",
                    options.output));
  }
  if (!fs::exists(folder / "model" / "weights.safetensors") && !fs::is_empty(folder / "model")) {
    throw InputError(
        fmt::format("{}: this is no model of din's, so --force will not delete it.\n  Choose another --output.",
                    (folder / "model").string()));
  }
}

}  // namespace

std::string run_training(const Config& config, const RunOptions& options, Device& device) {
  if (!options.dry_run) require_free_folder(options);
  const Stopwatch reading;
  const Job job(config, device);
  log_info("read {} training rows in {:.1f} s", job.splits.train.rows(), reading.seconds());
  job.require_memory();
  if (options.dry_run) return job.describe();

  const Path folder = options.output.empty() ? new_run_folder(config) : Path(options.output);
  const Path model = folder / "model";
  make_folder(folder);
  Trainer trainer(job);
  Report report;
  try {
    report = trainer.run();
  } catch (const RunError& error) {
    if (trainer.best().empty() || fs::exists(model)) throw;
    save_model(model, config, job.splits.vocabularies, trainer.best());
    throw RunError(fmt::format("{}\n  The best model before that, of step {}, is in {}.", error.what(),
                               trainer.best_step(), model.string()));
  }
  save_model(model, config, job.splits.vocabularies, trainer.best());
  write_file(folder / "metrics.json", to_json(report));

  std::string summary =
      fmt::format("model: {} (epoch {}, step {})\n", model.string(), report.best_epoch, report.best_step);
  if (report.valid) summary += fmt::format("valid: {}\n", describe(*report.valid));
  if (report.test) summary += fmt::format("test:  {}\n", describe(*report.test));
  return summary;
}

void write_synthetic_rows(const Config& config, const Path& folder) {
  if (config.data.format != "synthetic") {
    throw InputError(
        fmt::format("{}: \"data.format\" must be \"synthetic\".\n  Start from synthetic.json.", config.file));
  }
  if (fs::exists(folder) && !(fs::is_directory(folder) && fs::is_empty(folder))) {
    throw InputError(fmt::format("{}: exists already.\n  Give --output a new or empty folder.", folder.string()));
  }
  make_folder(folder);
  for (const Split split : {kTrain, kValid, kTest}) {
    const std::unique_ptr<TextSource> source = open_split(config.data, split);
    if (!source) continue;
    OutputFile file(folder / fmt::format("{}.tsv", kSplitNames[split]));
    for (TextBlock block; source->next(block);) file.write(block.text);
    file.commit();
  }
  write_file(folder / "config.json", config_for_written_rows(config));
}

}  // namespace din
