#include "config/tasks.h"

#include <algorithm>
#include <cmath>

#include "config/tables.h"
#include "core/log.h"

namespace din {

namespace {

constexpr std::size_t kMostTasks = 64;

std::string read_label(const Section& section, const std::string& otherwise, bool has_dien_columns) {
  if (has_dien_columns && (section.has("label") || otherwise != "label")) section.one_of("label", {"label"});
  return section.text("label", otherwise);
}

Task read_task(const Section& keys, const Tasks& earlier, bool has_dien_columns) {
  Task task{keys.text("name")};
  require_plain_name(keys, "name", task.name);
  if (task.name.find_first_of(",=") != task.name.npos)
    keys.refuse("name", "must hold neither a comma nor an equals sign, which --blend needs.");
  if (std::any_of(earlier.begin(), earlier.end(), [&](const Task& other) { return other.name == task.name; }))
    keys.refuse("name", "is that of an earlier task.\n  Give each its own.");
  task.label = read_label(keys, task.name, has_dien_columns);
  task.loss = keys.choice("loss", {"logistic", "squared", "huber", "softmax"}, task.loss);
  task.weight = keys.number("weight", task.weight, {.most = 1e6});
  task.blend = keys.number("blend", earlier.empty() ? 1 : 0, {.least = -1e30});
  if (task.loss == TaskLoss::kLogistic && keys.has("logit_shift"))
    task.logit_correction = static_cast<float>(keys.number("logit_shift", 0, {-100, 100}));
  if (keys.has("transform") && !task.predicts_number())
    keys.refuse("transform",
                "is for a number, and this task's labels are 0 or 1.\n  Set its \"loss\" to \"squared\" or \"huber\".");
  if (task.predicts_number()) task.takes_log = keys.one_of("transform", {"none", "log"}, 0) == 1;
  return task;
}

void read_given(const std::vector<Section>& sections, Tasks& tasks) {
  for (std::size_t task = 0; task < tasks.size(); ++task) {
    const Section& keys = sections[task];
    if (!keys.has("given")) continue;
    const std::size_t given = keys.one_of("given", names_of(tasks));
    if (tasks[task].loss != TaskLoss::kLogistic || tasks[given].loss != TaskLoss::kLogistic)
      keys.refuse("given", "multiplies two probabilities, so both tasks need the loss \"logistic\".");
    tasks[task].given = static_cast<Index>(given);
    for (Index other = tasks[task].given; other >= 0; other = tasks[other].given) {
      if (other == static_cast<Index>(task))
        keys.refuse("given", "leads back to its own task.\n  One task of the chain must have no \"given\".");
    }
  }
}

/// The click is the task on data.label or, without that key, the first of 0 and 1 that is given no other.
Index find_click_task(const Section& data, const Tasks& tasks) {
  const std::string label = data.has("label") ? data.text("label") : "";
  const auto is_named = [&](const Task& task) { return task.label == label; };
  const auto could_be_click = [](const Task& task) { return !task.predicts_number() && task.given < 0; };
  auto found = std::find_if(tasks.begin(), tasks.end(), is_named);
  if (found == tasks.end()) {
    data.unused({"label"}, "no task has that label");
    found = std::find_if(tasks.begin(), tasks.end(), could_be_click);
  }
  return found != tasks.end() ? found - tasks.begin() : 0;
}

// Down-sampling multiplies the odds of a click by a constant, so a logistic task on the click is corrected when it is
// scored. It leaves the chance of anything given a click as it was. Any other task's labels are skewed in a way that
// depends on the row, so there each unclicked row stands for those that were dropped.
void correct_for_sampling(const Section& data, Schema& schema) {
  const double rate = data.number("negative_rate", 1, {.most = 1, .without_least = true});
  const Task& click = schema.tasks[schema.click_task];
  if (rate < 1 && click.predicts_number())
    data.refuse(
        "negative_rate",
        "is a share of the unclicked rows, but no task says which rows are clicks.\n  Add one, or leave the key out.");
  for (Task& task : schema.tasks) {
    const Task* root = &task;
    while (root->given >= 0) root = &schema.tasks[root->given];
    if (root->loss != TaskLoss::kLogistic || root->label != click.label) {
      task.unclicked_weight = 1 / rate;
    } else if (root == &task) {
      task.logit_correction += static_cast<float>(std::log(rate));
    }
  }
}

Section::Names figures_of(const Task& task, const Schema& schema) {
  if (task.predicts_number()) return {"mae", "rmse"};
  Section::Names figures{"auc", "gauc"};
  if (task.loss == TaskLoss::kLogistic) figures.emplace_back("logloss");
  if (!schema.request.empty()) figures.insert(figures.end(), {"request_auc", "request_ndcg"});
  return figures;
}

}  // namespace

void read_tasks(const Section& root, const Section& data, bool has_dien_columns, Schema& schema) {
  if (data.has("request")) schema.request = data.text("request");
  if (!root.has("tasks")) {
    schema.tasks[0].label = read_label(data, "label", has_dien_columns);
    return correct_for_sampling(data, schema);
  }
  const std::vector<Section> sections = root.sections("tasks");
  if (sections.empty() || sections.size() > kMostTasks)
    root.refuse("tasks", fmt::format("has {} entries, and needs from 1 to {}.", sections.size(), kMostTasks));
  Tasks tasks;
  for (const Section& keys : sections) {
    tasks.push_back(read_task(keys, tasks, has_dien_columns));
    if (tasks.back().loss == TaskLoss::kSoftmax && schema.request.empty())
      keys.refuse(
          "loss",
          "is \"softmax\", which compares the rows of one request.\n  Name the requests' column in data.request.");
  }
  read_given(sections, tasks);
  for (const auto& [key, member] : {std::pair("weight", &Task::weight), std::pair("blend", &Task::blend)}) {
    if (std::all_of(tasks.begin(), tasks.end(), [own = member](const Task& task) { return task.*own == 0; }))
      root.refuse("tasks", fmt::format("gives every task the \"{}\" 0.\n  Give one of them more.", key));
  }
  schema.click_task = find_click_task(data, tasks);
  schema.tasks = std::move(tasks);
  correct_for_sampling(data, schema);
}

Monitor read_monitor(const Section& train, const Schema& schema) {
  const Tasks& tasks = schema.tasks;
  std::vector<Monitor> choices;
  for (const std::string& figure : figures_of(tasks[0], schema)) choices.push_back({figure});
  const std::size_t total_loss = choices.size();
  for (Index task = 0; task < std::ssize(tasks) && are_named(tasks); ++task) {
    if (task == 0) choices.push_back({"loss"});
    for (const std::string& figure : figures_of(tasks[task], schema)) choices.push_back({figure, task});
    choices.push_back({"loss", task});
  }
  Section::Names names;
  for (const auto& [figure, task] : choices) names.push_back(task < 0 ? figure : tasks[task].name + "." + figure);
  const bool is_one_click = tasks.size() == 1 && tasks[0].loss == TaskLoss::kLogistic;
  Monitor monitor = choices[train.one_of("monitor", names, is_one_click ? 0 : total_loss)];
  if (monitor.figure == "gauc" && schema.group.empty()) train.refuse("monitor", "\"gauc\" needs data.group.");
  return monitor;
}

}  // namespace din
