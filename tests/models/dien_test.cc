// What is particular to DIEN: negatives, recomputing, and explanations.
#include <fmt/core.h>

#include <cmath>
#include <map>
#include <set>
#include <sstream>

#include "score/score_file.h"
#include "support/backends.h"
#include "support/training.h"
#include "train/job.h"
#include "train/run.h"
#include "train/stepper.h"

namespace din::test {
namespace {

using testing::ElementsAre;

class Dien : public testing::Test {
 protected:
  TinyProject project_;
  const Scratch& folder_ = project_.folder();
  Device cpu_ = cpu_device();
};

class Negatives : public Dien {
 protected:
  /// Item a has 16 clicks, b has 4 and c has 1. Item d occurs only in a history, and e is never clicked.
  Negatives() {
    std::string rows = "0 u e A d|a D|A\n1 u c C  \n1 u  A  \n";
    for (int click = 0; click < 20; ++click) rows += click < 16 ? "1 u a A  \n" : "1 u b B  \n";
    folder_.write("train.tsv", dien_rows(rows));
  }

  /// How often each "item/category" is drawn against the first row's event.
  std::map<std::string, double> shares(Index event, const Settings& settings) {
    constexpr int kDraws = 40'000;
    const Config config = project_.config(tiny_dien(false) + settings);
    const Job job(config, cpu_);
    const HistorySpec& history = config.schema.histories[0];
    std::map<std::string, double> drawn;
    std::vector<std::uint32_t> negatives(Index{2} * kDraws);
    job.draws.negatives[0]->draw(0, &job.splits.train().lists[0].ids[2 * event], 0, kDraws, negatives.data());
    for (Index draw = 0; draw < kDraws; ++draw) {
      const std::uint32_t* ids = &negatives[2 * draw];
      const auto text = [&](int field) {
        return job.tables.indexes[history.events[field].table].vocabulary.id(ids[field]);
      };
      drawn[fmt::format("{}/{}", text(0), text(1))] += 1.0 / kDraws;
    }
    return drawn;
  }

  static auto share(const char* item, double expected) {
    return testing::Pair(item, testing::DoubleNear(expected, 0.01));
  }
};

TEST_F(Negatives, AreWholeItemsDrawnByPopularityAndNeverTheClickedOne) {
  EXPECT_THAT(shares(0, {}), ElementsAre(share("a/A", 16.0 / 21), share("b/B", 4.0 / 21), share("c/C", 1.0 / 21)));
  EXPECT_THAT(shares(1, {}), ElementsAre(share("b/B", 4.0 / 6), share("c/C", 1.0 / 6), share("d/D", 1.0 / 6)));
}

TEST_F(Negatives, ExponentFlattensThePopularity) {
  EXPECT_THAT(shares(0, {"model.negative_exponent=0.5"}),
              ElementsAre(share("a/A", 4.0 / 7), share("b/B", 2.0 / 7), share("c/C", 1.0 / 7)));
  EXPECT_THAT(shares(0, {"model.negative_exponent=0"}),
              ElementsAre(share("a/A", 1.0 / 3), share("b/B", 1.0 / 3), share("c/C", 1.0 / 3)));
}

TEST_F(Negatives, CannotBeDrawnFromOneItem) {
  folder_.write("train.tsv", dien_rows("1 u a A a|a A|A\n0 u b A a A\n"));

  EXPECT_THAT(refusal([&] { project_.train(cpu_, tiny_dien(false)); }),
              says({"no negative can be drawn", "auxiliary_weight"}));
}

TEST_F(Dien, SampledNegativesAreFreshEachEpochAndGivenOnesAreNot) {
  const auto losses = [&](bool given, const std::string& batch_size) {
    const Settings frozen{"optimizer.lr=0", "train.epochs=2", "train.batch_size=" + batch_size};
    const Report report = project_.train(cpu_, tiny_dien(given) + frozen).report;
    return std::pair(report.epochs[0].losses.helpers.at(0), report.epochs[1].losses.helpers.at(0));
  };

  EXPECT_NE(losses(false, "100").first, losses(false, "100").second);
  EXPECT_EQ(losses(false, "100"), losses(false, "100"));
  EXPECT_EQ(losses(true, "100").first, losses(true, "100").second);
}

TEST_F(Dien, HistoriesOfNoneOrOneEventHaveNoAuxiliaryLoss) {
  folder_.write("train.tsv", dien_rows("1 u a A  \n0 u b B  \n1 u b B a A\n0 u a A c \n1 u c C b B\n"));

  const Report report = project_.train(cpu_, tiny_dien(false) + Settings{"train.batch_size=2"}).report;

  EXPECT_EQ(report.steps, 3);
  EXPECT_EQ(report.epochs[0].losses.helpers.at(0).second, 0);
  EXPECT_TRUE(std::isfinite(report.epochs[0].losses.total));
}

TEST_F(Dien, OnlyTrainingRowsNeedTheNegativeColumns) {
  const std::string six_columns = folder_.write("six.tsv", dien_rows("1 u1 i1 c1 i2|i3 c2|c3\n0 u2 i3 c3  \n"));

  run_training(project_.config(tiny_dien(true) + Settings{"data.valid=six.tsv", "data.test=six.tsv"}),
               {{folder_ / "run"}}, cpu_);
  score_file({folder_ / "run", six_columns, {folder_ / "scores.csv"}}, cpu_);

  EXPECT_EQ(run_command(folder_, "wc -l < scores.csv").out, "3\n");
  EXPECT_THAT(refusal([&] { project_.train(cpu_, tiny_dien(true) + Settings{"data.train=six.tsv"}); }),
              says({"six.tsv:1:", "item_negatives"}));
}

TEST_F(Dien, ConfigsThatCannotWorkAreRefused) {
  const auto refusal_of = [&](const std::string& setting) {
    return refusal([&] { project_.config(tiny_dien(false) + Settings{setting}); });
  };

  EXPECT_THAT(refusal_of("model.softmax=false"), says({"model.softmax", "diverge"}));
  EXPECT_THAT(refusal_of("model.cell=augur"), says({"Did you mean \"augru\"?"}));
  EXPECT_THAT(refusal_of("histories.0.fields.0.negative=item_negatives"),
              says({"histories[0].fields[1].negative", "every field"}));
}

TEST_F(Dien, RecomputingChangesNoBit) {
  for (const std::string cell : {"augru", "alibaba", "agru", "aigru", "gru"}) {
    const Settings settings = tiny_dien(false) + Settings{"model.cell=" + cell, "train.batch_size=60"};

    EXPECT_TRUE(bytes_of(project_.train(cpu_, settings).weights) ==
                bytes_of(project_.train(cpu_, settings + Settings{"train.recompute=true"}).weights))
        << cell;
  }
}

TEST_F(Dien, ActivationsGrowLinearlyAndRecomputingAtLeastHalvesThem) {
  for (const std::string type : {"din", "dien"}) {
    const Config config =
        project_.config({R"(model={"type": ")" + type + R"("})", "tables.item.dim=18", "tables.category.dim=18"});
    Job job(config, cpu_);
    TrainingState state(job.network, cpu_.backends(), job.on_host, config.optimizer);
    const auto bytes = [&](Index length, bool recomputes) {
      job.config.train.recompute = recomputes;
      Stepper stepper(job.config, job.draws, job.tables.maps, state, *cpu_.pool);
      stepper.reserve({128, {128 * length}});
      return static_cast<double>(stepper.arena_bytes());
    };

    EXPECT_LE(bytes(1000, true), bytes(1000, false) / 2) << type;
    EXPECT_LE(bytes(1000, false), 10 * bytes(100, false)) << type;
  }
}

class Explaining : public OnBackend {
 protected:
  /// The lines of the output.
  std::vector<std::string> explain(const Settings& settings, const std::string& rows, Index top) {
    const Scratch& folder = project_.folder();
    Device cpu = cpu_device();
    run_training(project_.config(settings), {{folder / "run", true}}, cpu);
    score_file({.model = folder / "run",
                .input = folder.write("rows.tsv", dien_rows(rows)),
                .results = {folder / "out.csv"},
                .batch_size = 2,
                .explain = true,
                .explain_top = top},
               device_);
    return split(read_file(folder / "out.csv"), '\n');
  }

  static std::vector<std::string> split(const std::string& text, char separator) {
    std::vector<std::string> parts;
    std::istringstream stream(text);
    for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
    return parts;
  }

  TinyProject project_;
};

TEST_P(Explaining, ListsTheEventsByWeightWithTheirIdsAndPositions) {
  for (const Settings& model : {Settings{}, tiny_dien(false)}) {
    const std::vector<std::string> lines =
        explain(model, "1 u1 i1 c1  \n1 u1 i1 c1 i5 c5\n0 u1 i1 c1 i2|unseen|i4 c2|c3|c4\n", 0);

    ASSERT_EQ(lines.size(), 4);
    EXPECT_THAT(lines[0], testing::StartsWith("score,clicks_item_1,clicks_position_1,clicks_weight_1,clicks_item_2,"));
    EXPECT_THAT(lines[1], testing::MatchesRegex("[0-9.e-]+,{9}"));
    EXPECT_THAT(lines[2], testing::EndsWith(",i5,1,1,,,,,,"));
    const std::vector<std::string> cells = split(lines[3], ',');
    ASSERT_EQ(cells.size(), 10);
    EXPECT_EQ((std::set{cells[1] + cells[2], cells[4] + cells[5], cells[7] + cells[8]}),
              (std::set<std::string>{"i23", "unseen2", "i41"}));
    EXPECT_GT(std::stod(cells[3]), std::stod(cells[6]));
    EXPECT_GT(std::stod(cells[6]), std::stod(cells[9]));
    EXPECT_NEAR(std::stod(cells[3]) + std::stod(cells[6]) + std::stod(cells[9]), 1, 1e-6);

    const Scratch& folder = project_.folder();
    score_file(
        {.model = folder / "run", .input = folder / "rows.tsv", .results = {folder / "plain.csv"}, .batch_size = 2},
        device_);
    EXPECT_EQ(split(read_file(folder / "plain.csv"), '\n').at(3), cells[0]);
  }
}

TEST_P(Explaining, IdsStayText) {
  const std::vector<std::string> lines = explain({}, "1 u i c =1+1 c\n1 u i c a,\"b c\n", 1);

  EXPECT_THAT(lines.at(1), testing::EndsWith(",'=1+1,1,1"));
  EXPECT_THAT(lines.at(2), testing::EndsWith(R"(,"a,""b",1,1)"));
}

TEST_P(Explaining, ModelsWithoutAttentionSaySo) {
  EXPECT_THAT(refusal([&] { explain(tiny_dien(false) + Settings{"model.cell=gru"}, "1 u i c  \n", 1); }),
              says({"no attention", "its dien weighs no events"}));
  EXPECT_THAT(refusal([&] { explain({"model.type=dnn"}, "1 u i c  \n", 1); }), says({"no attention", "dnn"}));
}

DIN_RUN_ON(Explaining, main_backends());

}  // namespace
}  // namespace din::test
