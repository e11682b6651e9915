// The block model.cross. Its twin, plain::cross(), is held against it in the cases of model_cases().
#include "support/backends.h"
#include "support/training.h"

namespace din::test {
namespace {

using CrossLayers = OnBackend;

TEST_P(CrossLayers, FollowTheTwinsGradientsWithFullAndLowRankWeights) {
  expect_twins_gradients(device_, {"model.cross.layers=2"});
  expect_twins_gradients(device_, {R"(model.cross={"layers": 3, "rank": 2})"});
}

DIN_RUN_ON(CrossLayers, main_backends());

TEST(CrossBlock, NamesItsTensorsAndRefusesWrongKeys) {
  const TinyProject project(24);
  Device cpu = cpu_device();
  std::map<std::string, std::vector<Index>> shapes;
  for (const HostTensor& tensor : project.train(cpu, {R"(model.cross={"layers": 1, "rank": 2})"}).weights) {
    if (tensor.name.starts_with("cross.")) shapes[tensor.name] = tensor.shape;
  }

  // The user takes 3 columns, and the target, the sum, their product and the interest take 6 each.
  EXPECT_EQ(shapes, (decltype(shapes){{"cross.layers.0.down.weight", {2, 27}},
                                      {"cross.layers.0.up.weight", {27, 2}},
                                      {"cross.layers.0.up.bias", {27}}}));
  EXPECT_THAT(refusal([&] { project.config({"model.cross.layers=0"}); }), says({"model.cross.layers"}));
  EXPECT_THAT(refusal([&] { project.config({"model.cross.rnak=2"}); }), says({"model.cross.rnak", "rank"}));
}

}  // namespace
}  // namespace din::test
