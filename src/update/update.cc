#include "update/update.h"

#include <fmt/format.h>

#include <cmath>

#include "core/log.h"
#include "update/adoption.h"
#include "update/audit.h"
#include "update/candidates.h"
#include "update/drift.h"
#include "update/folder.h"
#include "update/gate.h"
#include "update/settings.h"

namespace din {
namespace {

/// What looks spoiled for longer than this is tried as a real change. So one bad day is never learned, and with nightly
/// calls the second such day is.
constexpr Time kLasting = kDay * 3 / 2;
/// After so long, a task that can no longer be predicted stops holding up the others.
constexpr Time kLongestWait = 7 * kDay;

/// What rank 0 has found in the folder.
struct Standing {
  std::string model;  // in service, or empty
  Lineage lineage;
  std::vector<TimeSpan> suspected;   // by the calls that have kept that model
  std::optional<Time> undone_until;  // the end of the rows of a model that has been rolled back
  bool was_rejected = false;         // The last call found its candidate worse.
};

Time time_in_history(const Json& text) { return *time_of_flag("history.jsonl", text); }

Standing standing_of(const std::optional<UpdateFolder>& folder, const Path& path, Team& team) {
  Json own;
  team.lead([&] {
    if (folder->current().empty()) return;
    const auto last = std::find_if(folder->history().rbegin(), folder->history().rend(),
                                   [](const Json& line) { return line.value("decision", "") != "unchanged"; });
    own = {folder->current(), folder->lineage_text(folder->current()),
           last != folder->history().rend() ? *last : Json::object()};
  });
  const Json shared = Json::parse(team.all_gather(text_of_line(own))[0]);
  if (shared.is_null()) return {};
  Standing standing{shared[0]};
  team.together(
      [&] { standing.lineage = Lineage::from_text(shared[1], (path / standing.model / kLineageFile).string()); });
  const Json& line = shared[2];
  for (const Json& finding : line.value("spoiled", Json::array()))
    standing.suspected.push_back({time_in_history(finding.at("from")), time_in_history(finding.at("until"))});
  if (line.contains("undone_until")) standing.undone_until = time_in_history(line["undone_until"]);
  standing.was_rejected = line.contains("worse_by");
  return standing;
}

/// One call of din_update.
class UpdateCall {
 public:
  UpdateCall(const UpdateOptions& options, Config config, Standing standing, Device& device)
      : options_(options),
        config_(std::move(config)),
        standing_(std::move(standing)),
        before_(standing_.lineage),
        device_(device),
        team_(*device.team),
        workshop_(UpdateFolder::workshop(options.output), device) {}

  /// Leaves a `line` for the history and, if that says "promoted", the `promoted` run with its `lineage`.
  void run() {
    if (standing_.model.empty())
      return promote(workshop_.train(config_, {}), "it is the first model, trained from scratch", true);
    std::string restart = options_.from_scratch ? "--from-scratch was given" : "";
    team_.together([&] { change_ = change_of_config(config_, before_.config); });
    if (!change_.empty()) restart = "the config has changed: " + change_;
    if (const std::optional<Time> as_of = config_.log->period.as_of; as_of && *as_of < before_.until) {
      if (restart.empty()) return decide("unchanged", "the model in service has learned the log beyond that time");
      throw InputError(
          fmt::format("--as-of is {}, but the model in service has learned the log up to {}.\n  Give a later time, or "
                      "another --output.",
                      time_text(*as_of), time_text(before_.until)));
    }
    look(before_.spoiled);
    if (restart.empty() && !served_) return decide("unchanged", "the log has no new rows");
    if (restart.empty() && !options_.force && standing_.undone_until && end_ <= *standing_.undone_until)
      return decide("unchanged", "the log has no rows beyond those of the model that was rolled back");
    if (served_ && !options_.force && !passes_audit()) return;
    if (served_) share_of_new_rows_ = share_of_new_rows();
    if (restart.empty() && share_of_new_rows_ > 0.5) restart = "the log has more than doubled";
    try {
      learn(restart);
    } catch (const Diverged& error) {
      keep_against(error.what());
    }
  }

  Json line;
  Path promoted;
  Lineage lineage;

 private:
  Path served_run() const { return Path(options_.output) / standing_.model; }
  TimeSpan new_span() const { return {before_.until, end_}; }
  Audit audit_of(const ScoredNewRows& scored) const {
    return {watched_series(series_of(scored), config_), before_.usual, before_.recent};
  }
  double share_of_new_rows() const {
    const Splits::Update& update = *rows_->splits.update;
    return static_cast<double>(
               std::ranges::count_if(update.validation_twins, [](std::int32_t twin) { return twin >= 0; })) /
           static_cast<double>(update.rows_of_whole_log);
  }

  /// Returns `config` without the rows before a lasting change, and without the spoiled periods.
  Config without_bad_rows(Config config) const {
    Period& period = config.log->period;
    period = config_.log->period;
    period.spoiled = spoiled_;
    if (end_ > -kEndOfTime) period.as_of = end_;  // What is added to the log during the call has not been checked.
    if (before_.since) period.since = std::max(*before_.since, period.since.value_or(*before_.since));
    return config;
  }

  /// Reads the log without those periods, and has the model in service score its new rows if there are any.
  void look(std::vector<TimeSpan> spoiled) {
    spoiled_ = std::move(spoiled);
    rows_.reset();
    served_.reset();
    std::unique_ptr<LoadedModel> model;
    read_on_all_ranks(config_, device_, [&] {
      try {
        model = std::make_unique<LoadedModel>(served_run(), device_.backends(), false, true);
        Config config = change_.empty() ? config_ : with_files_of(config_, model->config);
        inherit_input_rules(config, input_rules_of(model->config));
        update_config_ =
            config_of_update(without_bad_rows(std::move(config)), served_run(), {.adds_settled_rows = true});
        update_config_.log->period.valid_from = before_.until;
        rows_ = read_job_rows(update_config_, *device_.pool);
      } catch (const InputError& error) {
        if (change_.empty() && !options_.from_scratch) throw;
        log_warning("the model in service cannot score the log, so it is not compared: {}", error.what());
      }
    });
    if (!rows_ || !rows_->splits.parts[kValid]) return;
    served_ = score_with_served(*model, *rows_, device_);
    if (figures_.contains("served")) return;
    end_ = served_->scored.rows.end;
    team_.together([&] { note_served_figures(); });
  }

  void note_served_figures() {
    figures_.update({{"new_rows", served_->scored.size()},
                     {"served", served_->scored.figures()},
                     {"baseline", served_->baseline},
                     {"unknown_ids", served_->unknown_ids},
                     {"drift", drift_of_inputs(update_config_.schema, rows_->splits)}});
  }

  /// Returns the periods that look spoiled. A bad day also spoils the counters and histories of the days after it, so
  /// those are judged again without it.
  std::vector<Finding> find_spoiled_periods() {
    std::vector<Finding> all;
    std::vector<TimeSpan> edges = standing_.suspected;
    while (served_) {
      std::vector<Finding> found;
      team_.together([&] { found = joined_findings(audit_of(served_->scored).findings(new_span(), edges)); });
      std::erase_if(found, [&](const Finding& one) { return !all.empty() && one.known.from < all.back().known.until; });
      if (found.empty()) break;
      Finding first = found[0];
      for (const TimeSpan& span : standing_.suspected) {
        if (!span.holds(first.known.from) || span.until >= first.known.until) continue;
        first.shown.until -= first.known.until - span.until;
        first.known.until = span.until;
      }
      all.push_back(first);
      edges.push_back(first.known);
      if (first.known.until == end_) break;
      std::vector<TimeSpan> spoiled = spoiled_;
      spoiled.push_back(first.shown);
      look(std::move(spoiled));
    }
    return joined_findings(all);
  }

  /// Returns whether there is anything to learn. If not, the decision has been made.
  bool passes_audit() {
    const std::vector<Finding> findings = find_spoiled_periods();
    if (findings.empty()) return true;
    std::vector<TimeSpan> spoiled = before_.spoiled;
    for (const auto& [known, shown, series, cause] : findings) {
      figures_["spoiled"].push_back(
          {{"from", time_text(known.from)}, {"until", time_text(known.until)}, {"cause", cause}});
      spoiled.push_back(shown);
    }
    const Finding& last = findings.back();
    if (served_ && last.known.until < end_ && !audit_of(served_->scored).is_slight({last.known.until, end_}))
      return true;
    if (last.known.until - last.known.from <= kLasting) {
      keep_for(last, "");
      return false;
    }
    lasting_ = last;
    spoiled.pop_back();
    look(std::move(spoiled));
    return true;
  }

  void learn(const std::string& restart) {
    if (!restart.empty()) log_info("training from scratch, since {}", restart);
    std::string reason = restart.empty() ? "" : "it was trained from scratch, since " + restart;
    Candidate candidate = restart.empty() ? workshop_.update(update_config_, std::exchange(rows_, {})) : from_scratch();
    if (!served_) return promote_without_new_rows(candidate, reason);
    if (reason.empty()) reason = fmt::format("it has learned {} new rows", served_->scored.size());

    if (lasting_ || !audit_of(served_->scored).weakness().empty())
      lineage.weak_since = lasting_ ? lasting_->shown.from : before_.weak_since.value_or(before_.until);
    if (can_follow_change()) follow_change(candidate, reason);
    if (lasting_ && !has_learned_change(candidate))
      return keep_for(*lasting_, ". That has lasted, and no model can predict those rows");
    if (lasting_) reason += fmt::format(". This has lasted, and is taken for a real change: {}", lasting_->cause);

    GateResult result = compare(served_->scored, candidate.scored);
    if (!result.worse.empty() && restart.empty() && standing_.was_rejected && !options_.force) {
      reason = "it was trained from scratch, since two updates in a row were worse";
      candidate = from_scratch();
      result = compare(served_->scored, candidate.scored);
    }
    figures_.update({{"compared_rows", result.rows}, {"differences", result.differences}});
    team_.together([&] { figures_["candidate"] = candidate.scored.figures(); });
    if (!result.worse.empty() && !options_.force) return keep_against("it is worse by " + result.worse);
    promote(candidate, reason, lasting_ || candidate.since || !change_.empty());
  }

  Candidate from_scratch() {
    rows_.reset();
    Config config = without_bad_rows(config_);
    // The gate sees only rows that are held out, so all new ones are if the rest is enough to train on.
    if (share_of_new_rows_ > 0.1 && share_of_new_rows_ <= 1.0 / 3) config.log->period.valid_from = before_.until;
    return workshop_.train(config, before_.until);
  }

  /// Returns the new rows' times from the start of the weakness on.
  std::span<const Time> times_of_change() const {
    const std::vector<Time>& times = served_->scored.rows.times;
    return {std::ranges::lower_bound(times, *lineage.weak_since), times.end()};
  }
  Time validation_of_change() const { return times_of_change()[times_of_change().size() * 3 / 4]; }

  bool can_follow_change() const {
    constexpr std::size_t kFewestRows = 500;
    return lineage.weak_since && end_ - *lineage.weak_since >= kDay / 2 && times_of_change().size() >= kFewestRows &&
           has_labels_to_learn({*lineage.weak_since, validation_of_change()}) &&
           validation_of_change() > times_of_change()[0];
  }

  /// Where the models are weak, the older rows may teach what no longer holds. So it tries the rows since then alone:
  /// with the model in service, which may have much to keep, and with a new one, which has nothing to unlearn.
  void follow_change(Candidate& best, std::string& reason) {
    constexpr Index kStepsToUnlearn = 1000;
    constexpr Index kMostEpochs = 40;
    const std::string since = time_text(*lineage.weak_since);
    for (const bool is_warm : {true, false}) {
      if (is_warm && !change_.empty()) continue;
      log_info("trying {} on the rows from {} on alone", is_warm ? "the model in service" : "a new model", since);
      Config config = without_bad_rows(config_);
      config.log->period.since = lineage.weak_since;
      config.log->period.valid_from = validation_of_change();
      if (is_warm) {
        TrainSpec& train = config.train;
        train.warm_start = served_run();
        train.epochs = std::max(
            train.epochs, std::min(kMostEpochs, kStepsToUnlearn * train.batch_size / std::ssize(times_of_change())));
        // The ids hold what is worth keeping, and so few rows would only overfit them.
        for (TableSpec& table : config.tables) table.training.rule.lr /= 10;
      }
      Candidate follower = workshop_.train(config, {});
      if (compare(best.scored, follower.scored).better.empty()) continue;
      best = std::move(follower);
      best.since = lineage.weak_since;
      reason = fmt::format("the log has changed at {}, so it has {} on the rows since then alone", since,
                           is_warm ? "been trained further" : "been trained from scratch");
    }
  }

  bool has_labels_to_learn(TimeSpan span) const {
    return std::ranges::all_of(series_of(served_->scored), [&](const Series& series) {
      const bool is_task = series.kind == Series::kFlag || series.kind == Series::kNumber;
      return !is_task || series.within({span.from + series.delay, span.until + series.delay}).variance() > 0;
    });
  }

  bool has_learned_change(const Candidate& candidate) const {
    const TimeSpan known = lasting_->known;
    return audit_of(candidate.scored)
        .has_skill(known.until - known.from > kLongestWait ? "" : lasting_->series, {end_ - kDay, end_});
  }

  GateResult compare(const ScoredNewRows& first, const ScoredNewRows& second) const {
    GateResult result;
    team_.together([&] { result = compare_forecasts(first, second, *device_.pool); });
    return result;
  }

  /// The model in service has learned all rows, so only what is usual can judge the candidate.
  void promote_without_new_rows(const Candidate& candidate, const std::string& reason) {
    const Evidence none;
    const std::string weakness = Audit(series_of(candidate.scored), before_.usual, none).weakness();
    if (weakness.empty() || options_.force) return promote(candidate, reason, !change_.empty());
    keep_against(weakness);
  }

  /// If it `starts_anew`, its own figures are the usual ones from now on.
  void promote(const Candidate& candidate, const std::string& reason, bool starts_anew) {
    constexpr double kDaysRemembered = 3;
    constexpr double kRowsRemembered = 500;
    end_ = candidate.scored.rows.end;
    lineage.config = config_.resolved;
    lineage.until = end_;
    lineage.since = candidate.since ? candidate.since : before_.since;
    lineage.spoiled = spoiled_;
    if (starts_anew || options_.force || !served_) {
      lineage.usual = evidence_of(series_of(candidate.scored));
      lineage.weak_since = candidate.since ? std::nullopt : lineage.weak_since;
    } else {
      const Evidence fresh = evidence_of(series_of(served_->scored));
      lineage.usual =
          pooled(fresh, before_.usual, std::exp2(-seconds_between(before_.until, end_) / (86'400 * kDaysRemembered)));
      const auto rows = static_cast<double>(served_->scored.size());
      if (rows < kRowsRemembered) lineage.recent = pooled(fresh, before_.recent, 1 - rows / kRowsRemembered);
    }
    if (!figures_.contains("new_rows")) figures_["new_rows"] = candidate.scored.size();
    if (!figures_.contains("candidate")) team_.together([&] { figures_["candidate"] = candidate.scored.figures(); });
    const bool leaves_rows_out = spoiled_.size() > before_.spoiled.size();
    decide("promoted", reason + (leaves_rows_out ? ", without a period that looks spoiled" : ""));
    lineage.line = line;
    promoted = candidate.run;
  }

  void keep_for(const Finding& finding, std::string_view remark) {
    decide("kept", fmt::format("the rows from {} to {} look spoiled: {}{}", time_text(finding.shown.from),
                               time_text(finding.shown.until), finding.cause, remark));
  }

  void keep_against(const std::string& fault) {
    figures_["worse_by"] = fault;
    decide("kept", fmt::format("the new model{} was turned down: {}",
                               change_.empty() ? "" : ", from scratch for a changed config,", fault));
  }

  void decide(const std::string& decision, const std::string& reason) {
    line = history_line(time_text(config_.log->period.as_of.value_or(std::max(end_, before_.until))), standing_.model,
                        decision, reason);
    if (decision != "unchanged") line.update(figures_);
  }

  const UpdateOptions& options_;
  const Config config_;
  const Standing standing_;
  const Lineage& before_;
  Device& device_;
  Team& team_;
  Workshop workshop_;

  std::string change_;  // how the config differs from that of the model in service
  std::vector<TimeSpan> spoiled_;
  Config update_config_;  // These three are of the latest look().
  std::optional<JobRows> rows_;
  std::optional<ServedScores> served_;
  Time end_ = -kEndOfTime;  // of the log
  double share_of_new_rows_ = 0;
  std::optional<Finding> lasting_;
  Json figures_ = Json::object();
};

}  // namespace

Json run_update(const UpdateOptions& options, Device& device) {
  Team& team = *device.team;
  Config config;
  team.together([&] { config = config_for_updates(options.config, options.as_of); });
  std::optional<UpdateFolder> folder;  // on rank 0
  team.lead([&] { folder.emplace(options.output, options.kept_models); });
  if (!options.start.empty() && team.largest(folder && folder->current().empty() ? 1 : 0) > 0)
    adopt_run(options, config, folder, device);
  UpdateCall call(options, std::move(config), standing_of(folder, options.output, team), device);
  call.run();
  team.lead([&] {
    if (call.promoted.empty()) return folder->record(call.line);
    call.line = folder->promote(call.promoted, call.lineage);
  });
  return call.line;
}

Json roll_back(const UpdateOptions& options) {
  return UpdateFolder(options.output, std::numeric_limits<Index>::max()).roll_back();
}

std::string describe_call(const Json& line) {
  std::string text;
  for (const auto& [key, title] :
       {std::pair("served", "in service"), {"candidate", "candidate"}, {"baseline", "baseline"}}) {
    std::vector<std::string> parts;
    const Json figures = line.value(key, Json::object()).flatten();
    for (const auto& [path, value] : figures.items()) {
      if (!value.is_number() ||
          !(path.ends_with("/auc") || path.ends_with("/mae") || path.starts_with("/ranking/ndcg")))
        continue;
      std::string name = path.substr(path.find('/', 1) + 1);
      std::ranges::replace(name, '/', ' ');
      parts.push_back(fmt::format("{} {:.4f}", name, value.get<double>()));
    }
    if (!parts.empty()) text += fmt::format("{:<11} {}\n", std::string(title) + ":", fmt::join(parts, ", "));
  }
  const auto word = [&](const char* key) { return line.at(key).get<std::string>(); };
  return text + fmt::format("{} {}: {}.\n", word("decision") == "rolled_back" ? "rolled back to" : word("decision"),
                            word("model"), word("reason"));
}

}  // namespace din
