// Table types, their options, and where their rows lie.
#include <fmt/format.h>

#include <set>

#include "core/random.h"
#include "support/backends.h"
#include "support/stepping.h"
#include "support/training.h"

namespace din::test {
namespace {

/// Every table type and `combine`, with every model and, if asked, every optimizer.
std::vector<ModelCase> table_cases(bool with_optimizers) {
  const std::vector<std::pair<std::string, std::string>> tables{
      {"vocab", R"("min_count": 3)"},
      {"hash", R"("type": "hash", "rows": 13)"},
      {"add", R"("type": "multihash", "combine": "add", "compression": 2)"},
      {"mul", R"("type": "multihash", "combine": "mul", "parts": 3, "compression": "max")"},
      {"concat", R"("type": "multihash", "combine": "concat", "sizes": [7, 6])"},
      {"hashed_add", R"("type": "multihash", "combine": "add", "rows": 17, "parts": 3)"},
      {"hashed_mul", R"("type": "multihash", "combine": "mul", "rows": 17)"},
      {"hashed_concat", R"("type": "multihash", "combine": "concat", "rows": 17)"}};
  const std::vector<ModelCase> models{
      {"dnn", {R"(model={"type": "dnn", "head": [9]})"}}, {"din", {}}, {"dien", tiny_dien(true)}};
  const std::vector<ModelCase> optimizers{{"adam", {}},
                                          {"adagrad", {"optimizer.type=adagrad"}},
                                          {"sgd", {"optimizer.type=sgd"}},
                                          {"rowwise", {"tables.item.optimizer=rowwise_adagrad"}}};
  std::vector<ModelCase> cases;
  for (const auto& [name, keys] : tables) {
    const Settings table{"tables.item={\"dim\": 6, \"init_std\": 0.5, " + keys + "}"};
    for (const ModelCase& model : models) {
      if (!with_optimizers) cases.push_back({name + "_" + model.name, table + model.settings});
      for (const ModelCase& optimizer : with_optimizers ? optimizers : std::vector<ModelCase>{}) {
        cases.push_back({name + "_" + model.name + "_" + optimizer.name, table + model.settings + optimizer.settings});
      }
    }
  }
  return cases;
}

/// Each test walks all cases, since starting a process costs more than a case.
class EveryTable : public OnBackend {};

TEST_P(EveryTable, HasTheTwinsGradientsInEitherPlacement) {
  for (const ModelCase& given : table_cases(false)) {
    for (const std::string placement : {"device", "host"}) {
      SCOPED_TRACE(given.name + " " + placement);
      expect_twins_gradients(device_, given.settings + Settings{"tables.item.placement=" + placement});
    }
  }
}

TEST_P(EveryTable, TrainsSavesAndScoresAlikeInEitherPlacement) {
  const TinyProject project(40);
  for (const ModelCase& given : table_cases(true)) {
    SCOPED_TRACE(given.name);
    const Settings settings = given.settings + Settings{"optimizer.lr=0.05", "train.batch_size=14"};
    const Config config = project.config(settings);
    const Job job(config, device_);

    const auto on_device =
        project.train(device_, settings + Settings{"tables.item.placement=device"}, "device").weights;
    const auto on_host = project.train(device_, settings + Settings{"tables.item.placement=host"}, "host").weights;

    ASSERT_TRUE(bytes_of(on_host) == bytes_of(on_device));
    const std::vector<float> logits = score_saved(job, project.folder() / "host");
    EXPECT_EQ(logits, score_saved(job, project.folder() / "device"));
    expect_twins_predictions(job, on_host, logits);
  }
}

DIN_RUN_ON(EveryTable, (std::vector<std::string>{"Cpu", "Emulated", "Gpu"}));

using HostTables = OnBackend;

// Batches of three rows, so that a row recurs after every gap; the item table lies between two others of its bank.
TEST_P(HostTables, NeverGiveAStaleRowWithAnyOption) {
  const TinyProject project(45);
  Settings settings{"train.batch_size=3",   "optimizer.lr=0.05",         "optimizer.clip_norm=0.1",
                    "data.valid=train.tsv", "data.test=train.tsv",       "train.eval_steps=7",
                    "model.dropout=0.1",    "tables.item.id_dropout=0.1"};
  for (const std::string table : {"user", "item", "category"})
    settings = settings + Settings{"tables." + table + ".decay=0.05", "tables." + table + ".l2=0.1"};
  const auto outcome = [&](const Settings& placements) {
    const TinyProject::Trained trained = project.train(device_, settings + placements);
    return bytes_of(trained.weights) + read_file(project.folder() / "run/state/optimizer.safetensors") +
           describe(*trained.report.test);
  };

  const std::string want = outcome({});

  EXPECT_TRUE(outcome({"tables.item.placement=host"}) == want);
  EXPECT_TRUE(outcome({"tables.user.placement=host", "tables.category.placement=host"}) == want);
  EXPECT_TRUE(outcome({"tables.item.frozen=true", "tables.item.placement=host"}) ==
              outcome({"tables.item.frozen=true"}));
}

DIN_RUN_ON(HostTables, cuda_backends());

class EmulatedTables : public WithBackend {
 protected:
  void SetUp() override { open("Emulated"); }

  TinyProject project_{24};
  const Settings large_{R"(tables.item={"type": "hash", "rows": 300000, "dim": 3})"};
};

TEST_F(EmulatedTables, AutoMovesTheLargestTableToTheHostOnlyWhenItMust) {
  const Config config = project_.config(large_);
  EXPECT_THAT(Job(config, device_).on_host, testing::Each(false));

  emulator_controls().free_bytes = 4 << 20;

  EXPECT_THAT(Job(config, device_).on_host, testing::ElementsAre(false, true, false));
  EXPECT_THAT(refusal([&] { project_.train(device_, large_ + Settings{"tables.item.placement=device"}); }),
              says({"\"item\"", "10800000 bytes", "GPU has 4.0 MiB free", "\"host\"", "rowwise_adagrad"}));
}

TEST_F(EmulatedTables, HostTableMovesOnlyABatchsRowsAndNeverWaitsForTheWholeDevice) {
  Stepping run(project_.config(large_ + Settings{"tables.item.placement=host"}), device_);
  run.step();
  const emulator::Controls before = emulator_controls();

  run.step();
  EXPECT_EQ(emulator_controls().kernels, before.kernels)
      << "the second step's rows must leave before the first has run";
  for (int more = 0; more < 9; ++more) run.step();

  EXPECT_EQ(emulator_controls().synchronisations, before.synchronisations);
  EXPECT_LT(emulator_controls().bytes_copied - before.bytes_copied, 10 * 12'000);
  run.stepper.settle();
}

void expect_own_combinations(const TableSpec& spec, Index count, const std::vector<Index>& sizes) {
  ASSERT_EQ(std::ssize(sizes), spec.parts);
  std::vector<Index> marks(count);
  std::vector<std::uint32_t> rows(spec.parts);
  for (Index number = 0; number < count; ++number) {
    split_into_digits(number, sizes, rows.data());
    for (Index part = 0, first = 0; part < spec.parts; first += sizes[part++]) {
      if (rows[part] < first || rows[part] >= first + sizes[part])
        FAIL() << number << " of " << count << " is out of range";
      marks[number] = marks[number] * sizes[part] + rows[part] - first;
    }
  }
  std::vector<bool> taken(*std::max_element(marks.begin(), marks.end()) + 1);
  for (const Index mark : marks) {
    if (taken[mark]) FAIL() << "two of " << count << " ids have the same parts";
    taken[mark] = true;
  }
}

TEST(QuotientRemainder, NeverGivesTwoIdsTheSamePartsOrARowOutOfRange) {
  Random random(1, "id counts");
  std::vector<Index> counts{367'984, 1'602, 1, 2, 3, 16, 17, 27, 28, 1'000, 1'001};
  while (counts.size() < 60) counts.push_back(1 + random.below(3000));
  for (const Index count : counts) {
    for (const double compression : {1.0, 4.0, 37.5, HUGE_VAL}) {
      const TableSpec spec{.dim = 840,
                           .parts = compression > 100 ? 2 : 2 + random.below(7),
                           .combine = static_cast<Combine>(random.below(3)),
                           .compression = compression};
      const std::vector<Index> sizes = derive_part_sizes(spec, count);
      expect_own_combinations(spec, count, sizes);
      if (count < 2000) expect_own_combinations(spec, 3 * count, with_room_for(sizes, 3 * count));
    }
  }
}

TEST(QuotientRemainder, SizesUseTheParametersThatCompressionAllowsAndNoMore) {
  EXPECT_THAT(derive_part_sizes({.parts = 2, .combine = Combine::kMul, .compression = 4}, 367'984),
              testing::ElementsAre(91'991, 5));
  EXPECT_THAT(derive_part_sizes({.parts = 2, .combine = Combine::kConcat, .compression = 4}, 1'602),
              testing::ElementsAre(798, 3));
  EXPECT_THAT(derive_part_sizes({.parts = 2, .compression = HUGE_VAL}, 367'984), testing::ElementsAre(607, 607));
}

// The expected rows are from the xxhash package for Python.
TEST(Hashing, RowsAreTheDocumentedXxh3OfTheIdsText) {
  const TableIndex table({.type = TableType::kMultihash, .rows = 2'000'007, .parts = 2}, {}, "");
  const auto rows_of = [&](const char* id) {
    std::vector<std::uint32_t> rows(2);
    table.find_rows(id, rows.data());
    return rows;
  };

  EXPECT_THAT(rows_of("B00K0H8Y2M"), testing::ElementsAre(604221, 1837603));
  EXPECT_THAT(rows_of("18446744073709551615"), testing::ElementsAre(28495, 1620368));
  EXPECT_THAT(rows_of(""), testing::ElementsAre(147738, 1931562));
}

class TableOptions : public testing::Test {
 protected:
  TableOptions() {
    folder_.write("train.tsv", dien_rows("1 0 a x b|c x|x\n0 1 d x c|c x|x\n1 2.0 b x  \n"));
    folder_.write("test.tsv", dien_rows("1 0 new x a|b|c x|x|x\n"));
  }

  std::string items_with(const Settings& settings) {
    project_.train(cpu_, settings);
    return read_file(folder_ / "run/model/vocab/item.txt");
  }
  std::vector<double> item_rows(const Settings& settings) {
    return plain::tensors_of(project_.train(cpu_, settings).weights).at("tables.item.weight").values;
  }
  std::string refusal_of(const Settings& settings) {
    return refusal([&] { project_.train(cpu_, settings); });
  }

  TinyProject project_;
  const Scratch& folder_ = project_.folder();
  Device cpu_ = cpu_device();
};

TEST_F(TableOptions, CountsDecideWhichIdsGetRowsAndFirstAppearanceTheirOrder) {
  EXPECT_EQ(items_with({"tables.item.min_count=2"}), "b\nc\n");
  EXPECT_EQ(items_with({"tables.item.max_size=3"}), "a\nb\nc\n");
  EXPECT_EQ(items_with({"tables.item.max_size=1", "data.test=test.tsv"}), "c\n");
}

TEST_F(TableOptions, VocabularyFileListsTheIdsHoweverItIsSaved) {
  folder_.write("ids.txt", "\xEF\xBB\xBFz\r\n\r\n7.0\r\nc:\\d\r\nb");
  EXPECT_EQ(items_with({"histories.0.fields.0.vocabulary=ids.txt"}), "z\n7\nc:\\\\d\nb\n");

  folder_.write("ids.txt", "a\nb\na\n");
  EXPECT_THAT(refusal_of({"tables.item.vocabulary=ids.txt"}), says({"ids.txt:3:", "\"a\"", "twice"}));
}

TEST_F(TableOptions, DeclaredSizeGivesEachIntegerARowAndRefusesOthers) {
  project_.train(cpu_, {"features.0.size=4"});
  EXPECT_EQ(read_file(folder_ / "run/model/vocab/user.txt"), "0\n1\n2\n3\n");

  EXPECT_THAT(refusal_of({"features.0.size=2"}), says({"train.tsv:3:", "user has the id \"2\"", "0 to 1"}));
  EXPECT_THAT(refusal_of({"tables.item.size=9"}), says({"train.tsv:1:", "item has the id \"a\""}));
}

TEST_F(TableOptions, ConflictsInASharedTableNameBothFeaturesBothValuesAndBothWaysOut) {
  const auto conflict = [&](const std::string& first, const std::string& second) {
    return refusal_of({R"(tables.shared={})", R"(features=[{"column": "user", "table": "shared", )" + first +
                                                  R"(}, {"column": "item", "table": "shared", )" + second + "}]"});
  };

  EXPECT_THAT(
      conflict(R"("size": 42235)", R"("size": 32881)"),
      says({"feature \"user\" is 42235", "feature \"item\" is 32881", "the same for both", "a table of its own"}));
  EXPECT_THAT(conflict(R"("dim": 8)", R"("dim": 16)"), says({"\"user\" is 8", "\"item\" is 16"}));
  EXPECT_THAT(conflict(R"("vocabulary": "a")", R"("vocabulary": "b")"),
              says({"\"user\" is \"a\"", "\"item\" is \"b\""}));
  EXPECT_THAT(conflict(R"("size": 5)", R"("vocabulary": "b")"), says({"\"user\" is 5", "\"item\" is \"b\""}));
  EXPECT_THAT(refusal_of({"features.0.dim=4"}), says({"tables.user.dim", "is 3", "\"user\" is 4"}));
}

TEST_F(TableOptions, WhatCannotWorkIsRefusedInPlainWords) {
  const auto table = [&](const std::string& keys) { return refusal_of({"tables.item={" + keys + "}"}); };

  EXPECT_THAT(table(R"("type": "multihash", "sizes": [2, 2])"),
              says({"tables.item.sizes", "4 combinations", "4 ids", "[2, 3]"}));
  EXPECT_THAT(table(R"("type": "multihash", "combine": "concat", "dim": 5)"), says({"tables.item.dim", "equally"}));
  EXPECT_THAT(table(R"("type": "multihash", "vectors": "v.txt")"), says({"tables.item.vectors", "\"vocab\""}));
  EXPECT_THAT(table(R"("type": "hash")"), says({"tables.item.rows", "missing"}));
  EXPECT_THAT(refusal_of({"data.train=absent.tsv", R"(tables.item={"type": "hash", "rows": 100000000000})"}),
              says({"\"item\"", "21600000000000 bytes", "multihash", "rowwise_adagrad"}));
}

TEST_F(TableOptions, PretrainedVectorsStartTheirRowsAndFrozenOnesStay) {
  folder_.write("vectors.txt", "3 3\nnew 7 8 9\r\nb 1 2.5 -3e0 \nnew york\t4,5,6");
  const Settings settings{"tables.item.vectors=vectors.txt", "train.epochs=5"};

  EXPECT_EQ(items_with(settings), "a\nb\nc\nd\nnew\nnew york\n");
  const std::vector<double> frozen =
      item_rows(settings + Settings{"tables.item.frozen=true", "optimizer.weight_decay=1"});
  EXPECT_THAT(std::vector(&frozen[6], &frozen[9]), testing::ElementsAre(1, 2.5, -3));
  EXPECT_EQ(frozen, item_rows(settings + Settings{"train.steps=0"}));
  EXPECT_NE(frozen, item_rows(settings));

  for (const auto& [text, cause] : {std::pair{"a 1 2 3\nb 1 2\n", "vectors.txt:2: the line has 2 numbers"},
                                    {"a 1 nan 3\n", "vectors.txt:1: \"nan\""},
                                    {"A 1 2 3\n", "none of its ids"}}) {
    folder_.write("vectors.txt", text);
    EXPECT_THAT(refusal_of(settings), says({cause}));
  }
}

TEST_F(TableOptions, OnlyIdDropoutTrainsTheUnknownRow) {
  const auto unknown_row = [&](const Settings& settings) { return item_rows(settings)[0]; };
  const double start = unknown_row({"train.steps=0"});

  EXPECT_EQ(unknown_row({"train.epochs=9"}), start);
  EXPECT_NE(unknown_row({"train.epochs=9", "tables.item.id_dropout=0.3"}), start);
}

TEST_F(TableOptions, DecayShrinksUntouchedRowsAndValidatingChangesNoTable) {
  const Settings settings{"tables.item.decay=0.1", "train.epochs=7"};
  const std::vector<double> decayed = item_rows(settings);
  EXPECT_NEAR(decayed[0], item_rows({"train.steps=0"})[0] * std::pow(0.9, 7), 1e-7);

  const TinyProject::Trained validated =
      project_.train(cpu_, settings + Settings{"data.valid=train.tsv", "data.test=train.tsv", "train.monitor=logloss"});

  EXPECT_EQ(validated.report.test->logloss, validated.report.valid->logloss);
  EXPECT_EQ(plain::tensors_of(validated.weights).at("tables.item.weight").values,
            item_rows(settings + Settings{"train.steps=" + std::to_string(validated.report.best_step)}));
}

TEST_F(TableOptions, L2DividesByEachIdsCountInTraining) {
  const Settings sgd{"optimizer.type=sgd", "optimizer.lr=0.5"};
  const std::vector<double> start = item_rows({"train.steps=0"});
  const std::vector<double> without = item_rows(sgd);

  const std::vector<double> with = item_rows(sgd + Settings{"tables.item.l2=0.6"});

  const std::vector<double> counts{HUGE_VAL, 1, 2, 3, 1};  // the batch does not name the unknown row
  for (std::size_t at = 0; at < start.size(); ++at)
    EXPECT_NEAR(with[at], without[at] - 0.5 * 0.6 / counts[at / 3] * start[at], 1e-6);
}

TEST_F(TableOptions, ReportCountsIdsRowsBytesCollisionsAndUnknownShares) {
  const auto report = [&](const Settings& settings) {
    return project_.train(cpu_, settings + Settings{"data.test=test.tsv"}).report.tables[1];
  };

  const Report::Table counted = report({"tables.item.min_count=2"});

  EXPECT_EQ(std::tuple(counted.ids, counted.rows, counted.bytes, counted.state_bytes, counted.colliding_ids),
            std::tuple(4, 3, 36U, 72U, 0));
  EXPECT_THAT(counted.unknown_share, testing::ElementsAre(2.0 / 7, std::nullopt, 0.5));
  EXPECT_EQ(report({"tables.item.type=hash", "tables.item.rows=1"}).colliding_ids, 4);
  EXPECT_EQ(report({"tables.item.type=hash", "tables.item.rows=99999"}).colliding_ids, 0);
}

}  // namespace
}  // namespace din::test
