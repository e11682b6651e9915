// Rules about the source that no compiler checks.
#include <map>
#include <sstream>

#include "support/files.h"

namespace din::test {
namespace {

/// Calls `visit(path under src/, line)`.
template <class Visit>
void for_source_lines(const Visit& visit) {
  const Path root = source_folder() / "src";
  for (const auto& entry : std::filesystem::recursive_directory_iterator(root)) {
    if (!entry.is_regular_file()) continue;
    std::istringstream lines(read_file(entry.path()));
    for (std::string line; std::getline(lines, line);) visit(entry.path().lexically_relative(root), line);
  }
}

TEST(Structure, IncludesPointOneWay) {
  const std::map<std::string, int> levels{{"core", 0},   {"io", 1},      {"layers", 1},  {"metrics", 1}, {"keys", 2},
                                          {"dist", 2},   {"formats", 2}, {"forest", 2},  {"data", 3},    {"tables", 4},
                                          {"events", 4}, {"init", 10},   {"device", 5},  {"models", 5},  {"network", 6},
                                          {"batch", 7},  {"config", 7},  {"prepare", 8}, {"score", 9},   {"train", 10},
                                          {"serve", 10}, {"server", 11}};
  const std::string directive = "#include \"";
  for_source_lines([&](const Path& file, const std::string& line) {
    if (!line.starts_with(directive)) return;
    const std::string from = *file.begin();
    const std::string to = line.substr(directive.size(), line.find('/') - directive.size());
    EXPECT_TRUE(from == to || levels.at(to) < levels.at(from)) << file << ": " << line;
  });
}

TEST(Structure, KernelsHaveLaunchBoundsAndUseNoAtomics) {
  int kernels = 0;
  for_source_lines([&](const Path& file, const std::string& line) {
    EXPECT_EQ(line.find("atomicAdd"), line.npos) << file;
    if (line.find("__global__") == line.npos) return;
    EXPECT_THAT(line, says({"__launch_bounds__("})) << file;
    ++kernels;
  });
  EXPECT_GT(kernels, 0);
}

}  // namespace
}  // namespace din::test
