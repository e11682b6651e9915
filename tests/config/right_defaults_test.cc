// Ordinary logs that could be misread in silence. Each gets the right result, or an error that names the ways out.
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <set>

#include "core/random.h"
#include "io/npy.h"
#include "io/paged_array.h"
#include "support/ranks.h"
#include "support/write_lines.h"

namespace din::test {
namespace {

class RightDefaults : public TrainingCommand {
 protected:
  static constexpr Index kFirstTime = 1'709'251'200;

  /// Each of 40 users prefers a quarter of the 80 items.
  void write_impressions() const {
    Random random(1, "impressions");
    write_lines(folder_, "events.csv", "user,item,time,click", 1200, [&](Index at) {
      const Index user = random.below(40);
      const Index item = random.below(80);
      const bool is_click = random.uniform() < (item % 4 == user % 4 ? 0.8 : 0.2);
      return fmt::format("u{},i{},{},{:d}", user, item, kFirstTime + 150 * at, is_click);
    });
  }

  /// Returns the most memory that a command holds. A process of its own runs it, so that no earlier command counts.
  Index peak_kib(const std::string& line) const {
    const pid_t child = fork();
    if (child == 0) _exit(run(line).status);
    int status = 0;
    rusage usage{};
    wait4(child, &status, 0, &usage);
    EXPECT_EQ(status, 0) << line;
    return usage.ru_maxrss;
  }

  std::string error_of(const std::string& line) const {
    const Finished done = run(line);
    EXPECT_EQ(done.status, 2) << line;
    return done.err;
  }
};

TEST_F(RightDefaults, OneOddCellNeverChangesTheKindOfAColumn) {
  write_impressions();
  const auto with_price = [&](const std::string& odd) {
    write_lines(folder_, "items.csv", "item,price,shelf", 80, [&](Index item) {
      return item == 77 ? "i77," + odd + ",NA" : fmt::format("i{},{}.99,{}", item, item * 7 % 30, item % 5);
    });
    return std::string("din_init --events events.csv --items items.csv --label click --output log.json --force ");
  };

  EXPECT_THAT(succeed(with_price("#DIV/0!")).out,
              testing::ContainsRegex("price +a number of the item\n +shelf +an id of the item"));
  EXPECT_THAT(error_of(with_price("call us")), says({"items.csv:79: price", "--null \"call us\"", "--id price"}));
  EXPECT_THAT(succeed(with_price("call us") + "--null 'call us'").out, testing::ContainsRegex("price +a number"));
  EXPECT_THAT(succeed(with_price("call us") + "--id price").out, testing::ContainsRegex("price +an id"));
  const std::string derive = R"sh(--items-derive "price=replace(trim(price, '$%'), ',', '')")sh";
  EXPECT_THAT(error_of(with_price("\"1,299.00\"")), says({"items.csv:79: price", derive}));
  EXPECT_THAT(succeed(with_price("\"1,299.00\"") + derive).out, testing::ContainsRegex("price +a number"));
}

TEST_F(RightDefaults, AZeroAmongStarsIsADislikeOnlyIfAFlagSaysSo) {
  const auto write_ratings = [&](const std::string& unrated) {
    write_lines(folder_, "events.csv", "user,item,time,stars", 600, [&](Index at) {
      const std::string stars = at % 6 == 0 ? unrated : std::to_string(at % 6);
      return fmt::format("u{},i{},{},{}", at % 23, at % 31, kFirstTime + at, stars);
    });
  };
  const std::string given = " --events events.csv --rating stars ";
  const auto count_labels = [&](const std::string& more) {
    succeed("rm -rf rows; din_init --force --output log.json" + given + more);
    succeed("din_prepare --config log.json --output rows --output-format jsonl");
    return succeed("cat rows/*.jsonl | jq -sc 'map(.liked | values | tonumber) | group_by(.) | map(length)'").out;
  };

  write_ratings("0");
  for (const std::string program : {"din_init", "din_prepare"}) {
    EXPECT_THAT(error_of(program + given + "--output out"),
                says({"events.csv: stars is 0 in 100 lines", "--lowest-rating 0", "--lowest-rating 1"}));
  }
  EXPECT_EQ(count_labels("--lowest-rating 0"), "[400,200]\n");
  EXPECT_EQ(count_labels("--lowest-rating 1"), "[300,200]\n");
  EXPECT_EQ(count_labels("--min-rating 1"), "[100,500]\n");
  succeed("din_prepare --output plain --lowest-rating 1" + given);
  EXPECT_EQ(succeed("cat plain/*.jsonl | grep -c '\"label\":0'").out, "300\n");
  write_ratings("-1");
  EXPECT_THAT(error_of("din_init --output out" + given), says({"--lowest-rating -1", "--lowest-rating 1"}));
  write_ratings("NA");
  EXPECT_EQ(count_labels(""), "[300,200]\n");
}

TEST_F(RightDefaults, AnIdThatAnExpressionPassesOnKeepsItsText) {
  write_impressions();
  succeed("din_init --events events.csv --label click --output log.json");
  succeed(din_train() + " --config log.json --output run --set train.steps=1");
  folder_.write("pairs.csv",
                "user,item,a,b\nu1,i1,,1234567001.1700000001\nu1,i1,18000000000000000001,18000000000000000002\n"
                "u1,i1,007,7\nu1,i1,,1.10\nu1,i1,7.0,+49151\n");
  const auto derived = [&](const std::string& sql) {
    return succeed(
               "din_score --device cpu --model run --events events.csv --pairs pairs.csv --output - --keep x --raw "
               "--pairs-derive \"x=" +
               sql + "\" | tail -n +2 | cut -d, -f3 | xargs")
        .out;
  };

  EXPECT_EQ(derived("coalesce(a, b)"), "1234567001.1700000001 18000000000000000001 007 1.10 7\n");
  EXPECT_EQ(derived("CASE WHEN a > 5 THEN b END"), "18000000000000000002 7 +49151\n");
  EXPECT_EQ(derived("a || ':' || b"), "18000000000000000001:18000000000000000002 007:7 7:+49151\n");
  EXPECT_EQ(derived("CASE WHEN a < 8 THEN a + 0 WHEN b < 2 THEN 'below 1.1' END"), "7 below 1.1 7\n");
}

TEST_F(RightDefaults, ScoresThatRoundToOneAreOrderedByTheirLogits) {
  write_lines(folder_, "items.csv", "item,discount", 43,
              [](Index item) { return fmt::format("i{},{}.5", item, item < 40 ? item % 10 : 24 + 4 * (item - 40)); });
  write_lines(folder_, "events.csv", "user,item,time,click", 2000,
              [](Index at) { return fmt::format("u{},i{},{},{:d}", at % 37, at % 40, kFirstTime + at, at % 10 >= 5); });
  succeed("din_init --events events.csv --items items.csv --label click --known-before discount --output log.json");
  succeed(din_train() + R"( --config log.json --output run --set 'features=[{"column": "discount"}]')" +
          " --set train.monitor=logloss --set optimizer.lr=0.04");
  succeed("din_prepare --config log.json --output rows --output-format jsonl; head -1 rows/test.jsonl >one.jsonl");
  folder_.write("for.csv", "user\nu1\n");

  for (const std::string rows :
       {"--events events.csv --items items.csv --for for.csv", "--input one.jsonl --candidates items.csv"}) {
    EXPECT_EQ(succeed("din_score --device cpu --model run --top 3 --output - " + rows + " | cut -d, -f3,4 | xargs").out,
              "item,score i42,1 i41,1 i40,1\n");
  }
}

TEST_F(RightDefaults, AFigureThatRestsOnFewUsersGivesNoVerdict) {
  for (const Index taste : {0, 1}) {
    write_lines(folder_, "rows.csv", "user,item,label", 2000, [&](Index at) {
      return fmt::format("u{},{},{:d}", at, at % 2, at / 2 % 10 < (at % 2 == taste ? 7 : 3));
    });
    folder_.write("plain.json", R"({"version": 1, "data": {"train": "rows.csv"}, "tables": {"item": {"dim": 4}},
        "features": [{"column": "item", "table": "item"}], "model": {"type": "dnn"}, "train": {"batch_size": 50}})");
    succeed(din_train() + fmt::format(" --config plain.json --output likes{}", taste));
  }
  // Only the first users have both classes, and each of those likes the item 0.
  const auto compare = [&](Index users) {
    write_lines(folder_, "test.csv", "user,item,label", 300, [&](Index at) {
      if (at < 2 * users) return fmt::format("v{},{},{}", at / 2, at % 2, 1 - at % 2);
      return fmt::format("w{},{},{}", at, at / 2 % 2, at % 2);
    });
    return run("din_compare likes0 likes1 --input test.csv --group user --device cpu");
  };

  const Finished of_one = compare(1);
  const Finished of_ten = compare(10);

  EXPECT_EQ(of_one.status, 0);
  EXPECT_THAT(of_one.out, says({"unclear: it rests on 1 of the groups", "neither"}));
  EXPECT_EQ(of_ten.status, 3);
  EXPECT_THAT(of_ten.out, says({"clearly worse"}));
}

TEST_F(RightDefaults, SeenItemsIncludeThoseThatTheFilterLeavesOut) {
  write_impressions();
  // The skips after the last click count too, and a filtered line may be unreadable.
  succeed("printf 'u1,i0,1809251200,0\\nu1,new,1809251200,0\\nu1,i1,never,0\\n' >>events.csv");
  succeed("din_init --events events.csv --where 'click = 1' --no-ranker --output log.json");
  succeed(din_train() + " --config log.json --output run --set train.steps=1");
  const std::string top = "din_score --device cpu --model run --events events.csv --top 99 --exclude-seen --output - ";
  std::map<std::string, std::set<std::string>> seen;
  std::set<std::string> catalogue;
  for (const auto& cells : csv_cells(read_file(folder_ / "events.csv"))) {
    if (cells[2] != "never") seen[cells[0]].insert(cells[1]);
    if (cells[3] == "1") catalogue.insert(cells[1]);
  }

  std::map<std::string, std::set<std::string>> lists;
  for (const auto& cells : csv_cells(succeed(top + "| tail -n +2").out)) lists[cells[0]].insert(cells[2]);

  EXPECT_EQ(lists.size(), 40);
  for (const auto& [user, list] : lists) {
    std::set<std::string> unseen = catalogue;
    for (const std::string& item : seen[user]) unseen.erase(item);
    EXPECT_EQ(list, unseen) << user;
  }
  folder_.write("own.csv", "user,item\nu1,new\nu1,newer\n");
  EXPECT_EQ(succeed(top + "--candidates own.csv | cut -d, -f3").out, "item\nnewer\n");
  EXPECT_THAT(succeed(top + "--candidates own.csv --as-of 1809251200").out, says({",new,"}));
}

TEST_F(RightDefaults, NewUsersShareOneListAndTakeNoMoreMemoryThanKnownOnes) {
  write_impressions();
  write_lines(folder_, "items.csv", "item", 80, [](Index item) { return fmt::format("i{}", item); });
  write_lines(folder_, "large.csv", "item", 50'000, [](Index item) { return fmt::format("i{}", item); });
  succeed("din_init --events events.csv --items items.csv --drop click --no-ranker --output log.json");
  succeed(din_train() + " --config log.json --output run --set train.steps=1 --set tables.item.dim=4");
  const auto peak_for = [&](const std::string& prefix, Index users) {
    write_lines(folder_, "for.csv", "user", users, [&](Index user) { return prefix + std::to_string(user); });
    return peak_kib(
        "din_score --device cpu --model run --events events.csv --items large.csv --top 3 --for for.csv "
        "--output top.csv");
  };

  const Index of_known = peak_for("u", 40);

  EXPECT_LT(peak_for("new", 1000), of_known + 50'000);  // A catalogue for each would take 200 MB.
  EXPECT_EQ(succeed("tail -n +2 top.csv | cut -d, -f2- | sort -u | wc -l").out, "3\n");
}

TEST_F(RightDefaults, AUserWithHalfOfTheLogCostsLittleMoreThanTheirEvents) {
  const auto peak_with = [&](double share) {
    Random random(1, "busy");
    write_lines(folder_, "events.csv", "user,item,time", 60'000, [&](Index at) {
      const Index user = random.uniform() < share ? 0 : random.below(3000);
      return fmt::format("u{},i{},{}", user, random.below(30'000), kFirstTime + at);
    });
    succeed("din_init --events events.csv --split time --no-ranker --output log.json --force");
    return peak_kib(din_train() + " --config log.json --dry-run");
  };

  EXPECT_LT(peak_with(0.5), peak_with(0) + 50'000);  // The user's past for each held-out click would take 400 MB.
}

TEST_F(RightDefaults, ANumpyHeaderIsAnyLiteralOfItsDictionary) {
  // The file holds the floats 1 to 6.
  const auto first_row = [&](const std::string& header) {
    std::string bytes = std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header;
    for (int value = 1; value <= 6; ++value) {
      auto own = std::bit_cast<std::array<char, 4>>(static_cast<float>(value));
      if (header.find('>') != header.npos) std::ranges::reverse(own);
      bytes.append(own.data(), own.size());
    }
    const NpyMatrix matrix(folder_.write("vectors.npy", bytes));
    return fmt::format("{}x{}: {} {}", matrix.rows(), matrix.width(), matrix.at(0, 0), matrix.at(0, 1));
  };

  EXPECT_EQ(first_row("{'descr': '<f4', 'fortran_order': False, 'shape': (3, 2), }  \n"), "3x2: 1 2");
  EXPECT_EQ(first_row("{'descr':'<f4','fortran_order':True,'shape':(3,2,)}"), "3x2: 1 4");
  EXPECT_EQ(first_row(R"({"shape": (2L, 3L), u"descr": ">f4", "fortran_order" : False})"), "2x3: 1 2");
  EXPECT_THAT(refusal([&] { first_row("{'descr': '<f4', 'shape': (3, 2)}"); }), says({"header is damaged"}));
  EXPECT_THAT(refusal([&] { first_row("{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': (3, 2)}"); }),
              says({"neither float32"}));
  EXPECT_THAT(refusal([&] { first_row("{'descr': '<f4', 'fortran_order': False, 'shape': (6,)}"); }),
              says({"no matrix"}));
}

TEST_F(RightDefaults, WorkingFilesAreOrdinaryFilesThatLeaveNothingBehind) {
  const Scratch folder;
  const PagedArray<std::uint32_t> working(1000, folder.path());
  EXPECT_THAT(read_file("/proc/self/maps"), says({folder / ".din-draft-"}));
  PagedFile(folder / "abandoned", 1000).words()[0] = 1;
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));

  const PagedFile kept(folder / "kept", 1000);
  kept.words()[999] = 7;
  kept.commit();

  EXPECT_EQ(map_words(folder / "kept")[999], 7);
  EXPECT_EQ(run_command(folder, "ls -A").out, "kept\n");
}

TEST_F(RightDefaults, AHistoryOfUnknownItemsGetsTheListOfANewUser) {
  write_impressions();
  write_lines(folder_, "items.csv", "item,genre", 80,
              [](Index item) { return fmt::format("i{},g{}", item, item % 4); });
  succeed("din_init --events events.csv --items items.csv --drop click --no-ranker --output log.json");
  succeed(din_train() + " --config log.json --output run --set train.steps=1");
  succeed("printf 'lost,unheard,1709251200,1\\nfan,fresh,1709251200,1\\n' >>events.csv; echo fresh,g1 >>items.csv");
  const auto list_of = [&](const std::string& user) {
    folder_.write("for.csv", "user\n" + user + "\n");
    return succeed(
               "din_score --device cpu --model run --events events.csv --items items.csv --top 5 --for for.csv "
               "--output - | cut -d, -f2-")
        .out;
  };

  EXPECT_EQ(list_of("lost"), list_of("nobody"));
  EXPECT_NE(list_of("fan"), list_of("nobody")) << "The genre of a new item says something of its user.";
}

TEST_F(RightDefaults, WhereUsersComeBackToItemsARepeatIsAHit) {
  const std::string init = "din_init --events events.csv --output log.json --force";
  write_lines(folder_, "events.csv", "user,item,time", 1200,
              [](Index at) { return fmt::format("u{},i{},{}", at % 60, (at % 60 * 3 + at / 60) % 100, at); });
  EXPECT_THAT(succeed(init).out, says({" 0% of the clicks repeat an item, so users want new items"}));
  // Each user buys three staples in turn, so all but the first three of 20 purchases are repeats.
  const auto purchase = [](Index at) { return fmt::format("u{},i{},{}", at % 60, at % 60 * 3 + at / 60 % 3, at); };
  write_lines(folder_, "events.csv", "user,item,time", 1200, purchase);

  EXPECT_THAT(succeed(init).out, says({"85% of the clicks repeat an item, so users come back"}));
  const std::string train = din_train() + " --config log.json --set tables.item.dim=16 --set train.epochs=3 ";
  EXPECT_THAT(succeed(train + "--output run").err, testing::Not(says({"leaked"})));
  succeed(train + "--output blind --set data.repeat_clicks=false --set train.steps=1");

  EXPECT_GT(metrics("run")["test"]["hr@10"], 0.9);
  EXPECT_EQ(metrics("blind")["test"]["hr@10"], 0);
  const auto compared =
      nlohmann::json::parse(succeed("din_compare blind run --events events.csv --since 1140 --json --device cpu").out);
  EXPECT_NEAR(compared["ndcg@10"]["second"], metrics("run")["test"]["ndcg@10"], 1e-6);
  EXPECT_GT(compared["ndcg@10"]["first"], 0);
}

TEST_F(RightDefaults, AnEventWithAWrongClockMovesNobodyElsesScores) {
  write_impressions();
  succeed("din_init --events events.csv --label click --output log.json");
  succeed(din_train() + " --config log.json --output run --set train.epochs=1");
  folder_.write("pairs.csv", "user,item\nu1,i1\nu2,i7\n");

  for (const std::string rows : {"--pairs pairs.csv", "--top 3 --for pairs.csv"}) {
    const std::string score = "din_score --device cpu --model run --output - " + rows + " --events ";
    const std::string usual = succeed(score + "events.csv").out;
    for (const Index time : {kFirstTime + Index{365} * 86'400, Index{4'102'444'800}}) {
      folder_.write("odd.csv", read_file(folder_ / "events.csv") + fmt::format("stranger,i1,{},1\n", time));

      const Finished odd = succeed(score + "odd.csv");

      EXPECT_EQ(odd.out, usual) << rows;
      EXPECT_THAT(odd.err, says({"odd.csv: 1 of its events are dated far after the rest", "stranger"}));
    }
  }
}

}  // namespace
}  // namespace din::test
