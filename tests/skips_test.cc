// A test that skips proves nothing, so CI must notice it.
#include <fmt/core.h>

#include <cstdlib>

#include "support/files.h"

namespace din::test {
namespace {

// The test starts itself again with DIN_SKIP_FOR set, and that run skips.
TEST(Skips, FailInCiUnlessRealDataIsMissing) {
  if (const char* reason = std::getenv("DIN_SKIP_FOR")) {
    if (std::string_view(reason) == "data") outside_folder("DIN_UNSET_VARIABLE", "no such folder");
    GTEST_SKIP() << "this run only shows what becomes of a skip";
  }
  const Scratch folder;
  const auto status = [&](const std::string& environment) {
    return run_command(folder, fmt::format("env -u CI -u GTEST_TOTAL_SHARDS -u GTEST_SHARD_INDEX {} '{}' {}",
                                           environment, std::filesystem::read_symlink("/proc/self/exe").string(),
                                           "--gtest_filter='Skips.*'"))
        .status;
  };

  EXPECT_EQ(status("DIN_SKIP_FOR=library"), 0);
  EXPECT_EQ(status("DIN_SKIP_FOR=library CI=true"), 1);
  EXPECT_EQ(status("DIN_SKIP_FOR=data CI=true"), 0);
}

}  // namespace
}  // namespace din::test
