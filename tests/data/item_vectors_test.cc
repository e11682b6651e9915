// Training keeps the items' vectors in one table, and a row only names its item's.
#include <fmt/format.h>

#include <sstream>

#include "support/backends.h"
#include "support/log.h"
#include "train/identity.h"

namespace din::test {
namespace {

class ItemVectors : public OnALog {
 protected:
  nlohmann::json read_config() const { return nlohmann::json::parse(read_file(folder_ / "config.json")); }

  /// Turns the vector of config.json into three plain numbers of the catalogue, which are copied into each row.
  void spell_vector_out() const {
    std::istringstream lines(read_file(folder_ / "items.csv"));
    std::string items;
    int item = -1;
    for (std::string line; std::getline(lines, line); ++item)
      items += item < 0 ? line + ",v0,v1,v2\n" : fmt::format("{},{}\n", line, fmt::join(vector_of(item), ","));
    folder_.write("items.csv", items);
    nlohmann::json config = read_config();
    config["data"]["items"].erase("vectors");
    nlohmann::json& features = config["features"];
    auto place = features.erase(std::find_if(features.begin(), features.end(),
                                             [](const nlohmann::json& feature) { return feature.contains("width"); }));
    for (const char* name : {"v2", "v1", "v0"}) {
      place = features.insert(place, nlohmann::json{{"column", name}});
      config["data"]["items"]["attributes"].push_back(name);
    }
    folder_.write("config.json", config.dump());
  }

  void expect_the_model_of_plain_numbers() const {
    train();
    const nlohmann::json figures = metrics("run")["test"];
    const std::string scores = score("--item-vectors vectors.jsonl --since 2024-03-02T15:00");
    spell_vector_out();

    train();

    EXPECT_EQ(metrics("run")["test"], figures);
    EXPECT_EQ(score("--since 2024-03-02T15:00"), scores);
  }
};

TEST_F(ItemVectors, TakeOneWordOfARowAndOneTableForAllSplits) {
  Device device = cpu_device();
  init();
  const Job without(load_config({folder_ / "config.json"}), device);
  init(write_vectors());

  const Job job(load_config({folder_ / "config.json"}), device);

  const Dataset& rows = job.splits.train();
  EXPECT_EQ(rows.row_feature_count, without.splits.train().row_feature_count + 1);
  ASSERT_EQ(rows.vectors.size(), 1);
  const auto& [place, table] = *rows.vectors.begin();
  EXPECT_EQ(std::pair(table.rows, table.width), (std::pair<Index, Index>(29, 3)));
  EXPECT_EQ(job.splits.rows(kTest)->vectors.at(place).data, table.data);
}

TEST_F(ItemVectors, TrainAndScoreAsTheSameNumbersInEachRowWould) {
  init(write_vectors());

  expect_the_model_of_plain_numbers();
}

TEST_F(ItemVectors, DoSoInAShortlistWithItsSampleAndItsRanker) {
  succeed(fmt::format("din_init {} {} --drop click --drop like --output config.json --force", kFiles, write_vectors()));

  expect_the_model_of_plain_numbers();
}

TEST_F(ItemVectors, CountByTheirNumbersInACheckpointsChecksumOfTheRows) {
  Device device = cpu_device();
  const auto described = [&] { return describe_input(Job(load_config({folder_ / "config.json"}), device)); };
  init(write_vectors());
  const std::string first = described();

  write_vectors(2);
  EXPECT_NE(described(), first);
  spell_vector_out();
  EXPECT_EQ(described(), first);
}

TEST_F(ItemVectors, KeepTheirStatisticsInAWarmStart) {
  init(write_vectors());
  train();
  write_vectors(2);

  train({"train.warm_start=run"}, "next");

  const auto deviations = [&](const std::string& name) {
    std::map<std::string, std::vector<float>> found;
    for (const HostTensor& tensor : read_tensors(folder_.path() / name / "model" / kWeightsFile)) {
      if (tensor.name.ends_with("_2.deviation")) found[tensor.name] = tensor.values;
    }
    return found;
  };
  const auto inherited = deviations("next");
  ASSERT_THAT(inherited, testing::Not(testing::IsEmpty()));
  for (const auto& [name, values] : deviations("run"))
    EXPECT_NEAR(inherited.at(name)[0], values[0], 1e-4 * values[0]) << name;
}

}  // namespace
}  // namespace din::test
