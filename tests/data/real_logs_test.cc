// Logs as people keep them give the rows of their clean twins, or a message that names the cause.
#include <nlohmann/json.hpp>

#include "support/faults.h"

namespace din::test {
namespace {

using testing::Not;
using RealLogs = InScratch;

TEST_F(RealLogs, AmazonsTwoEditionsGiveTheSameCategories) {
  start_from("logs/amazon-editions");
  const std::string flags = "--events reviews.json --user reviewerID --item asin --time unixReviewTime ";
  for (const char* year : {"2014", "2018"})
    succeed(fmt::format("'{0}/examples/amazon.sh' reviews.json meta{1}.json {1}", source_folder().string(), year));

  EXPECT_THAT(text_of("2018/train.jsonl"), says({R"("B00000121X","category":"Drama")"}));
  EXPECT_EQ(text_of("2018/train.jsonl"), text_of("2014/train.jsonl"));
  EXPECT_THAT(refused("din_prepare --output a --items meta2018.json " + flags),
              says({"price is \"$6.99\"", "--items-derive", "--id price"}));
  EXPECT_THAT(
      prepared(flags + R"sh(--items meta2018.json --items-derive 'price=trim(price, char(36))' --number price)sh"),
      says({"\"price\":5.99"}));
  EXPECT_THAT(refused("din_prepare --output c --items meta2014.json " + flags), says({"single quotes", "amazon.sh"}));
}

TEST_F(RealLogs, TagsWithCommasAreNamedOrSplitAndRangesStayWhole) {
  start_from("logs/comma-tags");
  const std::string flags =
      "--events log.csv --users users.csv --user user_id --item video_id --label is_click --time time_ms ";
  const std::string clean = prepared(flags + "--items videos-clean.csv");

  for (const std::string program : {"din_prepare", "din_init"}) {
    EXPECT_THAT(refused(program + " --output a --items videos.csv " + flags),
                says({"\"tag\" holds digits with commas", "--list 'tag=,'", "--number tag", "--id tag"}));
  }
  EXPECT_THAT(log_of_preparing(flags + "--items videos-clean.csv"), says({"read as numbers; --id video_duration"}));
  EXPECT_THAT(clean, says({R"("follow_range":"(0,10]")"}));
  for (const char* lists : {"--list tag=,", "--items-list tag=,", "--list tag --list-separator ,"})
    EXPECT_EQ(prepared(flags + "--items videos.csv " + lists), clean) << lists;
}

TEST_F(RealLogs, CompactDatesNeedTheirFormat) {
  start_from("logs/compact-dates");
  const std::string flags = "--user user_id --item video_id --label is_click ";

  EXPECT_THAT(refused("din_prepare --output a --events log.csv --time date " + flags),
              says({"--time-format: '%Y%m%d'"}));
  EXPECT_THAT(refused("din_prepare --output a --events log14.csv"), says({"--time-format: '%Y%m%d%H%M%S'"}));
  EXPECT_THAT(refused("din_prepare --output a --events log.csv --time time_ms --since 20240305 " + flags),
              says({"--since", "2024-03-01"}));
  EXPECT_EQ(prepared(flags + "--events log.csv --time date --time-format %Y%m%d"),
            prepared(flags + "--events log-iso.csv --time date"));
}

TEST_F(RealLogs, TimesAreReadAsPythonsStrptimeReadsThem) {
  const auto rows_for = [&](const std::string& pattern, const std::string& format, int first_day = 1) {
    write_log([&](int event) { return fmt::format(fmt::runtime(pattern), first_day + event); });
    return prepared(fmt::format("--events e.csv --time-format '{}'", format));
  };
  const std::string clean = rows_for("2024-03-0{}T18:00:00Z", "");

  EXPECT_EQ(rows_for("2024030{}18", "%Y%m%d%H"), clean);
  EXPECT_THAT(refused("din_prepare --events e.csv --output a"), says({"2024030118", "'%Y%m%d%H'"}));
  EXPECT_EQ(rows_for("24030{}18", "%y%m%d%H"), clean);
  EXPECT_EQ(rows_for("2024030{}T180000Z", "%Y%m%dT%H%M%SZ"), clean);
  EXPECT_EQ(rows_for("2024-0{} 18", "%Y-%j %H", 61), clean);
  EXPECT_EQ(rows_for("{}/3/2024 6:00 PM GMT", "%-d/%m/%Y %I:%M %p %Z"), clean);
  EXPECT_EQ(rows_for("2024-03-0{} 19:00:00,000 +01:00", "%Y-%m-%d %H:%M:%S,%f %z"), clean);
  EXPECT_THAT(rows_for("2024-03-0{} 18:00:00.25", "%Y-%m-%d %H:%M:%S.%f"), says({"2024-03-02T18:00:00.25Z"}));
  EXPECT_EQ(rows_for("{}.75", "spreadsheet", 45352), clean);
  EXPECT_THAT(refused("din_prepare --events e.csv --output a"), says({"45352.75", "--time-format: spreadsheet"}));
  write_log([](int event) { return fmt::format("2024-03-0{} PST", event + 1); });
  EXPECT_THAT(refused("din_prepare --events e.csv --output a --time-format '%Y-%m-%d %Z'"), says({"only UTC and GMT"}));
}

TEST_F(RealLogs, ExactNumbersInAnySpellingAreThoseNumbers) {
  write_log();
  const std::string clean = prepared("--events e.csv");
  for (const char* format : {"%s,%.6f,%.1f", "%s,%.2e,%.9E", "%s,%.18e,%.18e"}) {
    succeed(fmt::format(R"(tr -d '"' <e.csv | awk -F, 'NR == 1; NR > 1 {{printf "{}\n", $1, $2, $3}}' >spelt.csv)",
                        format));
    EXPECT_EQ(prepared("--events spelt.csv"), clean) << format;
  }
  folder_.write("rounded.csv", "user,item,time\nu,1.23457E+11,1709302141\n");
  EXPECT_THAT(refused("din_prepare --events rounded.csv --output a"), says({"rounded to a float"}));
}

TEST_F(RealLogs, KindsOfEventAreNamedFilteredOrLearned) {
  start_from("logs/event-types");
  const std::string flags = "--user visitorid --item itemid --time timestamp ";

  EXPECT_THAT(refused("din_prepare --output a --events impressions.csv"),
              says({"(impression, click)", "--where", "--derive"}));
  prepared(R"(--events impressions.csv --derive "click=event = 'click'" --label click)");
  EXPECT_EQ(succeed("cat rows/*.jsonl | grep -c '\"label\":1'").out, "44\n");
  EXPECT_THAT(log_of_preparing(flags + "--events events.csv --drop event"), says({"38% of the clicks repeat an item"}));
  EXPECT_THAT(succeed("din_train --config rows/config.json --dry-run").err, says({"users repeat their items"}));
  EXPECT_EQ(prepared(flags + R"(--events events.csv --where "event = 'view'")"),
            prepared(flags + "--events views.csv"));
  EXPECT_THAT(refused("din_prepare --output a --events events.csv --where 'event = view' " + flags),
              says({"\"view\" is missing", "single quotes"}));
  EXPECT_THAT(refused("din_prepare --output a --events events.csv --where 'event =' " + flags),
              says({"--where", "syntax error"}));
  EXPECT_THAT(refused("din_prepare --output a --events events.csv --where 0 " + flags), says({"--where keeps no row"}));
}

TEST_F(RealLogs, ExpressionsSeeNumbersNullsFlagsAndEarlierColumns) {
  write_tiny_project();
  succeed(train_ + "--output run");
  folder_.write("in.csv", "item,hist,n,play ms,flag\ni1,i2,9,,True\ni1,i2,10,2.5,False\ni1,i2,100,1e3,true\n");
  const auto kept = [&](const std::string& flags) {
    return succeed(score_ + "--input in.csv --output - " + flags + " | cut -d, -f2- | xargs").out;
  };

  EXPECT_EQ(kept("--keep n --where 'n >= 10'"), "n 10 100\n");
  EXPECT_EQ(kept(R"(--keep n --where "n = '10'")"), "n 10\n");
  EXPECT_EQ(kept(R"(--keep n --where '"play ms" IS NULL')"), "n 9\n");
  EXPECT_EQ(kept(R"(--keep n --where "flag AND flag = 'true'")"), "n 9 100\n");
  EXPECT_EQ(kept(R"(--keep n,b --derive 'n=n + 1' --derive 'b=n * "play ms"' --where 'b > 0')"),
            "n,b 11,27.5 101,101000\n");
}

TEST_F(RealLogs, AConfigHasTheFlagsTwinsAndItsModelDerivesAndSplitsAlike) {
  write_tiny_project();
  succeed(train_ + "--output clean");
  succeed(
      R"(awk -F, 'NR > 1 {gsub(/\|/, "^", $4); print ($1 ? "click" : "skip") "::" $2 "::" substr($3, 2) "::" $4} END {print "cart::u::1::i1"}' train.csv >log.dat)");

  succeed(
      train_ +
      R"(--output run --set data.train=log.dat --set data.separator=:: --set 'data.columns=["event", "user", "n", "hist"]' )"
      R"(--set 'data.list={"hist": "^"}' --set "data.where=event <> 'cart'" --set "data.derive.label=event = 'click'" --set "data.derive.item='i' || n")");

  EXPECT_TRUE(text_of("run/model/weights.safetensors") == text_of("clean/model/weights.safetensors"));
  folder_.write("raw.csv", "n,hist\n3,i1^i2\n");
  folder_.write("made.csv", "item,hist\ni3,i1^i2\n");
  folder_.write("clean.csv", "item,hist\ni3,i1|i2\n");
  const std::string want = succeed("din_score --model clean --input clean.csv --output -").out;
  for (const char* input : {"raw.csv", "made.csv"})
    EXPECT_EQ(succeed(score_ + "--output - --input " + input).out, want) << input;
}

TEST_F(RealLogs, VectorsForEventsAndSlatesAreRefusedByName) {
  start_from("logs/event-vectors");
  start_from("logs/mind-behaviors");

  EXPECT_THAT(refused("din_train --config vec.json --data . --dry-run"), says({"each component of a vector a column"}));
  EXPECT_THAT(refused("din_prepare --events behaviors.tsv --output a"), says({"is no header", "--columns"}));
  EXPECT_THAT(refused("din_prepare --events behaviors-header.tsv --output a"), says({"a slate", "MIND"}));
  EXPECT_THAT(refused("din_train --config config.json --dry-run"), says({"flat.tsv", "\" \"", "data.list_separator"}));
}

TEST_F(RealLogs, HistoriesWithAnotherSeparatorAreRefusedUntilItIsNamed) {
  start_from("logs/history-separator");
  const std::string train = "din_train --config config.json --threads 1 ";

  EXPECT_THAT(refused(train + "--output a --set data.train=caret.csv"),
              says({"item_history", "\"^\"", "data.list_separator"}));
  succeed(train + "--output a --set data.train=caret.csv --set data.list_separator=^ && " + train + "--output b");
  EXPECT_TRUE(text_of("a/model/weights.safetensors") == text_of("b/model/weights.safetensors"));
}

TEST_F(RealLogs, MovieLensDatFilesTakeOneCommand) {
  start_from("logs/movielens-dat");

  EXPECT_THAT(refused("din_prepare --events ratings.dat --output a"), says({"\"::\"", "--separator", "--columns"}));
  EXPECT_EQ(
      prepared("--events ratings.dat --separator :: --columns user,item,rating,time --rating rating --encoding latin1 "
               "--items movies.dat --items-separator :: --items-columns item,title,genres --drop title"),
      prepared("--events ratings.csv --items movies.csv --rating rating"));
}

TEST_F(RealLogs, AFileWithoutAHeaderIsNamedAsSuchAndReadByItsColumns) {
  start_from("logs/no-header");
  for (const char* file : {"UserBehavior.csv", "yoochoose-clicks.dat", "u.data"})
    EXPECT_THAT(refused(fmt::format("din_prepare --events {} --output a", file)), says({"is no header", "--columns"}));

  const std::string columns = "--columns user,item,category,behavior,time ";
  EXPECT_EQ(prepared(columns + "--events UserBehavior.csv --drop behavior"),
            prepared("--events clean.csv --drop behavior"));
  EXPECT_THAT(refused("din_prepare --output a --events clean.csv " + columns), says({"clean.csv:1", "is a header"}));
  EXPECT_THAT(refused("din_prepare --output a --events clean.csv --items-columns a"), says({"needs --items"}));
}

TEST_F(RealLogs, RecBolesTypedHeadersGiveListsAndNumbers) {
  write_log();
  succeed(R"(tr -d '"' <e.csv | tr , '\t' | sed '1s/.*/user_id:token\titem_id:token\ttimestamp:float/' >a.inter)");
  folder_.write("a.item", "item_id:token\tclass:token_seq\tprice:float\n107\tDrama War\t12\n114\tA 12\" Single\t3\n");

  EXPECT_THAT(prepared("--events a.inter --items a.item --user user_id --item item_id --time timestamp"),
              says({R"("item_id":"107","class:token_seq":["Drama","War"],"price:float":12,)"}));
}

TEST_F(RealLogs, TheManualsCommandsReadThePublicLayouts) {
  for (const char* logs : {"logs/movielens-dat", "logs/no-header", "logs/event-types"}) start_from(logs);
  succeed(R"(tr , '\t' <ratings.csv | sed '1s/.*/user_id:token\titem_id:token\trating:float\ttimestamp:float/' )"
          ">ml-100k.inter");
  folder_.write("ml-100k.item", "item_id:token\tclass:token_seq\n120\tDrama War\n");
  succeed(R"(for item in $(seq 100 119); do printf '%s\tComedy\n' $item; done >>ml-100k.item)");
  const std::string page = read_file(source_folder() / "docs/reference/prepared-rows.md");

  std::size_t at = page.find("## Public logs");
  for (const char* input : {R"("gender":"M")", R"(["Drama","War"])", R"("category":"900")", "itemid_history"}) {
    at = page.find("din_prepare ", at + 1);
    succeed(page.substr(at, page.find("\n\n", at) - at) + " --force && din_train --config rows/config.json --dry-run");
    EXPECT_THAT(text_of("rows/train.jsonl"), says({input}));
  }
}

TEST_F(RealLogs, FoldersGiveTheirPartsColumnsAndALinkAddsNoPart) {
  start_from("logs/partition-folders");
  const std::string by_date = prepared("--events bydate-clean.csv --time dt");

  EXPECT_EQ(prepared("--events events.csv --items items"), prepared("--events events.csv --items items-clean.csv"));
  succeed(
      "ln -s \"$(ls bydate | tail -1)\" bydate/current && ln -s . bydate/loop && cd bydate/current && ln -s * "
      "latest.csv");
  EXPECT_EQ(prepared("--events bydate --time dt"), by_date);
  EXPECT_EQ(prepared("--events 'bydate/*/*' --time dt"), by_date);
  EXPECT_EQ(prepared("--events 000000_0 --label click"), prepared("--events 000000_0 --label click --format parquet"));
  EXPECT_THAT(succeed("din_prepare --events nulltime.csv --output a").out,
              says({"1 events without a time were dropped"}));
}

TEST_F(RealLogs, BareAndEscapedQuotesGiveTheCleanRows) {
  start_from("logs/quotes-in-cells");
  const std::string news = "--events news-events.csv --drop title --drop entities --items ";
  const std::string clean = prepared(news + "news-clean.tsv");

  EXPECT_EQ(prepared(news + "news.tsv"), clean);
  EXPECT_EQ(prepared(news + "news.tsv --items-quotes none"), clean);
  EXPECT_THAT(refused("din_prepare --events events.csv --items items-escaped.csv --output a"),
              says({"backslash", "--items-quotes"}));
  EXPECT_EQ(prepared("--events events.csv --items items-escaped.csv --items-quotes backslash"),
            prepared("--events events.csv --items items-doubled.csv"));
}

TEST_F(RealLogs, RankingReadsTheCatalogueByTheRecipe) {
  start_from("logs/rank-after-prepare");
  succeed(
      "sed '1s/^item/movie/' items.csv >keyed.csv && din_prepare --events events.csv --items keyed.csv --items-key "
      "movie --list-separator ' ' --null NULL --output rows && "
      "din_train --config rows/config.json --set train.epochs=3 --set model.sampling_correction=0 --output run "
      "--threads 1 && "
      "din_prepare --recipe run --events events.csv --items keyed.csv --score pairs.csv --output rows && head -1 "
      "rows/score.jsonl >user.jsonl");
  const std::string pairs =
      succeed(score_ + "--input rows/score.jsonl --keep item --output - | awk -F, 'NR > 1 {print $2 \",\" $1}' | sort")
          .out;

  for (const std::string catalogue : {"keyed.csv", "items.csv", "items-pipe.csv"})
    EXPECT_EQ(succeed(score_ + "--input user.jsonl --top 24 --output - --candidates " + catalogue +
                      " | tail -n +2 | cut -d, -f3,4 | sort")
                  .out,
              pairs)
        << catalogue;
}

TEST_F(RealLogs, ExcludeSeenKnowsAllClicksOrSaysThatItCannot) {
  start_from("logs/rank-after-prepare");
  succeed(
      "din_prepare --events events.csv --max-length 3 --output rows && din_train --config rows/config.json --set "
      "train.epochs=1 --output run --threads 1");
  const auto rank = [&](const std::string& flag) {
    succeed("din_prepare --recipe run --events events.csv --score pairs.csv --output rows --force " + flag);
    return succeed("head -1 rows/score.jsonl >user.jsonl && " + score_ +
                   "--input user.jsonl --candidates items.csv --top 24 --exclude-seen --output - | tail -n +2 | wc -l");
  };

  EXPECT_THAT(rank("").err, says({"--exclude-seen cannot know", "--seen"}));
  const Finished knowing = rank("--seen");
  EXPECT_EQ(knowing.out, "18\n");
  EXPECT_THAT(knowing.err, Not(says({"--exclude-seen"})));
}

TEST_F(RealLogs, SuspiciousLogsGetWarningsThatNameTheCause) {
  write_log();
  const std::string clean = prepared("--events e.csv");
  EXPECT_THAT(log_of_preparing("--events e.csv"), Not(says({"warning"})));

  succeed("cp e.csv twice.csv && tail -3 e.csv >>twice.csv && sed 's/^u[12],/NA,/' e.csv >anonymous.csv");
  EXPECT_EQ(prepared("--events twice.csv --drop-repeats"), clean);
  EXPECT_EQ(prepared("--events anonymous.csv"), prepared("--events anonymous.csv --null NA"));
  folder_.write("items.csv", "item,brand\nsku-100,\nsku-101,\n");
  EXPECT_THAT(refused("din_prepare --output a --events e.csv --items items.csv"),
              says({"the catalogue lacks the item of 72 of these 72", "\"sku-100\""}));
  EXPECT_THAT(log_of_preparing("--events e.csv --items items.csv --partial-items"),
              says({"\"brand\" is empty in every row"}));
  EXPECT_THAT(succeed("din_train --config rows/config.json --dry-run").err,
              says({"brand is empty in every training row"}));

  succeed(
      R"(awk 'NR == 1 {print "user,item,time,click,play_ms"} NR > 1 {print "u" NR % 9 "," NR % 23 "," 1700000000 + NR * NR % 97 "," NR % 2 "," NR % 2 * 9000 + NR}' e.csv >plays.csv)");
  EXPECT_THAT(log_of_preparing("--events plays.csv --label click --keep play_ms --split last"),
              says({"play_ms alone gives label away", "later than the test rows", "--split time"}));
  EXPECT_THAT(succeed("din_train --config rows/config.json --dry-run").err, says({"play_ms alone gives label away"}));
}

TEST_F(RealLogs, NoFlagIsIgnoredInSilence) {
  write_log();
  EXPECT_THAT(log_of_preparing("--user other --user user --events e.csv --max-length 3 --negatives 2"),
              says({"--user is given more than once", "\"other\" does not"}));

  const std::string again = "din_prepare --recipe rows --events e.csv --output again ";
  EXPECT_THAT(refused(again + "--max-length 100"), says({"--max-length would change"}));
  succeed(again + "--negatives 1");
  EXPECT_EQ(nlohmann::json::parse(text_of("again/config.json"))["prepare"]["negatives"], 1);
}

}  // namespace
}  // namespace din::test
