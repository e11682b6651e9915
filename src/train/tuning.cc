#include "train/tuning.h"

#include <cmath>

#include "config/init/init.h"
#include "core/interruption.h"
#include "core/log.h"
#include "train/trainer.h"

namespace din {
namespace {

/// Some keys that are multiplied or divided together. A star stands for every table.
struct TunedSetting {
  Names keys;
  double factor;
};

/// Those that matter most come first.
const std::array kTunedSettings{TunedSetting{{"optimizer.lr", "optimizer.table_lr"}, 2},
                                TunedSetting{{"tables.*.half_life"}, 4},
                                TunedSetting{{"optimizer.weight_decay"}, 3},
                                TunedSetting{{"tables.*.dim"}, 2},
                                TunedSetting{{"train.epochs"}, 2},
                                TunedSetting{{"optimizer.average_half_life"}, 2}};

/// Returns the config with those of the keys that it has multiplied. Whole numbers stay whole, and others get 3 digits.
Json scaled_config(Json config, const Names& keys, double factor) {
  constexpr Index kLargestWhole = 256;
  for (const std::string& key : keys) {
    Json& section = config[key.substr(0, key.find('.'))];
    const std::string name = key.substr(key.rfind('.') + 1);
    const auto scale = [&](Json& owner) {
      if (!owner.contains(name)) return;
      const double value = owner[name].get<double>() * factor;
      if (name == "dim" || name == "epochs") {
        owner[name] = std::clamp<Index>(std::llround(value), name == "dim" ? 4 : 1, kLargestWhole);
      } else {
        owner[name] = Json::parse(fmt::format("{:.3g}", value));
      }
    };
    if (key.find('*') == key.npos) {
      scale(section);
    } else {
      for (Json& table : section) scale(table);
    }
  }
  return config;
}

class Tuner {
 public:
  Tuner(std::string file, double budget) : file_(std::move(file)), budget_(budget), device_(open_device({})) {}

  /// Returns what it has done, for people.
  std::string tune(Json& config) {
    const std::optional<double> first = merit_of(config);
    if (!first) return "tuning\n  the time was up before one training had ended, so the settings are the usual ones\n";
    const double seconds_a_trial = clock_.seconds();
    double best = *first;
    std::string gains;
    for (const auto& [keys, factor] : kTunedSettings) {
      for (const double step : {factor, 1 / factor}) {
        double product = 1;
        while (clock_.seconds() + seconds_a_trial < budget_) {
          const Json trial = scaled_config(config, keys, step);
          const std::optional<double> merit = trial != config ? merit_of(trial) : std::nullopt;
          if (!merit || *merit <= best + kLeastGain * std::abs(best)) break;
          best = *merit;
          config = trial;
          product *= step;
        }
        if (product == 1) continue;
        gains += fmt::format("  {} times {:.3g}: {:.4f}\n", keys[0], product, std::abs(best));
        break;
      }
    }
    return fmt::format("tuning\n  {} trials in {:.0f} s, by the validation {}\n  the usual settings: {:.4f}\n{}",
                       trials_, clock_.seconds(), figure_, std::abs(*first),
                       gains.empty() ? "  no other did better\n" : gains);
  }

 private:
  static constexpr double kLeastGain = 2e-4;  // as a share of the figure

  /// Returns the best epoch's figure, with the sign that makes more better, unless training diverges or time is up.
  std::optional<double> merit_of(const Json& json) {
    const Path folder = Path(file_).parent_path().empty() ? "." : Path(file_).parent_path();
    Interruption* host = Interruption::current();
    const auto is_stopped = [&] { return host != nullptr && host->asked(); };
    const Interruption deadline([&] { return clock_.seconds() > budget_ || is_stopped(); });
    std::optional<double> merit;
    try {
      const QuietLog quiet;
      const Job job(load_config({.file = file_, .data_dir = folder.string(), .text = json.dump()}), device_);
      BestModelSaver drafts(folder, job.config, job.tables, job.experience);
      Trainer trainer(job, drafts);
      trainer.choose_model();
      merit = trainer.best_merit();
      figure_ = job.config.train.monitor.figure;
    } catch (const Exit&) {
      if (is_stopped()) throw;
      return std::nullopt;
    } catch (const Diverged&) {
      if (trials_ == 0) throw;
    }
    log_info("trial {}: {}", ++trials_, merit ? fmt::format("{} {:.4f}", figure_, std::abs(*merit)) : "it diverged");
    return merit;
  }

  std::string file_;
  double budget_;  // in seconds
  Device device_;
  Stopwatch clock_;
  Index trials_ = 0;
  std::string figure_;
};

}  // namespace

std::string run_init(const InitOptions& options) {
  if (options.tuning_time.empty()) return write_first_config(options);
  const std::optional<Time> budget = parse_duration(options.tuning_time);
  if (!budget || *budget == 0)
    throw InputError(fmt::format("--tune is {}, which is no time to search for.\n  Write it as 90s, 10m or 2h.",
                                 quote(options.tuning_time)));
  return write_first_config(
      options, [&](Json& config) { return Tuner(options.output, seconds_between(0, *budget)).tune(config); });
}

}  // namespace din
