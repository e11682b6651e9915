#include "score/compare.h"

#include <nlohmann/json.hpp>

#include "core/log.h"
#include "metrics/comparison.h"
#include "score/model_input.h"
#include "score/scorer.h"

namespace din {
namespace {

struct ScoredRows {
  std::vector<float> logits;
  std::vector<float> labels;
  std::vector<std::uint64_t> groups;
  std::string group;  // their column
};

ScoredRows score_all(const CompareOptions& options, const LoadedModel& model, bool reads_labels, ThreadPool& pool) {
  Schema schema = model.config.schema.for_scoring();
  schema.requires_group = !options.group.empty() || model.config.schema.requires_group;
  if (!options.group.empty()) schema.group = options.group;
  ModelInput input(model, file_opener(options.input, options.read, model.config, options.input_flags), schema,
                   reads_labels ? RowOptions{.keeps_groups = true} : kInputsAlone, pool);
  Scorer scorer(model.weights, pool);
  ScoredRows all{.group = input.plan().group ? schema.group : ""};
  while (input.read()) {
    for (const float logit : scorer.logits(input.rows(), input.maps())) {
      checked_score(logit, std::ssize(all.logits), options.input);
      all.logits.push_back(logit);
    }
    all.labels.insert(all.labels.end(), input.rows().labels.begin(), input.rows().labels.end());
    all.groups.insert(all.groups.end(), input.rows().groups.begin(), input.rows().groups.end());
  }
  if (all.logits.empty()) refuse_file_without_rows(options.input);
  for (const std::string& suspicion : input.suspicions()) log_warning("{}", suspicion);
  return all;
}

/// Of the second model.
std::string judge(const Comparison& comparison, std::size_t figure) {
  const std::optional<Difference>& difference = comparison.figures[figure];
  if (!difference || (difference->low <= 0 && difference->high >= 0)) return "unclear";
  const bool wants_less =
      std::string_view(Comparison::kNames[figure]) == "logloss" || figure == Comparison::kCalibrationGap;
  return (difference->high < 0) == wants_less ? "better" : "worse";
}

std::string describe_comparison(const nlohmann::ordered_json& json, const Comparison& comparison,
                                const std::string& group) {
  const int width = json.contains(Comparison::kNames[Comparison::kCalibrationGap]) ? 16 : 8;
  std::string text =
      fmt::format("{} rows, resampled {}\n{:{}}{:>9}{:>9}{:>12}   95% interval\n", json["rows"].get<Index>(),
                  group.empty() ? "one by one" : fmt::format("by {} ({} of them)", group, comparison.groups), "", width,
                  "first", "second", "difference");
  for (std::size_t figure = 0; figure < comparison.figures.size(); ++figure) {
    if (!json.contains(Comparison::kNames[figure])) continue;
    text += fmt::format("{:{}}", Comparison::kNames[figure], width);
    if (const std::optional<Difference>& own = comparison.figures[figure]) {
      text += fmt::format("{:9.4f}{:9.4f}{:+12.4f}   {:+.4f} to {:+.4f}   {}\n", own->first, own->second,
                          own->second - own->first, own->low, own->high, judge(comparison, figure));
    } else {
      text += "undefined\n";
    }
  }
  if (json["decided_by"].is_null()) return text + "neither model is clearly better\n";
  return text + fmt::format("the second model is clearly {}, by {}\n", json["verdict"].get<std::string>(),
                            json["decided_by"].get<std::string>());
}

/// A figure that is clearly worse overturns the verdict if the comparison is `strict`, and otherwise gets a warning.
void heed_worse_figures(const Comparison& comparison, bool strict, nlohmann::ordered_json& json) {
  for (std::size_t figure = 0; figure < comparison.figures.size() && json["verdict"] != "worse"; ++figure) {
    if (judge(comparison, figure) != "worse") continue;
    if (strict) {
      json["verdict"] = "worse";
      json["decided_by"] = Comparison::kNames[figure];
    } else {
      log_warning(
          "the second model is clearly worse by {}: {:.4f} against {:.4f}.\n  With --strict that gives status 3.",
          Comparison::kNames[figure], comparison.figures[figure]->second, comparison.figures[figure]->first);
    }
  }
}

void check_options(const CompareOptions& options) {
  const std::vector<std::string> names(Comparison::kNames.begin(),
                                       Comparison::kNames.begin() + Comparison::kCalibrationGap);
  if (options.strict && !options.metric.empty())
    throw InputError("--strict lets every figure decide, and --metric only one.\n  Keep one of the two flags.");
  if (!options.metric.empty() && std::find(names.begin(), names.end(), options.metric) == names.end())
    throw InputError(
        fmt::format("--metric: unknown figure {}.{}", quote(options.metric), suggest(options.metric, names)));
  if (options.input == "-" || std::filesystem::is_fifo(options.input))
    throw InputError(
        fmt::format("{}: each model reads the input, so it cannot be a pipe.\n  Save it as a file.", options.input));
}

}  // namespace

Verdict compare_models(const CompareOptions& options, Device& device) {
  check_options(options);
  const ScoredRows first = score_all(options, *load_model(options.models[0], device.backends()), true, *device.pool);
  const ScoredRows second = score_all(options, *load_model(options.models[1], device.backends()), false, *device.pool);
  if (first.logits.size() != second.logits.size())
    throw InputError(fmt::format("{}: the file changed while it was read.", options.input));
  const Comparison comparison = compare_logits(first.logits, second.logits, first.labels, first.groups, *device.pool);
  if (comparison.groups < 2)
    throw InputError(fmt::format(
        "{}: there is one {}, and nothing to resample.\n  Give more rows, or name another column with --group.",
        options.input, first.group.empty() ? "row" : "value of " + quote(first.group)));
  if (comparison.groups < 50)
    log_warning("{}: with only {} groups, the intervals are too narrow.", options.input, comparison.groups);

  nlohmann::ordered_json json{
      {"rows", first.logits.size()}, {"groups", comparison.groups}, {"verdict", "unclear"}, {"decided_by", nullptr}};
  for (std::size_t figure = 0; figure < (options.strict ? comparison.figures.size() : Comparison::kCalibrationGap);
       ++figure) {
    const char* name = Comparison::kNames[figure];
    const std::optional<Difference>& own = comparison.figures[figure];
    if (!own && options.metric == name)
      throw InputError(fmt::format(
          "{}: {} is undefined on these rows, so it cannot decide.\n  Give rows of both classes, or another --metric.",
          options.input, name));
    json[name] = nullptr;
    if (own)
      json[name] = {{"first", own->first},
                    {"second", own->second},
                    {"difference", own->second - own->first},
                    {"low", own->low},
                    {"high", own->high}};
    if (json["verdict"] != "unclear" || judge(comparison, figure) == "unclear" ||
        (!options.metric.empty() && options.metric != name))
      continue;
    json["verdict"] = judge(comparison, figure);
    json["decided_by"] = name;
  }
  heed_worse_figures(comparison, options.strict, json);
  return {options.json ? json.dump() + "\n" : describe_comparison(json, comparison, first.group),
          json["verdict"] == "worse"};
}

}  // namespace din
