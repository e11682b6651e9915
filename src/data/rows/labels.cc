#include "data/rows/labels.h"

#include <algorithm>

#include "core/errors.h"
#include "core/log.h"

namespace din {

namespace {

std::string suspicion_about_given(const Tasks& tasks, Index task, const Dataset& rows, const std::string& file) {
  Index without_given = 0;  // The next two count among these rows.
  Index labelled = 0;
  Index positive = 0;
  rows.for_rows([&](Index row) {
    if (rows.label(row, tasks[task].given) != 0) return;
    ++without_given;
    if (!std::isnan(rows.label(row, task))) ++labelled;
    if (rows.label(row, task) > 0) ++positive;
  });
  const std::string& own = tasks[task].label;
  const std::string& given = tasks[tasks[task].given].label;
  if (without_given > 0 && labelled == 0) {
    throw InputError(
        fmt::format("{2}: {0} is empty wherever {1} is 0, so those rows would not count for it, and its scores would "
                    "be too high.\n  "
                    "For the chance of {0} in any row, write 0 there. For its chance after {1}, leave \"given\" out.",
                    own, given, file));
  }
  if (positive == 0) return "";
  return fmt::format(
      "{0} training rows have {1} 1 and {2} 0, but \"given\" keeps the score of {1} below that of {2}.\n  Check those "
      "rows, or leave \"given\" out.",
      positive, own, given);
}

}  // namespace

std::vector<double> mean_task_weights(const Tasks& tasks, const Dataset& rows) {
  std::vector<double> means(tasks.size());
  rows.for_rows([&](Index row) {
    for (Index task = 0; task < std::ssize(tasks); ++task) means[task] += task_weight(tasks, task, rows, row);
  });
  for (double& mean : means) mean = mean > 0 ? mean / static_cast<double>(rows.rows()) : 1;
  return means;
}

void require_labels_to_learn(const Schema& schema, const Dataset& rows, const std::string& file) {
  for (Index index = 0; index < std::ssize(schema.tasks); ++index) {
    const Task& task = schema.tasks[index];
    float least = NAN;
    float most = NAN;
    bool has_weight = false;
    // Sound labels show themselves within the first few rows.
    for (Index row = 0; row < rows.rows() && !(least < most && has_weight); ++row) {
      least = std::fmin(least, rows.label(row, index));
      most = std::fmax(most, rows.label(row, index));
      has_weight |= task_weight(schema.tasks, index, rows, row) > 0;
      rows.note_read(1);
    }
    const auto refuse = [&](const std::string& cause, std::string_view way_out) {
      throw InputError(fmt::format("{}: {}, so there is nothing to learn.\n  {}", file, cause, way_out));
    };
    if (std::isnan(least)) refuse(task.label + " is empty in every row", "Check that column, or leave its task out.");
    if (least == most && task.predicts_number())
      refuse(fmt::format("every row has {} {}", task.label, least), "Check that column, or leave its task out.");
    if (least == most)
      refuse(fmt::format("no row has {} {}", task.label, 1 - least),
             "Training needs both clicked rows (1) and unclicked rows (0).");
    if (!has_weight) refuse(fmt::format("every row has {} 0", schema.weight), "Check that column.");
  }
}

std::vector<std::string> suspicions_about_tasks(const Schema& schema, const Dataset& rows, const std::string& file) {
  std::vector<std::string> warnings;
  if (!are_named(schema.tasks)) return warnings;
  for (Index index = 0; index < std::ssize(schema.tasks); ++index) {
    const Task& task = schema.tasks[index];
    if (task.given < 0) continue;
    if (std::string warning = suspicion_about_given(schema.tasks, index, rows, file); !warning.empty())
      warnings.push_back(std::move(warning));
  }
  return warnings;
}

}  // namespace din
