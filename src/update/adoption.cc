#include "update/adoption.h"

#include "core/log.h"
#include "core/raw_bytes.h"
#include "io/json_depth.h"
#include "io/mapping.h"
#include "train/run_files.h"
#include "update/scored_rows.h"
#include "update/settings.h"

namespace din {
namespace {

Lineage lineage_of_training(const Path& run, const Config& config) {
  const std::string file = (run / kMetricsFile).string();
  const Json metrics = Json::parse(shallow_json(read_file(file), file), nullptr, false);
  if (!metrics.contains("config") || !metrics.contains("learned_until") || !metrics["learned_until"].is_string())
    throw InputError(fmt::format(
        "{}: it does not say up to when the model has learned a log.\n  Leave --start-from out, to train anew.", file));
  const Config trained = config_for_updates({.file = file, .text = metrics["config"].dump(), .is_stored = true}, "");
  if (const std::string change = change_of_config(config, trained.resolved); !change.empty())
    throw InputError(
        fmt::format("{}: it was trained with another config: {}.\n  Give its own, or leave --start-from out.",
                    run.string(), change));
  return {.config = config.resolved, .until = *time_of_flag(file, metrics["learned_until"])};
}

/// Returns what the newest rows that the model has learned are like. Its ranks of those clicks are left out, since they
/// are far better than any of new ones will be.
Evidence usual_for(const Path& run, Config config, Time until, Device& device) {
  std::unique_ptr<LoadedModel> model;
  std::optional<JobRows> rows;
  read_on_all_ranks(config, device, [&] {
    model = std::make_unique<LoadedModel>(run, device.backends(), false, true);
    inherit_input_rules(config, input_rules_of(model->config));
    config.log->period.as_of = until;
    config = config_of_update(std::move(config), run, {});
    rows = read_job_rows(config, *device.pool);
  });
  if (!rows->splits.parts[kValid]) return {};
  std::vector<Series> series = series_of(score_with_served(*model, *rows, device).scored);
  std::erase_if(series, [](const Series& one) { return one.kind == Series::kRanking; });
  return evidence_of(series);
}

}  // namespace

void adopt_run(const UpdateOptions& options, const Config& config, std::optional<UpdateFolder>& folder,
               Device& device) {
  const Path run = options.start;
  const Path stored = run / kLineageFile;
  const bool is_of_update = std::filesystem::exists(stored);
  Lineage lineage;
  device.team->together([&] {
    lineage = is_of_update ? Lineage::from_text(read_file(stored), stored.string()) : lineage_of_training(run, config);
  });
  if (!is_of_update) lineage.usual = usual_for(run, config, lineage.until, device);
  lineage.line = history_line(time_text(lineage.until), "", "promoted", "it is a copy of " + run.string());
  device.team->lead([&] {
    const Path copy = UpdateFolder::workshop(options.output) / "adopted";
    for (const char* part : {"model", "state"}) {
      for (const Path& file : std::filesystem::recursive_directory_iterator(run / part)) {
        if (std::filesystem::is_directory(file)) continue;
        const Path target = copy / file.lexically_relative(run);
        make_folder(target.parent_path());
        const MappedFile source(file);
        write_file(target, raw_bytes(source.bytes()));
      }
    }
    folder->promote(copy, std::move(lineage));
  });
}

}  // namespace din
