#include "data/rows/leaks.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "core/log.h"
#include "core/raw_bytes.h"
#include "data/formats/numbers.h"
#include "data/formats/readers.h"
#include "data/rows/order.h"
#include "metrics/metrics.h"

namespace din {
namespace {

/// With fewer rows of a class, chance explains too much even for a warning.
constexpr Index kFewestOfAClass = 8;

/// How well some scores tell the two classes apart.
struct Separation {
  double auc = 0;
  Index rarer_class = 0;  // So many of the scored rows have the rarer label.
};

Separation separation_of(const std::vector<float>& scores, const std::vector<float>& labels) {
  const Index clicks = std::ranges::count(labels, 1.0F);
  const Index rarer = std::min(clicks, std::ssize(labels) - clicks);
  return rarer < kFewestOfAClass ? Separation() : Separation{*auc_of(scores, labels), rarer};
}

/// A number is its own score, whether it rises or falls with the label. A missing one counts as `missing`.
Separation separation_by_numbers(const std::vector<float>& numbers, float missing, std::span<const float> labels) {
  std::vector<float> scores;
  std::vector<float> classes;
  for (std::size_t row = 0; row < labels.size(); ++row) {
    if (std::isnan(labels[row])) continue;
    scores.push_back(std::isnan(numbers[row]) ? missing : numbers[row]);
    classes.push_back(labels[row] > 0 ? 1 : 0);
  }
  Separation found = separation_of(scores, classes);
  if (found.rarer_class > 0) found.auc = std::max(found.auc, 1 - found.auc);
  return found;
}

/// Half of the rows are scored by their id's click rate in the other half.
Separation separation_by_ids(const std::vector<std::uint32_t>& ids, std::span<const float> labels) {
  std::unordered_map<std::uint32_t, std::array<float, 2>> tallies;  // clicks and rows
  std::vector<std::uint32_t> scored_ids;
  std::vector<float> classes;
  Random random(0, "halves");
  for (std::size_t row = 0; row < labels.size(); ++row) {
    if (std::isnan(labels[row])) continue;
    const float click = labels[row] > 0 ? 1 : 0;
    if (random.bits() % 2 == 0) {
      scored_ids.push_back(ids[row]);
      classes.push_back(click);
    } else {
      std::array<float, 2>& tally = tallies[ids[row]];
      tally = {tally[0] + click, tally[1] + 1};
    }
  }
  if (classes.empty()) return {};
  const float usual = static_cast<float>(std::ranges::count(classes, 1.0F)) / static_cast<float>(classes.size());
  std::vector<float> scores;
  for (const std::uint32_t id : scored_ids) {
    const auto [clicks, rows] = tallies[id];
    scores.push_back((clicks + usual) / (rows + 1));
  }
  return separation_of(scores, classes);
}

ColumnSample sample_of_column(const Splits& splits, const InputColumn& column, Index place,
                              std::span<const std::uint32_t> sample) {
  const Dataset& rows = splits.train();
  ColumnSample values;
  Vocabulary lists;
  for (const Index row : sample) {
    const std::uint32_t word = rows.row_features_of(row)[place];
    if (column.kind == InputColumn::kNumber) {
      values.numbers.push_back(number_in(word));
    } else if (column.is_bag()) {
      values.ids.push_back(lists.code_of(raw_bytes(rows.bags[column.table].events(word))));
    } else {
      values.ids.push_back(word);
    }
  }
  if (column.kind == InputColumn::kId) values.read_ids_as_numbers(splits.dictionaries[column.table]);
  return values;
}

void require_no_label_as_feature(const DataSpec& data, const Schema& schema) {
  for (const Task& task : schema.tasks) {
    const auto is_label = [&](const InputColumn& column) { return !column.forest && column.name == task.label; };
    if (std::ranges::none_of(schema.features, is_label) || is_named(data.known_before, task.label)) continue;
    throw InputError(
        fmt::format("{}: {} is both a feature and a label.\n  An outcome is not known when a row is scored, so leave "
                    "the feature out. If this one is, add it to data.known_before.",
                    data.files[kTrain].string(), task.label));
  }
}

/// Compares how often clicked and unclicked rows have their target in a history. Returns a warning or nothing.
std::string check_for_leaked_target(const DataSpec& data, const Schema& schema, const Splits& splits,
                                    std::size_t history, std::span<const std::uint32_t> sample, RowOrigin origin) {
  const HistorySpec& spec = schema.histories[history];
  const Index field = item_column(spec.events, splits.training_ids);
  if (field < 0 || is_named(data.known_before, spec.events[field].name)) return "";
  // din's histories end before their target, so among a log's own labels a repeat is a true signal.
  if (origin.has_histories_by_din && !origin.has_drawn_negatives) return "";
  const Dataset& rows = splits.train();
  const Dataset::List& list = rows.lists[history];
  std::array<double, 2> count{};  // by label, like the two below
  std::array<double, 2> at_end{};
  std::array<double, 2> within{};
  const Index column = schema.first_target(history) + field;
  for (const Index row : sample) {
    if (std::isnan(rows.label(row, rows.click_task))) continue;
    const std::uint32_t target = rows.row_features_of(row)[column];
    Index newest = list.length(row) - 1;
    while (newest >= 0 && list.words(row)[newest * list.fields + field] != target) --newest;
    const std::size_t label = rows.is_click(row) ? 1 : 0;
    ++count[label];
    if (target == 0 || newest < 0) continue;
    ++within[label];
    if (newest == list.length(row) - 1) ++at_end[label];
  }
  const auto gap = [&](const std::array<double, 2>& found) { return found[1] / count[1] - found[0] / count[0]; };
  if (std::min(count[0], count[1]) < kFewestOfAClass || (gap(at_end) < 0.3 && gap(within) < 0.6)) return "";
  const std::array<double, 2>& found = gap(at_end) >= 0.3 ? at_end : within;
  const std::string finding =
      fmt::format("{}: {} {} {} in {:.0f}% of the clicked training rows, and in {:.0f}% of the unclicked",
                  data.files[kTrain].string(), spec.targets[field].name, &found == &at_end ? "ends" : "occurs in",
                  spec.events[field].name, 100 * found[1] / count[1], 100 * found[0] / count[0]);
  if (origin.has_histories_by_din)
    return finding +
           ": users repeat their items, and a drawn negative never does.\n  If the log has a line for each view, cart "
           "and purchase of an item, keep one kind with din_prepare --where.";
  std::string complaint = fmt::format(
      "{}: the target seems to have leaked into its history.\n  A history must hold only events from before its "
      "target. din_init and din_prepare build such histories.\n  If these do, and users repeat their items, add {} to "
      "data.known_before.",
      finding, quote(spec.events[field].name));
  // Chance opens a gap of five standard errors less than once in a million times.
  const double share = (found[0] + found[1]) / (count[0] + count[1]);
  if (gap(found) < 5 * std::sqrt(share * (1 - share) * (1 / count[0] + 1 / count[1]))) return complaint;
  throw InputError(complaint);
}

}  // namespace

void ColumnSample::read_ids_as_numbers(const Vocabulary& dictionary) {
  for (const std::uint32_t code : ids) {
    const std::string_view id = code > 0 ? dictionary.id(code) : std::string_view();
    const ParsedNumber number = parse_number(id, false);
    const bool is_true_or_false = std::isfinite(number.value) && id.find_first_of("0123456789") == id.npos;
    if (number.fault != ParsedNumber::kNone || is_true_or_false) return numbers.clear();
    numbers.push_back(static_cast<float>(number.value));
  }
}

bool is_known_before(const InputColumn& column, const std::vector<std::string>& known_before) {
  // In the rows that din_prepare --config writes, only its name shows that a column is a counter.
  const bool is_made_by_din = column.forest || column.name.starts_with('@') || column.name.starts_with("counters(") ||
                              column.name.starts_with("earlier_counters(");
  const bool is_key = column.kind == InputColumn::kId && is_named({"user", "user_id", "item", "item_id"}, column.name);
  return is_made_by_din || is_key || is_named(known_before, column.name);
}

std::string check_for_giveaway(const std::string& file, const InputColumn& column, const ColumnSample& sample,
                               const std::string& label, std::span<const float> labels) {
  std::vector<Separation> found;
  if (!sample.ids.empty()) found.push_back(separation_by_ids(sample.ids, labels));
  if (!sample.numbers.empty()) found.push_back(separation_by_numbers(sample.numbers, -INFINITY, labels));
  if (std::ranges::any_of(sample.numbers, [](float number) { return std::isnan(number); }))
    found.push_back(separation_by_numbers(sample.numbers, INFINITY, labels));
  std::erase_if(found, [&](const Separation& own) { return own.auc < (column.of_item ? 0.98 : 0.95); });
  if (found.empty()) return "";

  const Separation surest = std::ranges::max(found, {}, &Separation::rarer_class);
  std::string complaint = fmt::format(
      "{0}: {1} alone gives {2} away, with an AUC of {3:.3f} in {4} rows.\n  If it is recorded after the click, leave "
      "it out of the inputs.\n  If it is known before the click, add --known-before {1} to din_init or din_prepare, or "
      "{5} to data.known_before.",
      file, column.name, label, surest.auc, labels.size(), quote(column.name));
  // With 20 rows of the rarer class, such an AUC is five standard errors away from chance.
  if (surest.rarer_class < 20 || labels.size() < 100) return complaint;
  // What is measured after a click is a number. A category, such as a membership, may rightly decide the label.
  if (sample.is_from_own_rows && sample.numbers.empty()) return complaint;
  throw InputError(complaint);
}

std::vector<std::string> check_for_leaks(const DataSpec& data, const Schema& schema, const Splits& splits,
                                         RowOrigin origin) {
  require_no_label_as_feature(data, schema);
  const Dataset& rows = splits.train();
  const std::vector<std::uint32_t> sample = sample_rows(rows.rows(), kCheckedRows);
  std::vector<std::vector<float>> labels(schema.tasks.size());
  for (const Index row : sample) {
    for (Index task = 0; task < std::ssize(labels); ++task) labels[task].push_back(rows.label(row, task));
  }
  std::vector<std::string> warnings;
  const InputColumns row_features = schema.row_features();
  const Index item = item_column(row_features, splits.training_ids);
  for (Index place = 0; place < std::ssize(row_features); ++place) {
    const InputColumn& column = row_features[place];
    const bool is_key = column.name == schema.group || (item >= 0 && column.name == row_features[item].name);
    if (is_key || !column.family.empty() || is_known_before(column, data.known_before)) continue;
    ColumnSample values = sample_of_column(splits, column, place, sample);
    values.is_from_own_rows = !origin.has_histories_by_din;
    for (std::size_t task = 0; task < labels.size(); ++task) {
      if (schema.tasks[task].predicts_number()) continue;
      warnings.push_back(
          check_for_giveaway(data.files[kTrain].string(), column, values, schema.tasks[task].label, labels[task]));
    }
  }
  for (std::size_t history = 0; history < schema.histories.size(); ++history)
    warnings.push_back(check_for_leaked_target(data, schema, splits, history, sample, origin));
  std::erase(warnings, "");
  return warnings;
}

}  // namespace din
