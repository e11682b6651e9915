#include "score/compare.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/log.h"
#include "io/section.h"
#include "metrics/comparison.h"
#include "metrics/figures.h"
#include "metrics/task_metrics.h"
#include "score/click_ranks.h"
#include "score/model_input.h"
#include "score/scorer.h"

namespace din {

namespace {

/// It is compared only if --metric names it, since the rows need not have their requests otherwise.
constexpr const char* kRequestNdcg = "request_ndcg";

/// One model's predictions for all rows of the input. Only the first model's have labels and groups.
struct ScoredRows {
  Tasks tasks;
  std::vector<float> predictions;  // [rows, tasks], like the labels
  std::vector<float> labels;
  std::vector<std::uint64_t> groups;
  std::string group;  // their column
  std::vector<std::uint64_t> requests;

  std::size_t rows() const { return predictions.size() / tasks.size(); }
};

ScoredRows score_all(const CompareOptions& options, const LoadedModel& model, bool reads_labels, ThreadPool& pool) {
  Schema schema = model.config.schema.for_scoring();
  if (!reads_labels || options.metric != kRequestNdcg) schema.request.clear();
  schema.requires_group = !options.group.empty() || model.config.schema.requires_group;
  if (!options.group.empty()) schema.group = options.group;
  Config of_log = model.config;
  if (of_log.log && !options.group.empty()) of_log.log->group = of_log.log->use(kMainLog, {options.group});
  ModelInput input(model,
                   options.log.events.empty()
                       ? file_opener(options.input, options.read, model.config, options.input_flags)
                       : log_opener(options.log, options.read, options.input_flags, {}, of_log, pool),
                   schema, reads_labels ? RowOptions{.keeps_groups = true} : kInputsAlone, pool);
  Scorer scorer(model.weights, pool);
  const Scoring scoring(schema.tasks);
  ScoredRows all{.tasks = schema.tasks, .group = input.plan().group ? schema.group : ""};
  while (input.read()) {
    const std::vector<float> predictions = scorer.predict(input.rows(), input.maps());
    input.rows().for_rows([&](Index row) {
      scoring.blended(scoring.of_row(predictions, row), static_cast<Index>(all.rows()) + row,
                      options.rows_file());  // It refuses NaN.
    });
    all.predictions.insert(all.predictions.end(), predictions.begin(), predictions.end());
    all.labels.insert(all.labels.end(), input.rows().labels.begin(), input.rows().labels.end());
    all.groups.insert(all.groups.end(), input.rows().groups.begin(), input.rows().groups.end());
    all.requests.insert(all.requests.end(), input.rows().requests.begin(), input.rows().requests.end());
  }
  if (all.predictions.empty()) refuse_file_without_rows(options.rows_file());
  for (const std::string& suspicion : input.suspicions()) log_warning("{}", suspicion);
  return all;
}

struct TaskComparison {
  std::string name;  // It is empty if neither model names its tasks.
  Comparison comparison;

  /// Returns a figure's name, with its task's in front.
  std::string label(std::size_t figure) const { return (name.empty() ? "" : name + ".") + comparison.names[figure]; }

  /// Returns "better", "worse" or "unclear", of the second model.
  std::string judge(std::size_t figure) const {
    const std::optional<Difference>& difference = comparison.figures[figure];
    if (!difference || !difference->is_clear()) return "unclear";
    return (difference->low > 0) == is_more_better(comparison.names[figure]) ? "better" : "worse";
  }

  /// The calibration gap is shown only in a strict comparison.
  std::size_t shown_figures(bool strict) const {
    return comparison.names.size() - (!strict && comparison.names.back() == Comparison::kCalibrationGap ? 1 : 0);
  }
};

/// Named tasks pair up by name. A model without tasks pairs up with the task on its label.
bool are_one_task(const Task& first, const Task& second) {
  if (first.predicts_number() != second.predicts_number()) return false;
  return first.name.empty() == second.name.empty() ? first.name == second.name : first.label == second.label;
}

void add_request_ndcg(const std::array<std::vector<float>, 2>& scores, const TaskRows& rows, Comparison& comparison,
                      ThreadPool& pool) {
  std::array<std::vector<float>, 2> terms;
  std::vector<std::uint64_t> groups;
  for (std::size_t model = 0; model < 2; ++model) {
    for (const auto& [row, ndcg] : ndcg_of_requests(scores[model], rows.labels, rows.requests)) {
      terms[model].push_back(ndcg);
      if (model == 0 && !rows.groups.empty()) groups.push_back(rows.groups[row]);
    }
  }
  comparison.names.insert(comparison.names.begin(), kRequestNdcg);
  comparison.figures.insert(
      comparison.figures.begin(),
      terms[0].empty() ? std::nullopt : compare_means({kRequestNdcg}, terms[0], terms[1], groups, pool).figures[0]);
}

Comparison compare_task(const std::array<ScoredRows, 2>& models, std::array<std::size_t, 2> places, ThreadPool& pool) {
  std::array<std::vector<float>, 2> values;
  TaskRows rows;
  for (std::size_t row = 0; row < models[0].rows(); ++row) {
    const float label = models[0].labels[row * models[0].tasks.size() + places[0]];
    if (std::isnan(label)) continue;
    rows.labels.push_back(label);
    if (!models[0].groups.empty()) rows.groups.push_back(models[0].groups[row]);
    if (!models[0].requests.empty()) rows.requests.push_back(models[0].requests[row]);
    for (std::size_t model = 0; model < 2; ++model) {
      const Task& task = models[model].tasks[places[model]];
      const float prediction = models[model].predictions[row * models[model].tasks.size() + places[model]];
      values[model].push_back(task.predicts_number() ? score_of(task, prediction) : prediction);
    }
  }
  if (models[0].tasks[places[0]].predicts_number())
    return compare_numbers(values[0], values[1], rows.labels, rows.groups, pool);
  Comparison comparison = compare_logits(values[0], values[1], rows.labels, rows.groups, pool);
  // The scores of a softmax are no probabilities, so only their order is compared.
  if (models[0].tasks[places[0]].loss == TaskLoss::kSoftmax || models[1].tasks[places[1]].loss == TaskLoss::kSoftmax) {
    comparison.names.resize(2);
    comparison.figures.resize(2);
  }
  if (!rows.requests.empty()) add_request_ndcg(values, rows, comparison, pool);
  return comparison;
}

/// Returns the tasks that both models have, with the one that decides first.
std::vector<TaskComparison> compare_tasks(const CompareOptions& options, const std::array<ScoredRows, 2>& models,
                                          ThreadPool& pool) {
  const Tasks& theirs = models[1].tasks;
  std::vector<TaskComparison> tasks;
  std::vector<std::string> names;
  for (std::size_t place = 0; place < models[0].tasks.size(); ++place) {
    const Task& task = models[0].tasks[place];
    const auto other =
        std::find_if(theirs.begin(), theirs.end(), [&](const Task& one) { return are_one_task(task, one); });
    if (other == theirs.end()) {
      log_warning("the second model has no task like {}, so that is not compared.",
                  quote(task.name.empty() ? task.label : task.name));
      continue;
    }
    names.push_back(task.name.empty() ? other->name : task.name);
    tasks.push_back(
        {names.back(), compare_task(models, {place, static_cast<std::size_t>(other - theirs.begin())}, pool)});
  }
  if (tasks.empty()) throw InputError("the two models have no task in common, so there is nothing to compare.");
  if (options.task.empty()) return tasks;
  const auto chosen = tasks.begin() + (std::find(names.begin(), names.end(), options.task) - names.begin());
  if (chosen == tasks.end())
    throw InputError(fmt::format("--task: {} is no task of both models.{}", quote(options.task),
                                 names[0].empty() ? "" : suggest(options.task, names)));
  std::rotate(tasks.begin(), chosen, chosen + 1);
  return tasks;
}

Json json_of_figures(const TaskComparison& task, bool strict) {
  Json json;
  for (std::size_t figure = 0; figure < task.shown_figures(strict); ++figure) {
    Json& entry = json[task.comparison.names[figure]];
    if (const std::optional<Difference>& own = task.comparison.figures[figure])
      entry = {{"first", own->first}, {"second", own->second}, {"difference", own->second - own->first},
               {"low", own->low},     {"high", own->high},     {"groups", own->groups}};
  }
  return json;
}

struct Decision {
  std::string verdict = "unclear";
  std::string decided_by;
};

/// The first figure of the deciding task that differs clearly decides, unless --metric names one.
Decision decide(const CompareOptions& options, const TaskComparison& task) {
  const std::vector<std::string> names(task.comparison.names.begin(),
                                       task.comparison.names.begin() + static_cast<Index>(task.shown_figures(false)));
  if (!options.metric.empty() && std::find(names.begin(), names.end(), options.metric) == names.end())
    throw InputError(
        fmt::format("--metric: unknown figure {}.{}", quote(options.metric), suggest(options.metric, names)));
  for (std::size_t figure = 0; figure < task.shown_figures(options.strict); ++figure) {
    if (!options.metric.empty() && options.metric != task.comparison.names[figure]) continue;
    if (!options.metric.empty() && !task.comparison.figures[figure]) {
      throw InputError(fmt::format(
          "{}: {} is undefined on these rows, so it cannot decide.\n  Give rows of both classes, or another --metric.",
          options.rows_file(), options.metric));
    }
    if (task.judge(figure) != "unclear") return {task.judge(figure), task.label(figure)};
  }
  return {};
}

/// A figure that is clearly worse overturns the verdict if the comparison is `strict`, and otherwise gets a warning.
void heed_worse_figures(const TaskComparison& task, bool strict, Decision& decision) {
  for (std::size_t figure = 0; figure < task.comparison.figures.size() && decision.verdict != "worse"; ++figure) {
    const std::optional<Difference>& own = task.comparison.figures[figure];
    if (!own || task.judge(figure) != "worse") continue;
    if (strict) {
      decision = {"worse", task.label(figure)};
    } else {
      log_warning(
          "the second model is clearly worse by {}: {:.4f} against {:.4f}.\n  With --strict that gives status 3.",
          task.label(figure), own->second, own->first);
    }
  }
}

struct Compared {
  std::size_t rows;
  std::string group;  // the column that was resampled by, or nothing
  std::vector<TaskComparison> tasks;
};

std::string describe_comparison(const Compared& compared, bool strict, const Decision& decision) {
  const std::vector<TaskComparison>& tasks = compared.tasks;
  std::size_t width = 8;
  for (const TaskComparison& task : tasks) {
    for (std::size_t figure = 0; figure < task.shown_figures(strict); ++figure)
      width = std::max(width, task.label(figure).size() + 1);
  }
  std::string text = fmt::format("{} rows, resampled {}\n{:{}}{:>9}{:>9}{:>12}   95% interval\n", compared.rows,
                                 compared.group.empty()
                                     ? "one by one"
                                     : fmt::format("by {} ({} of them)", compared.group, tasks[0].comparison.groups),
                                 "", width, "first", "second", "difference");
  for (const TaskComparison& task : tasks) {
    for (std::size_t figure = 0; figure < task.shown_figures(strict); ++figure) {
      text += fmt::format("{:{}}", task.label(figure), width);
      if (const std::optional<Difference>& own = task.comparison.figures[figure]) {
        const int digits = std::max(own->first, own->second) < 100 ? 4 : 1;
        text += fmt::format("{1:9.{0}f} {2:8.{0}f}{3:+12.{0}f}   {4:+.{0}f} to {5:+.{0}f}   {6}\n", digits, own->first,
                            own->second, own->second - own->first, own->low, own->high, task.judge(figure));
        if (own->groups < Difference::kFewestGroups)
          text.insert(text.size() - 1, fmt::format(": it rests on {} of the groups", own->groups));
      } else {
        text += "undefined\n";
      }
    }
  }
  if (decision.decided_by.empty()) return text + "neither model is clearly better\n";
  return text + fmt::format("the second model is clearly {}, by {}\n", decision.verdict, decision.decided_by);
}

void check_options(const CompareOptions& options) {
  check_log_flags(options.input, options.log);
  if (options.strict && (!options.metric.empty() || !options.task.empty())) {
    throw InputError(fmt::format("--strict lets every figure decide, and {} only some.\n  Keep one of the two flags.",
                                 options.metric.empty() ? "--task" : "--metric"));
  }
  if (options.rows_file() == "-" || std::filesystem::is_fifo(options.rows_file()))
    throw InputError(fmt::format("{}: each model reads the input, so it cannot be a pipe.\n  Save it as a file.",
                                 options.rows_file()));
}

Compared compare_scores(const CompareOptions& options, Device& device) {
  const auto score = [&](std::size_t model) {
    return score_all(options, *load_model(options.models[model], device.backends()), model == 0, *device.pool);
  };
  const std::array models{score(0), score(1)};
  if (models[0].rows() != models[1].rows())
    throw InputError(fmt::format("{}: the file changed while it was read.", options.rows_file()));
  return {models[0].rows(), models[0].group, compare_tasks(options, models, *device.pool)};
}

Compared compare_rankings(const CompareOptions& options, Device& device) {
  if (options.log.events.empty() || !options.group.empty() || !options.task.empty())
    throw InputError(
        "the catalogue is ranked from --events, by the blend, and resampled by user.\n  Leave --input, --group and "
        "--task out.");
  // Both models must rank the same items, even if only one was told that users come back to them.
  const bool counts_repeats = std::ranges::any_of(options.models, [](const auto& path) {
    const SavedModel model(path, true);
    return model.config.log && model.config.log->has_repeat_clicks;
  });
  const auto rank = [&](std::size_t model) {
    return rank_clicks(options, *load_model(options.models[model], device.backends()), !counts_repeats, *device.pool);
  };
  const std::array models{rank(0), rank(1)};
  if (models[0].users != models[1].users)
    throw InputError(fmt::format("{}: the two models find different clicks in it.\n  List the clicks in --pairs.",
                                 options.rows_file()));
  const std::vector<Index> tops{options.top > 0 ? options.top : ReportSpec().tops[0]};
  return {models[0].users.size(),
          "user",
          {{"", compare_means(rank_figure_names(tops), rank_terms(models[0].ranks, tops),
                              rank_terms(models[1].ranks, tops), models[0].users, *device.pool)}}};
}

/// Every event of such a model's log is a click, so its rows have no labels to be scored against.
bool has_only_clicks(const CompareOptions& options) {
  if (options.log.events.empty()) return false;
  const SavedModel first(options.models[0], true);
  return first.config.log && first.config.log->negatives > 0;
}

}  // namespace

Verdict compare_models(const CompareOptions& options, Device& device) {
  check_options(options);
  const Compared compared =
      (options.top > 0 || has_only_clicks(options) ? compare_rankings : compare_scores)(options, device);
  const std::vector<TaskComparison>& tasks = compared.tasks;
  const Index groups = tasks[0].comparison.groups;
  if (groups < 2) {
    throw InputError(fmt::format(
        "{}: there is one {}, and nothing to resample.\n  Give more rows, or name another column with --group.",
        options.rows_file(), compared.group.empty() ? "row" : "value of " + quote(compared.group)));
  }

  Decision decision = decide(options, tasks[0]);
  for (const TaskComparison& task : tasks) heed_worse_figures(task, options.strict, decision);
  Json json{{"rows", compared.rows},
            {"groups", groups},
            {"verdict", decision.verdict},
            {"decided_by", decision.decided_by.empty() ? Json() : Json(decision.decided_by)}};
  json.update(json_of_figures(tasks[0], options.strict));
  for (const TaskComparison& task : tasks) {
    if (!task.name.empty()) json["tasks"][task.name] = json_of_figures(task, options.strict);
  }
  return {options.json ? json.dump() + "\n" : describe_comparison(compared, options.strict, decision),
          decision.verdict == "worse"};
}

}  // namespace din
