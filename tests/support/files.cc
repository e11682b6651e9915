#include "support/files.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

namespace din::test {

Scratch::Scratch() {
  std::string pattern = (std::filesystem::temp_directory_path() / "din-test-XXXXXX").string();
  if (mkdtemp(pattern.data()) == nullptr) throw RunError("cannot make a scratch folder");
  path_ = pattern;
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string Scratch::write(const std::string& name, std::string_view text) const {
  std::filesystem::create_directories((path_ / name).parent_path());
  std::ofstream(path_ / name, std::ios::binary) << text;
  return *this / name;
}

std::string dien_rows(std::string text) {
  std::replace(text.begin(), text.end(), ' ', '\t');
  std::replace(text.begin(), text.end(), '|', '\x02');
  return text;
}

void expand_json_rows(const Path& path, const std::function<std::vector<nlohmann::json>(nlohmann::json, int)>& expand) {
  std::istringstream lines(read_file(path));
  std::ofstream file(path, std::ios::binary);
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    for (const nlohmann::json& row : expand(nlohmann::json::parse(line), ++number)) file << row.dump() << '\n';
  }
}

std::vector<std::vector<std::string>> csv_cells(const std::string& text) {
  std::vector<std::vector<std::string>> rows;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream cells(line + ",");
    rows.emplace_back();
    for (std::string cell; std::getline(cells, cell, ',');) rows.back().push_back(cell);
  }
  return rows;
}

std::vector<float> read_scores(const Path& path) {
  const auto rows = csv_cells(read_file(path));
  EXPECT_EQ(rows.at(0).at(0), "score");
  EXPECT_THAT(std::vector(rows[0].begin() + 1, rows[0].end()), testing::Each(testing::StartsWith("score_")));
  std::vector<float> scores;
  for (std::size_t row = 1; row < rows.size(); ++row) {
    for (const std::string& cell : rows[row]) scores.push_back(std::stof(cell));
  }
  return scores;
}

Path source_folder() { return DIN_SOURCE_DIR; }

Path outside_folder(const char* variable, const std::string& usual) {
  const char* named = std::getenv(variable);
  Path folder = named != nullptr ? Path(named) : source_folder() / "../shared" / usual;
  if (!std::filesystem::exists(folder)) testing::Test::RecordProperty(kLacksRealData, folder.string());
  return folder;
}

testing::Matcher<std::string> says(const std::vector<std::string>& parts) {
  std::vector<testing::Matcher<std::string>> each;
  each.reserve(parts.size());
  for (const std::string& part : parts) each.push_back(testing::HasSubstr(part));
  return testing::AllOfArray(each);
}

Finished run_command(const Scratch& folder, const std::string& line) {
  const Path programs = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "bin";
  const Scratch streams;
  const int status =
      // NOLINTNEXTLINE(bugprone-command-processor): the tests type what users would
      std::system(fmt::format("cd '{}' && PATH='{}':$PATH && ({}) </dev/null >'{}' 2>'{}'", folder.path().string(),
                              programs.string(), line, streams / "out", streams / "err")
                      .c_str());
  return {WEXITSTATUS(status), read_file(streams / "out"), read_file(streams / "err")};
}

}  // namespace din::test
