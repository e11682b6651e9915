// The library, as a service calls it.
#include <din/model.h>
#include <gmock/gmock.h>

#include <atomic>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <thread>

namespace {

namespace fs = std::filesystem;
using Ids = std::vector<std::string>;
using testing::HasSubstr;

fs::path fixture(const std::string& name) { return fs::path(DIN_FIXTURES) / ("model-v1-" + name); }
din::Model load(const fs::path& path) { return din::Model(path, {.device = "cpu", .threads = 2}); }

/// The rows of the fixtures' rows.tsv, again and again.
din::Rows fixture_rows(std::size_t times = 1) {
  const auto repeated = [&](const auto& values) {
    std::decay_t<decltype(values)> all;
    for (std::size_t time = 0; time < times; ++time) all.insert(all.end(), values.begin(), values.end());
    return all;
  };
  return din::Rows()
      .add("user", repeated(Ids{"u0", "u1"}))
      .add("item", repeated(Ids{"i4", "i2"}))
      .add("category", repeated(Ids{"c1", "c2"}))
      .add("item_history", repeated(std::vector<Ids>{{"i3", "i0", "i1"}, {"i5", "i5"}}))
      .add("category_history", repeated(std::vector<Ids>{{"c0", "c0", "c1"}, {"c2", "c2"}}));
}

din::Rows candidates() { return din::Rows().add("item", Ids{"i5", "i4", "i2"}).add("category", Ids{"c2", "c1", "c2"}); }

template <class Action>
std::string refusal(const Action& action) {
  try {
    action();
  } catch (const din::Error& error) {
    return std::to_string(error.status()) + " " + error.what();
  }
  return "nothing was refused";
}

std::string message_of(din_error* error) {
  std::string message = error == nullptr ? "nothing was refused" : din_error_message(error);
  din_error_free(error);
  return message;
}

TEST(Library, ScoresAsTheFixturesSay) {
  for (const char* name : {"din", "dien"}) {
    std::ifstream file(fixture(name) / "scores.csv");
    std::string header;
    std::vector<float> stored(2);
    file >> header >> stored[0] >> stored[1];

    EXPECT_THAT(load(fixture(name)).score(fixture_rows()), testing::Pointwise(testing::FloatNear(1e-6F), stored));
    EXPECT_THAT(load(fixture(name)).score(fixture_rows(0)), testing::IsEmpty());
  }
}

TEST(Library, RanksWithTheScoresOfRowsAndMarksPlacesThatStayEmpty) {
  const din::Model model = load(fixture("dien"));
  const std::vector<float> scores = model.score(fixture_rows());

  const auto best = model.rank(fixture_rows(), candidates(), 10, true);

  ASSERT_EQ(best.size(), 2U);
  EXPECT_THAT(best[0], testing::AllOf(testing::SizeIs(3), testing::Contains(testing::FieldsAre(1, scores[0]))));
  EXPECT_THAT(best[1], testing::AllOf(testing::SizeIs(2), testing::Contains(testing::FieldsAre(2, scores[1]))));
  EXPECT_GE(best[1][0].score, best[1][1].score);
}

TEST(Library, GivesEachTasksScoresAndRanksByAnyBlend) {
  const din::Model model = load(fixture("tasks"));
  std::ifstream file(fixture("tasks") / "scores.csv");
  std::string header;
  file >> header;
  std::array<float, 8> stored{};  // For two rows: the blend, click, like and watch.
  for (float& score : stored) (file >> score).ignore();
  const auto are_stored = [&](const std::vector<int>& places) {
    std::vector<float> scores;
    for (const int place : places) scores.push_back(stored.at(place));
    return testing::Pointwise(testing::FloatNear(1e-5F), scores);
  };
  const din::TaskWeights only_watch{{"click", 0}, {"like", 0}, {"watch", 1}};

  EXPECT_EQ(model.tasks(), (Ids{"click", "like", "watch"}));
  EXPECT_THAT(load(fixture("din")).tasks(), testing::IsEmpty());
  EXPECT_THAT(model.score(fixture_rows()), are_stored({0, 4}));
  EXPECT_THAT(model.score_tasks(fixture_rows(), {"watch", "click"}), are_stored({3, 1, 7, 5}));
  const std::vector<float> watch = model.score_blend(fixture_rows(), only_watch);
  EXPECT_THAT(watch, are_stored({3, 7}));
  EXPECT_THAT(model.rank_blend(fixture_rows(), candidates(), 3, only_watch).at(0),
              testing::Contains(testing::FieldsAre(1, watch[0])));
  EXPECT_THAT(refusal([&] { model.score_tasks(fixture_rows(), {"lkie"}); }), HasSubstr("\"like\""));
  EXPECT_THAT(refusal([&] { model.score_blend(fixture_rows(), {{"like", NAN}}); }), HasSubstr("like"));
}

TEST(Library, ErrorsNameTheirCauseAndLeaveTheModelUsable) {
  const din::Model model = load(fixture("din"));

  EXPECT_THAT(refusal([] { load("nowhere"); }), testing::StartsWith("2 "));
  EXPECT_THAT(refusal([] { din::Model(fixture("din"), {.device = "tpu"}); }), HasSubstr("tpu"));
  EXPECT_THAT(refusal([&] { model.score(candidates()); }), HasSubstr("\"user\""));
  EXPECT_THAT(refusal([&] { model.rank(fixture_rows(), candidates(), 0); }), HasSubstr("top"));
  EXPECT_THAT(refusal([] { candidates().add("user", Ids{"u0"}); }), HasSubstr("1 rows, and the others have 3"));
  EXPECT_EQ(model.score(fixture_rows()).size(), 2U);
}

TEST(Library, TheCInterfaceReturnsErrorsAsValues) {
  din_model* model = nullptr;
  ASSERT_EQ(din_load(fixture("din").c_str(), "cpu", 1, 0, &model), nullptr);
  const din::Rows rows = fixture_rows();
  std::array<float, 2> scores{};
  const auto with_history = [&](const auto& change) {
    std::vector<din_column> columns(rows.table().columns, rows.table().columns + 5);
    change(columns[3]);
    const din_table table{2, 5, columns.data()};
    return message_of(din_score(model, &table, scores.data()));
  };
  static constexpr std::array<std::int64_t, 3> kFalling{0, 6, 5};
  static constexpr std::array<std::int64_t, 3> kUneven{0, 2, 5};

  EXPECT_THAT(with_history([](din_column& column) { column.offsets = kFalling.data(); }), HasSubstr("offsets"));
  EXPECT_THAT(with_history([](din_column& column) { column.offsets = kUneven.data(); }), HasSubstr("item_history"));
  EXPECT_THAT(with_history([](din_column& column) { column.value_count = 4; }), HasSubstr("offsets"));
  EXPECT_THAT(with_history([](din_column& column) { column.values = nullptr; }), HasSubstr("item_history"));
  EXPECT_THAT(with_history([](din_column& column) { column.type = 9; }), HasSubstr("type"));
  EXPECT_THAT(message_of(din_score(model, nullptr, scores.data())), HasSubstr("NULL"));
  EXPECT_THAT(message_of(din_reload(nullptr)), HasSubstr("NULL"));

  const din::Rows items = candidates();
  const std::array tables{rows.table(), items.table()};
  std::array<std::int64_t, 8> places{};
  std::array<float, 8> ranked{};
  ASSERT_EQ(din_rank(model, &tables[0], &tables[1], 4, DIN_EXCLUDE_SEEN, places.data(), ranked.data()), nullptr);
  EXPECT_THAT(places, testing::ElementsAre(testing::Ge(0), testing::Ge(0), testing::Ge(0), -1, testing::Ge(1),
                                           testing::Ge(1), -1, -1));
  EXPECT_TRUE(std::isnan(ranked[7]));
  din_free(model);
}

TEST(Library, HashesAnIdByItsValueOrAsItIsWritten) {
  const auto row_of = [](const auto& hash, const char* id) {
    std::int64_t row = -1;
    EXPECT_EQ(hash(id, 1'000'000, 1, &row), nullptr);
    return row;
  };

  EXPECT_EQ(row_of(din_hash_rows, "True"), row_of(din_hash_rows_as_written, "true"));
  EXPECT_NE(row_of(din_hash_rows_as_written, "True"), row_of(din_hash_rows_as_written, "true"));
}

class Serving : public testing::Test {
 protected:
  Serving() {
    std::string name = fs::temp_directory_path() / "din-library-XXXXXX";
    folder_ = mkdtemp(name.data());
    for (const char* model : kModels) fs::copy(fixture(model) / "model", folder_ / model, fs::copy_options::recursive);
    promote(kModels[0]);
  }
  ~Serving() override { fs::remove_all(folder_); }

  void promote(const std::string& model) const {
    fs::create_directory_symlink(model, folder_ / "next");
    fs::rename(folder_ / "next", folder_ / "current");
  }

  static constexpr std::array kModels{"din", "dien"};
  fs::path folder_;
};

TEST_F(Serving, EightCallersGetWholeAnswersWhileTheModelIsReplacedAndReloaded) {
  const din::Rows rows = fixture_rows(40);
  const din::Rows items = candidates();
  const auto answer = [&](const din::Model& model, bool ranks) {
    if (!ranks) return model.score(rows);
    std::vector<float> scores;
    for (const auto& best : model.rank(rows, items, 1)) scores.push_back(best.at(0).score);
    return scores;
  };
  std::array<std::array<std::vector<float>, 2>, 2> expected;  // by model, and by kind of call
  for (int at = 0; at < 4; ++at) expected[at / 2][at % 2] = answer(load(folder_ / kModels[at / 2]), at % 2 == 1);
  ASSERT_NE(expected[0][0], expected[1][0]);
  din::Model model = load(folder_ / "current");
  std::array<std::atomic<int>, 2> answered{};
  std::vector<std::jthread> threads;

  for (int caller = 0; caller < 8; ++caller) {
    threads.emplace_back([&, kind = caller % 2](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        const std::vector<float> scores = answer(model, kind == 1);
        const int from = scores == expected[0][kind] ? 0 : 1;
        EXPECT_EQ(scores, expected[from][kind]);
        answered[from].fetch_add(1, std::memory_order_relaxed);  // a stronger order would hide races
      }
    });
  }
  threads.emplace_back([&](const std::stop_token& stop) {  // these reloads meet the replacements half way
    while (!stop.stop_requested()) model.reload();
  });
  for (int round = 1; round <= 12; ++round) {
    promote(kModels[round % 2]);
    model.reload();
    EXPECT_EQ(answer(model, false), expected[round % 2][0]);
    const int before = answered[round % 2].load(std::memory_order_relaxed);
    while (answered[round % 2].load(std::memory_order_relaxed) < before + 8) std::this_thread::yield();
  }
}

TEST_F(Serving, AFailedReloadKeepsTheOldModel) {
  din::Model model = load(folder_ / "current");
  const std::vector<float> before = model.score(fixture_rows());
  fs::resize_file(folder_ / "dien/weights.safetensors", 100);
  promote("dien");

  EXPECT_THAT(refusal([&] { model.reload(); }), HasSubstr("weights.safetensors"));

  fs::remove_all(folder_ / "din");
  EXPECT_EQ(model.score(fixture_rows()), before);
}

TEST(LibraryLog, CallersGetTheSameTopItemsSideBySide) {
  const fs::path folder = fs::path(DIN_FIXTURES) / "log-model-v1";
  const din::Log log(load(folder),
                     {folder / "events.csv", folder / "items.csv", folder / "users.csv", folder / "earlier.csv"});
  const std::vector<din::TopItem> best = log.top("u1", 1000);
  ASSERT_GT(best.size(), 3);

  const auto call = [&] {
    for (int turn = 0; turn < 20; ++turn) {
      const std::vector<din::TopItem> own = log.rank("u1", {best[2].item, best[0].item}, 5);
      ASSERT_EQ(own.size(), 2);
      EXPECT_TRUE(own[0].item == best[0].item && own[0].score == best[0].score && own[1].score == best[2].score);
    }
  };
  std::thread other(call);
  call();
  other.join();

  EXPECT_LT(log.top("u1", 1000, true).size(), best.size());
  EXPECT_THAT(refusal([&] { log.top("u1", 0); }), HasSubstr("2 top is 0"));
  EXPECT_THAT(refusal([&] { din::Log(load(folder), {folder / "events.csv"}); }), HasSubstr("--items"));
}

TEST(LibraryLog, TakesTheServersRequestsBesideOtherCallers) {
  const fs::path folder = fs::path(DIN_FIXTURES) / "log-model-v1";
  const din::Log log(load(folder),
                     {folder / "events.csv", folder / "items.csv", folder / "users.csv", folder / "earlier.csv"});
  const std::string best = log.top("u1", 1)[0].item;
  std::thread other([&] {
    for (int turn = 0; turn < 20; ++turn) EXPECT_FALSE(log.top("u2", 3).empty());
  });

  log.call("DELETE", "/items/" + best);
  log.call("POST", "/items", R"({"items": [{"item": "fresh", "price": 1000}]})");
  other.join();

  EXPECT_NE(log.top("u1", 1)[0].item, best);
  EXPECT_THAT(log.call("POST", "/rank", R"({"user": "u1", "where": {"price": {"ge": 1000}}})"),
              HasSubstr(R"("items":["fresh"])"));
  EXPECT_THAT(refusal([&] { log.call("POST", "/rank", R"({"user": "u1", "cap": {"prize": 1}})"); }),
              HasSubstr("price"));
  EXPECT_THAT(refusal([&] { log.call("GET", "/rank"); }), HasSubstr("takes POST"));
}

}  // namespace
