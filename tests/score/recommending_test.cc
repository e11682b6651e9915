// From a log of clicks to each user's top items, through the commands.
#include <fmt/format.h>

#include <numeric>
#include <set>
#include <sstream>

#include "core/random.h"
#include "support/log.h"
#include "support/tensors.h"

namespace din::test {
namespace {

using Lists = std::map<std::string, std::vector<std::string>>;

Lists lists_in(const std::string& csv) {
  Lists lists;
  const auto lines = csv_cells(csv);
  for (const auto& cells : std::span(lines).subspan(1)) {
    lists[cells[0]].push_back(cells[2]);
    EXPECT_EQ(cells[1], std::to_string(lists[cells[0]].size()));
  }
  return lists;
}

/// Each of 80 users clicks on through the items of one genre. past.csv lacks their last clicks, which last.csv has.
class OnClicks : public TrainingCommand {
 protected:
  static constexpr const char* kPast = " --events past.csv --items items.csv ";
  const Settings kTwoStages{"model.type=din",     "model.attention=[4]",
                            "model.head=[8]",     "model.shortlist.candidates=12",
                            "train.grouped=true", "train.batch_size=100"};

  OnClicks() {
    std::string items = "item,genre,tags,price\n";
    for (int item = 0; item < 64; ++item)
      items += fmt::format("i{},g{},t{}|t{},{}.5\n", item, item % 4, item % 3, 3 + item % 5, item % 7);
    folder_.write("items.csv", items);
    std::array<std::string, 2> logs;
    Random random(1, "clicks");
    for (int user = 0; user < 80; ++user) {
      const Index count = 5 + random.below(3);
      Index place = random.below(15);
      for (Index time = 0; time < count; ++time, place += 1 + random.below(2)) {
        const std::string item = fmt::format("i{}", place % 15 * 4 + user % 4);  // The last four are never clicked.
        logs[time + 1 == count ? 1 : 0] += fmt::format("u{},{},{}\n", user, item, time);
        clicks_[fmt::format("u{}", user)].push_back(item);
      }
    }
    const std::string header = "user,item,time\n";
    folder_.write("past.csv", header + logs[0]);
    folder_.write("last.csv", header + logs[1]);
    folder_.write("events.csv", header + logs[0] + logs[1]);
    succeed("din_init --events events.csv --items items.csv --no-ranker --output config.json --force");
  }

  static Settings narrow() {
    return {"tables.item.dim=12",        "tables.genre.dim=12", "tables.tags.dim=12",
            "model.shortlist.sample=40", "train.epochs=4",      "report.importance_rows=0"};
  }

  void train(const Settings& settings = {}, const std::string& run = "run") const {
    succeed(din_train() + flags(narrow() + settings, run) + "--force");
  }

  std::string top(const std::string& more, const std::string& start = "din_score --device cpu ") const {
    return succeed(fmt::format("{} --model run {} --output - {}", start, kPast, more)).out;
  }

  void expect_metrics_of_the_lists() const {
    const Lists lists = lists_in(top("--top 10 --exclude-seen"));
    double hits = 0;
    double gains = 0;
    std::set<std::string> shown;
    for (const auto& [user, clicks] : clicks_) {
      const std::vector<std::string>& list = lists.at(user);
      ASSERT_EQ(list.size(), 10);
      EXPECT_TRUE(std::find_first_of(list.begin(), list.end(), clicks.begin(), clicks.end() - 1) == list.end());
      const Index rank = std::find(list.begin(), list.end(), clicks.back()) - list.begin() + 1;
      hits += rank <= 10 ? 1 : 0;
      gains += rank <= 10 ? 1 / std::log2(rank + 1) : 0;
      shown.insert(list.begin(), list.end());
    }
    const nlohmann::json figures = metrics("run");
    EXPECT_NEAR(figures["test"]["hr@10"], hits / 80, 1e-6);
    EXPECT_NEAR(figures["test"]["ndcg@10"], gains / 80, 1e-6);
    EXPECT_NEAR(figures["test"]["coverage@10"], static_cast<double>(shown.size()) / 64, 1e-6);
    EXPECT_GT(hits / 80, 3 * figures["ranking"]["popularity"]["hr@10"].get<double>());
  }

  Lists clicks_;
};

TEST_F(OnClicks, TheMetricsAreThoseOfTheWrittenLists) {
  train({"histories.0.max_length=2"});  // Seen items reach further back.

  expect_metrics_of_the_lists();
  double reciprocals = 0;
  for (const auto& [user, list] : lists_in(top("--top 100 --exclude-seen")))
    reciprocals +=
        1 / static_cast<double>(std::find(list.begin(), list.end(), clicks_[user].back()) - list.begin() + 1);
  EXPECT_NEAR(metrics("run")["test"]["mrr"], reciprocals / 80, 1e-6);
}

TEST_F(OnClicks, BothStagesAreMeasuredBesideTheShortlistAlone) {
  train(kTwoStages);
  train({"train.epochs=1", "train.steps=1"}, "poor");

  expect_metrics_of_the_lists();
  double hits = 0;
  for (const auto& [user, list] : lists_in(top("--top 10 --exclude-seen --shortlist 0")))
    hits += static_cast<double>(std::ranges::count(list, clicks_[user].back()));
  EXPECT_NEAR(metrics("run")["ranking"]["shortlist_alone"]["hr@10"], hits / 80, 1e-6);
  const Finished compared = run(fmt::format("din_compare run poor {} --pairs last.csv --json --device cpu", kPast));
  EXPECT_EQ(compared.status, 3) << compared.err;
  for (const char* figure : {"hr@10", "ndcg@10", "mrr"})
    EXPECT_NEAR(nlohmann::json::parse(compared.out)[figure]["first"], metrics("run")["test"][figure], 1e-6);
}

TEST_F(OnClicks, TheSearchGivesTheScoresOfPairsAndOfTheExportedVectors) {
  train();
  folder_.write("top.csv", top("--top 64 --for last.csv --for-where \"user = 'u3'\" --for-derive time=99"));
  folder_.write("pairs.csv", top("--pairs top.csv"));
  const auto vectors_of = [&](const std::string& kind) {
    std::map<std::string, std::vector<double>> vectors;
    std::istringstream lines(top("--output-format jsonl --vectors " + kind + "s"));
    for (nlohmann::json line; lines >> std::ws && !lines.eof() && lines >> line;)
      vectors[line[kind]] = line["vector"].get<std::vector<double>>();
    return vectors;
  };
  const std::vector<double> user = vectors_of("user").at("u3");
  const auto items = vectors_of("item");

  const auto lines = csv_cells(read_file(folder_ / "top.csv"));
  const std::vector<float> of_pairs = read_scores(folder_ / "pairs.csv");
  ASSERT_EQ(of_pairs.size(), 64);
  const double temperature = metrics("run")["config"]["model"]["shortlist"]["temperature"];
  for (std::size_t rank = 1; rank <= 64; ++rank) {
    const double cosine = std::inner_product(user.begin(), user.end(), items.at(lines[rank][2]).begin(), 0.0);
    EXPECT_NEAR(std::stod(lines[rank][3]) / of_pairs[rank - 1], 1, 1e-4);
    EXPECT_NEAR(std::stod(lines[rank][3]) * (1 + std::exp((1 - cosine) / temperature)), 1, 1e-4);
  }
}

TEST_F(OnClicks, BlocksFiltersOwnCandidatesAndNewcomers) {
  train();
  const std::vector<std::string> all = lists_in(top("--top 64")).at("u1");
  const auto among = [&](const std::function<bool(int)>& is_allowed) {
    std::vector<std::string> some;
    std::ranges::copy_if(all, std::back_inserter(some),
                         [&](const std::string& item) { return is_allowed(std::stoi(item.substr(1))); });
    return some;
  };
  folder_.write("block.csv", "item\ni1\ni5\nunheard\n");
  folder_.write("own.csv", "user,item\nu1,i9\nu2,unheard\nu1,i2\nu1,i5\n");
  folder_.write("for.csv", "user\nu1\nnobody\n");

  EXPECT_EQ(lists_in(top("--top 64 --block block.csv")).at("u1"),
            among([](int item) { return item != 1 && item != 5; }));
  folder_.write("empty.csv", "");
  const Finished unblocked = run(fmt::format("din_score --model run {} --top 1 --block empty.csv --output -", kPast));
  EXPECT_EQ(unblocked.status, 2);
  EXPECT_THAT(unblocked.err, says({"empty.csv: this file of --block lists no item", "--allow-empty-block"}));
  EXPECT_EQ(lists_in(top("--top 64 --block empty.csv --allow-empty-block")).at("u1"), all);
  EXPECT_EQ(lists_in(top("--top 64 --catalogue-where \"genre = 'g2'\"")).at("u1"),
            among([](int item) { return item % 4 == 2; }));
  EXPECT_EQ(lists_in(top("--top 9 --candidates own.csv --block block.csv")),
            (Lists{{"u1", among([](int item) { return item == 9 || item == 2; })}}));
  EXPECT_EQ(lists_in(top("--top 9 --candidates own.csv --for last.csv")).at("u2"), std::vector<std::string>{"unheard"});
  const std::string most_clicked = lists_in(top("--top 1 --for for.csv")).at("nobody")[0];
  EXPECT_EQ(succeed("grep -c ," + most_clicked + ", past.csv").out,
            succeed("cut -d, -f2 past.csv | sort | uniq -c | sort -rn | awk 'NR == 1 { print $1 }'").out);
  EXPECT_THAT(std::span(all).first(20), testing::Contains("i61"))
      << "An item that nobody has clicked is found by its genre.";
}

TEST_F(OnClicks, ThreadsResumingAndRanksChangeNothing) {
  const Settings settings = kTwoStages + Settings{"train.checkpoint_steps=5", "train.keep_checkpoints=100"};
  train(settings);
  const std::string whole = weights("run");
  succeed(
      "mkdir -p halves/checkpoints && cp run/checkpoints/$(ls run/checkpoints | grep step | head -1) "
      "halves/checkpoints");
  succeed(din_train() + flags(narrow() + settings, "halves") + "--resume --threads 3");

  EXPECT_TRUE(weights("halves") == whole);
  if (const std::string ranks = launch("din_score", "Mpi", 2); !ranks.empty()) {
    EXPECT_EQ(top("--top 5", ranks), top("--top 5"));
  }
}

class ShortlistSteps : public OnClicks, public testing::WithParamInterface<std::string> {};

TEST_P(ShortlistSteps, MoveTheWeightsAsOnOneCpu) {
  const std::string start = din_train(GetParam(), GetParam() == "Mpi" ? 2 : 1);
  if (start.empty()) GTEST_SKIP() << GetParam() << " is not available here";
  const Settings settings =
      kTwoStages + Settings{"optimizer.type=sgd", "optimizer.lr=0.01",    "optimizer.table_lr=0.001",
                            "train.steps=2",      "train.precision=fp32", "report.ranking_rows=9"};
  train(settings + Settings{"train.steps=0"}, "start");
  train(settings, "cpu");

  succeed(start + flags(narrow() + settings));

  expect_same_changes("run", "cpu", "start", "sgd");
  EXPECT_NEAR(metrics("run")["test"]["mrr"], metrics("cpu")["test"]["mrr"], 1e-3);
}

INSTANTIATE_TEST_SUITE_P(, ShortlistSteps, testing::Values("Mpi", "Emulated", "Gpu"),
                         [](const auto& test) { return test.param; });

TEST_F(OnClicks, TheSamplingCorrectionAddsTheLogOfTheClicksOnlyWhenRanking) {
  succeed("din_prepare --events events.csv --output rows");
  const auto logits = [&](const std::string& run, const std::string& power, bool warns) {
    succeed(fmt::format("din_train --config rows/config.json --device cpu --set train.epochs=1 {} --output {}", power,
                        run));
    const Finished ranked = succeed(
        "head -1 rows/test.jsonl > one.jsonl && din_score --device cpu --input one.jsonl --candidates items.csv --top "
        "64 --output - --model " +
        run);
    EXPECT_EQ(ranked.err.find("model.sampling_correction") != std::string::npos, warns) << ranked.err;
    std::map<std::string, double> by_item;
    const auto lines = csv_cells(ranked.out);
    for (const auto& cells : std::span(lines).subspan(1)) by_item[cells[2]] = -std::log(1 / std::stod(cells[3]) - 1);
    return by_item;
  };

  const auto plain = logits("plain", "--set model.sampling_correction=0", true);
  const auto corrected = logits("corrected", "", false);

  const double clicks =
      std::stod(succeed(R"(jq -s 'map(select(.label == 1 and .item == "i8")) | length' rows/train.jsonl)").out);
  EXPECT_NEAR(corrected.at("i8") - plain.at("i8") - (corrected.at("i63") - plain.at("i63")), 0.5 * std::log(clicks + 1),
              1e-4);
  EXPECT_EQ(metrics("corrected")["test"], metrics("plain")["test"]);
}

TEST_F(OnClicks, WhatCannotWorkIsRefusedByName) {
  train({"train.epochs=1"});
  const std::string scoring = std::string("din_score --model run --output - ") + kPast;
  const auto training = [&](const std::string& setting) { return din_train() + flags({setting}, "other"); };
  const std::vector<std::pair<std::string, std::vector<std::string>>> cases{
      {training("tables.genre.dim=3"), {"combine", "genre", "one width"}},
      {training("data.negatives=null"), {"model.type", "every event is a click"}},
      {training(R"(features=[{"counters": ["genre"]}])"), {"model.shortlist", "counters(genre)"}},
      {training("train.monitor=auc"), {"train.monitor", "ndcg@10"}},
      {scoring + "--top 3 --since 1", {"either --since or --pairs"}},
      {scoring + "--pairs last.csv --for last.csv", {"--for needs"}},
      {scoring + "--top 3 --shortlist 5", {"--shortlist", "a ranker"}},
      {scoring + "--top 3 --for items.csv", {"items.csv", "user"}},
      {scoring + "--top 3 --catalogue-where 'price > 99'", {"no item", "--catalogue-where"}},
      {scoring + "--top 3 --catalogue-where 'cost > 9'", {"items.csv", "cost"}},
      {scoring + "--vectors genres", {"items or users"}}};
  for (const auto& [line, words] : cases) {
    const Finished done = run(line);
    EXPECT_EQ(done.status, 2) << line;
    EXPECT_THAT(done.err, says(words));
  }
}

// --top makes its rows from an index of the log, and --pairs from a pass over it.
TEST_F(OnALog, TheTopItemsHaveTheScoresOfTheSamePairs) {
  init("--gap 30m");
  train({R"(histories.1.only="action=buy")"});
  std::string requests = "user,time,tab\n";
  for (int request = 0; request < 14; ++request)
    requests += fmt::format("u{},{},t{}\n", request, kStart + request * 13'200, request % 4);
  folder_.write("for.csv", requests);

  const auto lines = csv_cells(score("--top 28 --for for.csv"));

  std::string pairs = "user,time,tab,item\n";
  std::vector<float> scores;
  const auto asked = csv_cells(requests);
  for (std::size_t line = 1; line < lines.size(); ++line) {
    pairs += fmt::format("{},{}\n", fmt::join(asked[1 + (line - 1) / 28], ","), lines[line][2]);
    for (const std::string& cell : std::span(lines[line]).subspan(3)) scores.push_back(std::stof(cell));
  }
  folder_.write("pairs.csv", pairs);
  folder_.write("scores.csv", score("--pairs pairs.csv"));
  EXPECT_EQ(scores.size(), 14 * 28 * 4);
  EXPECT_EQ(scores, read_scores(folder_ / "scores.csv"));
}

}  // namespace
}  // namespace din::test
