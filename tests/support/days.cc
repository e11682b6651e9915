#include "support/days.h"

#include <fmt/format.h>

#include <sstream>

#include "core/random.h"

namespace din::test {

OnDailyLog::Day OnDailyLog::invent_day(Index day, bool is_reversed, Index first_item) const {
  Random random = Random(1, "days").stream(day);
  Day lines;
  for (Index row = 0; row < rows_a_day_; ++row) {
    const Index user = random.below(users_);
    const Index item = first_item + random.below(items_);
    const Index percent = ((item % 2 == user % 2) != is_reversed ? 50 : 10) + 20 * (user % 2) + 10 * (item % 3);
    lines.push_back({fmt::format("u{}", user), fmt::format("i{}", item),
                     kFirstSecond + day * kSecondsADay + row * kSecondsADay / rows_a_day_,
                     random.below(100) < percent ? 1 : 0});
  }
  return lines;
}

void OnDailyLog::write_day(Index day, const Day& lines) const {
  std::string text = has_only_clicks_ ? "user,item,time\n" : "user,item,time,click\n";
  for (const auto& [user, item, time, click] : lines) {
    if (!has_only_clicks_) text += fmt::format("{},{},{},{}\n", user, item, time, click);
    if (has_only_clicks_ && click == 1) text += fmt::format("{},{},{}\n", user, item, time);
  }
  std::filesystem::create_directory(folder_ / "log");
  folder_.write(fmt::format("log/{:03}.csv", day), text);
}

void OnDailyLog::begin_log(Index days, const std::string& init_flags) const {
  for (Index day = 0; day < days; ++day) write_day(day, invent_day(day));
  std::string users = "user,segment\n";
  for (Index user = 0; user < users_; ++user) users += fmt::format("u{},s{}\n", user, user % 2);
  folder_.write("users.csv", users);
  succeed("din_init --events log --users users.csv --max-length 5 --force --output log.json " + init_flags);
}

std::string OnDailyLog::update_line(double day, const std::string& flags, const std::string& output) const {
  return fmt::format("{} --config log.json --output {} --as-of {} {}", program_, output,
                     kFirstSecond + std::llround(day * kSecondsADay), flags);
}

nlohmann::json OnDailyLog::update(double day, const std::string& flags, const std::string& output) const {
  const Finished done = run(update_line(day, flags, output));
  if (done.status != 0 && done.status != 3) throw std::runtime_error(done.err);
  nlohmann::json line = history(output).back();
  EXPECT_EQ(done.status, line.at("decision") == "kept" ? 3 : 0) << done.out << done.err;
  EXPECT_THAT(done.out, says({line.at("reason")}));
  EXPECT_EQ(std::filesystem::read_symlink(folder_.path() / output / "current"), line.at("model").get<std::string>());
  return line;
}

std::vector<nlohmann::json> OnDailyLog::history(const std::string& output) const {
  std::istringstream text(read_file(folder_.path() / output / "history.jsonl"));
  std::vector<nlohmann::json> lines;
  for (std::string line; std::getline(text, line);) lines.push_back(nlohmann::json::parse(line));
  return lines;
}

nlohmann::json OnDailyLog::figures(const std::string& model, Index since, Index until) const {
  succeed(fmt::format(
      "din_score --device cpu --model {} --events log --users users.csv --since {} --as-of {} --output /dev/null "
      "--metrics figures.json",
      model, kFirstSecond + since * kSecondsADay, kFirstSecond + until * kSecondsADay));
  return nlohmann::json::parse(read_file(folder_ / "figures.json"));
}

}  // namespace din::test
