// Rules about the source that no compiler checks.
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

/// Returns the place of a file's folder in the table of docs/architecture.md. A folder that it lacks counts as its
/// parent.
int place_in_table(const Path& file) {
  static const std::string page = read_file(source_folder() / "docs/architecture.md");
  for (Path folder = file.parent_path(); !folder.empty(); folder = folder.parent_path()) {
    if (const std::size_t place = page.find("\n| `" + folder.string() + "` |"); place != page.npos)
      return static_cast<int>(place);
  }
  ADD_FAILURE() << "docs/architecture.md does not list the folder of " << file;
  return 0;
}

TEST(Structure, IncludesPointOneWay) {
  const std::string directive = "#include \"";
  for_source_lines([&](const Path& file, const std::string& line) {
    if (!line.starts_with(directive)) return;
    const Path included = line.substr(directive.size(), line.find('"', directive.size()) - directive.size());
    EXPECT_LE(place_in_table(included), place_in_table(file)) << file << ": " << line;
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
