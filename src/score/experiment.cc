#include "score/experiment.h"

#include <fmt/format.h>

#include <cmath>

#include "core/log.h"
#include "data/events/store.h"
#include "data/formats/readers.h"
#include "data/rows/dataset.h"
#include "io/section.h"
#include "metrics/comparison.h"
#include "score/saved_model.h"

namespace din {
namespace {

/// The sums of each outcome, by arm and user. A user's events are alike, so the users are what varies.
class ArmSums {
 public:
  struct Estimate {
    double mean = NAN;
    double variance = 0;  // of that mean
    Index users = 0;
    double events = 0;
  };

  explicit ArmSums(Names names) : outcomes(std::move(names)) {}

  /// A value that is NaN is unknown.
  void add(std::string_view arm, std::string_view user, const std::vector<double>& values) {
    if (arm.empty() || user.empty()) return;
    std::vector<Sums>& own = by_arm_[std::string(arm)][users_.add(user)];
    own.resize(values.size());
    for (std::size_t at = 0; at < values.size(); ++at) {
      if (!std::isnan(values[at])) own[at] = {own[at].count + 1, own[at].total + values[at]};
    }
  }

  Names arms() const {
    Names names;
    for (const auto& [name, users] : by_arm_) names.push_back(name);
    return names;
  }

  /// Returns how many more users the arms have together than there are.
  Index users_in_several_arms() const {
    Index count = -users_.size();
    for (const auto& [name, users] : by_arm_) count += std::ssize(users);
    return count;
  }

  /// The mean over events is a ratio of two sums over users, whose variance comes from the delta method.
  Estimate estimate(const std::string& arm, std::size_t outcome) const {
    Estimate result;
    double total = 0;
    for (const auto& [user, sums] : by_arm_.at(arm)) {
      result.users += sums[outcome].count > 0 ? 1 : 0;
      result.events += sums[outcome].count;
      total += sums[outcome].total;
    }
    result.mean = total / result.events;
    for (const auto& [user, sums] : by_arm_.at(arm))
      result.variance += std::pow(sums[outcome].total - result.mean * sums[outcome].count, 2);
    const auto users = static_cast<double>(result.users);
    result.variance *= users / (users - 1) / (result.events * result.events);
    return result;
  }

  Names outcomes;
  std::vector<bool> is_shown = std::vector<bool>(outcomes.size(), true);

 private:
  struct Sums {
    double count = 0;
    double total = 0;
  };

  Vocabulary users_;
  std::map<std::string, std::map<std::uint32_t, std::vector<Sums>>> by_arm_;
};

ArmSums sums_by_model(const CompareOptions& options, ThreadPool& pool) {
  const SavedModel model(options.models[0], true);
  LogSpec spec = log_spec_for(options.log, options.read, options.input_flags, model.config);
  if (spec.labels.empty())
    throw InputError(fmt::format(
        "{}: the model has no outcomes to compare.\n  Leave it out, and name them with --outcome.", model.config.file));
  const ValueSource arm_column = spec.use(kMainLog, {kArmColumn, StoredColumn::kId, 1, false});
  const Time since = time_of_flag("--since", options.log.since, spec.time_format).value_or(-kEndOfTime);
  const EventStore store(spec, pool);
  const EventTable& log = store.log(kMainLog);
  const WordReader arm = store.reader(arm_column, log);
  Names names;
  std::vector<WordReader> labels;
  for (const ValueSource& label : spec.labels) {
    names.push_back(label.column.name);
    labels.push_back(store.reader(label, log));
  }
  ArmSums sums(names);
  std::vector<double> values(labels.size());
  for (Index event = log.count_before([&](Time time) { return time < since; }); event < log.size(); ++event) {
    std::ranges::transform(labels, values.begin(),
                           [&](const WordReader& label) { return number_in(label(log.line(event))); });
    if (const std::uint32_t code = arm(log.line(event)))
      sums.add(arm.dictionary->id(code), store.users().id(log.user(event)), values);
  }
  return sums;
}

ArmSums sums_by_columns(const CompareOptions& options) {
  for (const std::string& flag : {options.log.since, options.log.as_of, options.log.items.path, options.log.users.path,
                                  options.log.earlier.path}) {
    if (!flag.empty())
      throw InputError(
          "without a model, only --events is read, and its times are not.\n  Choose the events with --where, or name "
          "the model.");
  }
  ReadOptions read = options.read;
  read.usual_format = "csv";
  options.input_flags.apply_to(read);
  const std::string user = options.group.empty() ? "user" : options.group;
  Names names = options.outcomes;
  if (names.empty()) names = open_records(options.log.events, read, {})->header().names;
  if (options.outcomes.empty())
    std::erase_if(names, [&](const std::string& name) { return is_named({user, kArmColumn, "item", "time"}, name); });
  std::vector<WantedColumn> wanted{{kArmColumn}, {user}};
  for (const std::string& name : names) wanted.push_back({name, !options.outcomes.empty()});
  ArmSums sums(names);
  std::vector<double> values(names.size());
  std::vector<bool> has_value(names.size());
  for_records(*open_records(options.log.events, read, wanted), [&](Record& record) {
    for (std::size_t at = 0; at < names.size(); ++at) {
      const Cell cell = record.cells[2 + at];
      if (!options.outcomes.empty()) {
        values[at] = record.number(2 + at, cell);
        continue;
      }
      const ParsedNumber parsed = parse_number(cell.is_list() ? "list" : cell.text(), false);
      values[at] = parsed.value;
      has_value[at] = has_value[at] || !std::isnan(parsed.value);
      if (parsed.fault != ParsedNumber::kNone || (parsed.value != 0 && parsed.value != 1 && !std::isnan(parsed.value)))
        sums.is_shown[at] = false;
    }
    const std::string_view id = id_of_cell(record, 1, record.cells[1]);
    sums.add(id_of_cell(record, 0, record.cells[0]), is_anonymous(id) ? "" : id, values);
  });
  for (std::size_t at = 0; at < names.size() && options.outcomes.empty(); ++at)
    sums.is_shown[at] = sums.is_shown[at] && has_value[at];
  if (std::ranges::count(sums.is_shown, true) == 0)
    throw InputError(
        fmt::format("{}: no column has only 0 and 1.\n  Name the outcomes with --outcome.", options.log.events));
  return sums;
}

Difference difference_between(const ArmSums::Estimate& first, const ArmSums::Estimate& second) {
  const Index users = std::min(first.users, second.users);
  // This is Student's quantile, to the first order in the degrees of freedom.
  const double margin = (1.96 + 2.4 / static_cast<double>(users - 1)) * std::sqrt(first.variance + second.variance);
  return {first.mean, second.mean, second.mean - first.mean - margin, second.mean - first.mean + margin, users};
}

}  // namespace

Verdict compare_arms(const CompareOptions& options, ThreadPool& pool) {
  if (options.log.events.empty())
    throw InputError("name two models to compare, or else give --events a log with the column arm.");
  if (!options.models[0].empty() && !(options.outcomes.empty() && options.group.empty()))
    throw InputError(
        "the model names the outcomes and the users' column.\n  Leave --outcome and --group out, or the model.");
  const ArmSums sums = options.models[0].empty() ? sums_by_columns(options) : sums_by_model(options, pool);
  const Names arms = sums.arms();
  if (arms.size() < 2)
    throw InputError(fmt::format(
        "{}: its column arm has {}, so there is no experiment to read.\n  To compare two models, name both.",
        options.log.events, arms.empty() ? "no value" : "only " + quote(arms[0])));
  if (const Index shared = sums.users_in_several_arms(); shared > 0)
    log_warning(
        "{} users are in more than one arm, which blurs the differences.\n  Take only the events since the traffic "
        "last changed.",
        shared);

  Json json{{"baseline", arms[0]}, {"arms", Json::object()}};
  Verdict verdict{};
  for (const std::string& arm : std::span(arms).subspan(1)) {
    verdict.text += fmt::format("{} against {}, with intervals by user\n{:16}{:>10}{:>10}{:>12}   95% interval\n",
                                quote(arm), quote(arms[0]), "", "first", "second", "difference");
    for (std::size_t outcome = 0; outcome < sums.outcomes.size(); ++outcome) {
      if (!sums.is_shown[outcome]) continue;
      const std::array estimates{sums.estimate(arms[0], outcome), sums.estimate(arm, outcome)};
      const Difference own = difference_between(estimates[0], estimates[1]);
      const std::string judged = !own.is_clear() ? "unclear" : own.low > 0 ? "higher" : "lower";
      verdict.text += fmt::format("{:16}{:10.4f}{:10.4f}{:+12.4f}   {:+.4f} to {:+.4f}   {}, from {} and {} users\n",
                                  sums.outcomes[outcome], own.first, own.second, own.second - own.first, own.low,
                                  own.high, judged, estimates[0].users, estimates[1].users);
      json["arms"][arm][sums.outcomes[outcome]] = {{"first", own.first},
                                                   {"second", own.second},
                                                   {"difference", own.second - own.first},
                                                   {"low", own.low},
                                                   {"high", own.high},
                                                   {"verdict", judged},
                                                   {"users", {estimates[0].users, estimates[1].users}}};
    }
  }
  if (options.json) verdict.text = json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
  return verdict;
}

}  // namespace din
