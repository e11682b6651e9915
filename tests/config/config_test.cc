#include "config/shipped.h"
#include "support/training.h"

namespace din::test {
namespace {

using testing::ElementsAre;

class Configs : public testing::Test {
 protected:
  std::string refusal_of(const std::string& setting) const {
    return refusal([&] { project_.config({setting}); });
  }
  Config from_text(const std::string& text) const {
    return load_config({project_.folder().write("other.json", text), "", {}});
  }

  template <class Action>
  static std::string warnings_of(const Action& action) {
    testing::internal::CaptureStderr();
    action();
    return testing::internal::GetCapturedStderr();
  }

  TinyProject project_{2};
};

TEST_F(Configs, DefaultsAreThoseOfTheInterface) {
  const Config config =
      from_text(R"({"version": 1, "data": {"train": "t"}, "tables": {"item": {}}, "model": {"type": "din"},
      "histories": [{"fields": [{"target": "item", "history": "item_history", "table": "item"}]}]})");

  EXPECT_EQ(config.tables[0].dim, 18);
  EXPECT_EQ(config.tables[0].init_std, 0.01);
  EXPECT_EQ(config.schema.histories[0].max_length, 100);
  EXPECT_EQ(config.schema.group, "user");
  EXPECT_EQ(nlohmann::json::parse(config.resolved)["model"]["attention"], nlohmann::json({80, 40}));
  EXPECT_EQ(nlohmann::json::parse(config.resolved)["model"]["softmax"], true);
  EXPECT_THAT(config.model.head.widths, ElementsAre(200, 80));
  EXPECT_EQ(config.model.head.activation, Activation::kDice);
  const OptimizerSpec& adam = config.optimizer;
  EXPECT_EQ(std::tuple(adam.type, adam.lr, adam.beta1, adam.beta2, adam.epsilon),
            std::tuple(OptimizerType::kAdam, 0.001, 0.9, 0.999, 1e-8));
  const TrainSpec& train = config.train;
  EXPECT_EQ(std::tuple(train.epochs, train.batch_size, train.shuffle, train.seed), std::tuple(3, 128, true, 1U));
}

TEST_F(Configs, ShippedOnesLoadQuietlyAndResolveToThemselves) {
  for (const auto& shipped : shipped_configs()) {
    const auto round_trip = [&] {
      const Config config = load_config({shipped.first, "", {}});
      EXPECT_EQ(from_text(config.resolved).resolved, config.resolved);
    };
    EXPECT_EQ(warnings_of(round_trip), "") << shipped.first;
  }
  EXPECT_THAT(refusal([] { load_config({"amz_books.json", "", {}}); }), says({"Did you mean \"amz_book.json\"?"}));
}

TEST_F(Configs, UnknownKeysAndChoicesSuggestTheNearest) {
  EXPECT_THAT(refusal_of("optimizer.lrr=1"),
              says({"config.json", "unknown key \"optimizer.lrr\"", "Did you mean \"optimizer.lr\"?"}));
  EXPECT_THAT(refusal_of("histories.0.maxLength=1"), says({"Did you mean \"histories[0].max_length\"?"}));
  EXPECT_THAT(refusal_of("histories[0].fields[1].table=categroy"),
              says({"\"histories[0].fields[1].table\"", "\"category\"?"}));
  EXPECT_THAT(refusal([&] {
                load_config({"amz_book.json", "", {"histories.0.fields.0.target=item_history"}});
              }),
              says({"\"histories[0].fields[0].target\"", "item_history"}));
  EXPECT_THAT(refusal_of("model.type=transformer"), says({"\"model.type\"", "dien, din, dnn"}));
}

TEST_F(Configs, WrongTypesAndRangesNameTheKey) {
  for (const std::string setting : {"train.epochs=three",
                                    "train.epochs=0",
                                    "train.epochs=1.5",
                                    "train.epochs=1e99",
                                    "train.batch_size=null",
                                    "train.shuffle=1",
                                    "train.steps=-1",
                                    "optimizer.lr=-0.1",
                                    "optimizer.beta1=1",
                                    "optimizer=[]",
                                    "model.head=200",
                                    "model.attention=[1,1,1,1,1,1,1,1]",
                                    "tables.item.dim=0",
                                    "tables.item=18",
                                    "data.train=null",
                                    "data.train=7",
                                    "data.valid_fraction=1",
                                    "features={}",
                                    "histories.0.fields=[]",
                                    "histories.0.name=a.b",
                                    "version=0",
                                    "optimizer.schedule.type=plateau"}) {
    std::string key = setting.substr(0, setting.find('='));
    if (key.starts_with("histories.0")) key.replace(9, 2, "[0]");
    EXPECT_THAT(refusal_of(setting), says({"config.json", '"' + key + '"'}));
  }
  EXPECT_THAT(refusal_of("model.head=[8, 0]"), says({"\"model.head[1]\""}));
  EXPECT_THAT(refusal_of("version=2"), says({"Upgrade din"}));
  EXPECT_THAT(refusal_of(R"(tables={"../up": {}})"), says({"../up", "slashes"}));
  EXPECT_THAT(refusal_of("train.epochs"), says({"KEY.PATH=VALUE"}));
  EXPECT_THAT(refusal_of("histories.5.name=x"), says({"count from 0"}));
}

TEST_F(Configs, BrokenJsonNamesTheLine) {
  const auto refusal_of_text = [&](const std::string& text) { return refusal([&] { from_text(text); }); };

  EXPECT_THAT(refusal_of_text("{\n\"version\": 1,\n}"), says({"other.json:3:", "not valid JSON"}));
  EXPECT_THAT(refusal_of_text(""), says({"other.json:1:"}));
  EXPECT_THAT(refusal_of_text("[]"), says({"other.json", "JSON object"}));
  EXPECT_THAT(refusal_of_text(R"({"version": 1, "version": 1})"), says({"\"version\" occurs twice"}));
  EXPECT_THAT(refusal_of_text(std::string(100'000, '[')), says({"nest"}));
  EXPECT_THAT(refusal_of_text("{}"), says({"\"version\" is missing"}));
}

TEST_F(Configs, ByteOrderMarkAndCrlfAreAccepted) {
  std::string text = "\xEF\xBB\xBF";
  for (const char letter : read_file(project_.folder() / "config.json"))
    text += letter == '\n' ? "\r\n" : std::string(1, letter);

  EXPECT_EQ(from_text(text).resolved, project_.config().resolved);
}

TEST_F(Configs, KeysWithoutEffectGetAWarning) {
  const auto load = [&] {
    const Config config = project_.config(
        {"model.type=dnn", "optimizer.type=sgd", "optimizer.beta1=0.5", "tables.brand={}", "train.patience=2"});
    EXPECT_EQ(config.tables.size(), 3);
    EXPECT_EQ(config.tables[config.schema.features[0].table].name, "user");
  };

  EXPECT_THAT(warnings_of(load),
              says({"warning:", "model.attention", "optimizer.beta1", "tables.brand", "train.patience"}));
}

TEST_F(Configs, DataPathsStartAtTheFlagThenTheConfigsFolderThenTheWorkingDirectory) {
  const std::string file = project_.folder() / "config.json";
  const auto train_path = [](const ConfigOptions& options) {
    return load_config(options).data.files[kTrain].lexically_normal();
  };

  EXPECT_EQ(train_path({file, "elsewhere", {"data.dir=sub"}}), "elsewhere/train.tsv");
  EXPECT_EQ(train_path({file, "", {"data.dir=sub"}}), project_.folder() / "sub/train.tsv");
  EXPECT_EQ(train_path({file, "", {"data.dir=null"}}), "train.tsv");
}

}  // namespace
}  // namespace din::test
