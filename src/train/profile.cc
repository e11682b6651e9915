#include "train/profile.h"

#include "core/copy.h"
#include "core/log.h"
#include "core/recorder.h"

namespace din {

double ProfilingBackend::wait() {
  double probe = 0;
  download(&probe, probe_.as<void>(), sizeof probe);
  return probe;
}

Launch ProfilingBackend::observe(std::type_index type, const Work& work, Launch call) {
  return [this, &tally = tallies_[kernel_name(type)], work, call = std::move(call)] {
    wait();
    const Stopwatch running;
    call();
    wait();
    tally.seconds += running.seconds();
    auto rows = static_cast<std::int32_t>(work.rows);
    if (work.live != nullptr) download(&rows, work.live, sizeof rows);
    tally.multiply_adds += static_cast<double>(rows * work.multiply_adds);
    ++tally.calls;
  };
}

void ProfilingBackend::restart() {
  for (auto& [name, tally] : tallies_) tally = {};
  running_.restart();
}

double ProfilingBackend::measure_peak() {
  EagerRunner eager(*real_);
  double peak = 0;
  for (Index rounds = 64, long_runs = 0; long_runs < 10;) {
    const Stopwatch running;
    eager.run([&](Recorder& recorder) { recorder.launch(MultiplyAdds{rounds, probe_.as<double>()}); });
    const double count = wait();
    peak = std::max(peak, count / running.seconds());
    running.seconds() < 0.02 ? rounds *= 2 : ++long_runs;
  }
  return peak;
}

nlohmann::ordered_json ProfilingBackend::report(Index steps) {
  Tally whole{0, running_.seconds()};
  std::vector<std::pair<std::string, Tally>> rows{{"host", whole}};
  for (const auto& [name, tally] : tallies_) {
    if (tally.calls == 0) continue;
    rows.emplace_back(name, tally);
    rows[0].second.seconds -= tally.seconds;
    whole = {whole.calls + tally.calls, whole.seconds, whole.multiply_adds + tally.multiply_adds};
  }
  rows.emplace_back("step", whole);
  std::sort(rows.begin(), rows.end(), [](const auto& a, const auto& b) { return a.second.seconds > b.second.seconds; });
  const double peak = measure_peak();
  nlohmann::ordered_json json{{"peak_gflops", 2e-9 * peak}};
  for (const auto& [name, tally] : rows) {
    json["operations"].push_back({{"name", name},
                                  {"calls", static_cast<double>(tally.calls) / static_cast<double>(steps)},
                                  {"milliseconds", 1000 * tally.seconds / static_cast<double>(steps)},
                                  {"share_of_step", tally.seconds / whole.seconds},
                                  {"share_of_peak", tally.multiply_adds / tally.seconds / peak}});
  }
  return json;
}

std::string describe_profile(const nlohmann::ordered_json& report) {
  std::string text = fmt::format("peak: {:.0f} GFLOP/s in float32\n{:20}{:>7}{:>10}{:>9}{:>9}\n",
                                 report["peak_gflops"].get<double>(), "", "calls", "ms", "of step", "of peak");
  for (const auto& row : report["operations"]) {
    const double of_peak = row["share_of_peak"];
    text += fmt::format("{:20}{:7.0f}{:10.3f}{:8.1f}%{}\n", row["name"].get<std::string>(), row["calls"].get<double>(),
                        row["milliseconds"].get<double>(), 100 * row["share_of_step"].get<double>(),
                        of_peak > 0 ? fmt::format("{:8.0f}%", 100 * of_peak) : "");
  }
  return text;
}

}  // namespace din
