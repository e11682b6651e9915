// Runs the tests. With CI=true, a test fails if it skips for want of anything but a GPU or real data.
#include <gmock/gmock.h>

#include <cstdlib>
#include <string_view>

#include "support/files.h"

namespace {

bool may_skip(const testing::TestInfo& test) {
  if (std::string_view(test.name()).find("/Gpu") != std::string_view::npos) return true;
  for (int at = 0; at < test.result()->test_property_count(); ++at) {
    if (test.result()->GetTestProperty(at).key() == std::string_view(din::test::kLacksRealData)) return true;
  }
  return false;
}

class RefuseUnexpectedSkips : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& test) override {
    if (test.result()->Skipped() && !may_skip(test))
      ADD_FAILURE() << "in CI, only tests that need a GPU or real data may skip";
  }
};

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  const char* ci = std::getenv("CI");
  if (ci != nullptr && std::string_view(ci) == "true")
    testing::UnitTest::GetInstance()->listeners().Append(new RefuseUnexpectedSkips);
  return RUN_ALL_TESTS();
}
