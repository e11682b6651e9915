// Input is read whole and as it was meant, or it is refused.
#include <fstream>

#include "data/events/lines.h"
#include "data/formats/source.h"
#include "data/formats/spellings.h"
#include "metrics/sample.h"
#include "support/faults.h"
#include "support/tensors.h"

namespace din::test {
namespace {

class WholeInput : public InScratch {
 protected:
  /// The model of the first release in that folder reads the columns x and y.
  std::string kept(const std::string& input, const std::string& columns) const {
    return fmt::format(
        "din_score --model gzip-checksum/model --threads 1 --input {} --keep {} --output - --output-format jsonl",
        input, columns);
  }
  static bool has_parquet() { return std::filesystem::exists(module_path("libdin_parquet.so")); }
};

TEST_F(WholeInput, GzipIsHeldToItsChecksumAndToAllOfItsMembers) {
  start_from("formats");
  succeed(
      "cd gzip-checksum && gzip -dc sound.csv.gz >a && (head -9 a | gzip; tail -n +10 a | gzip; head -c 99 /dev/zero) "
      ">../members.csv.gz && "
      "(head -9 a | gzip; tail -n +10 a | gzip | head -c 5) >../cut.csv.gz");

  EXPECT_TRUE(succeed(kept("members.csv.gz", "x,y")).out == succeed(kept("gzip-checksum/sound.csv.gz", "x,y")).out);
  for (const char* file : {"gzip-checksum/flipped.csv.gz", "gzip-checksum/second-member-damaged.csv.gz", "cut.csv.gz"})
    EXPECT_THAT(refused(kept(file, "x")), says({file, "The file is damaged"}));
}

TEST_F(WholeInput, AFileMayGrowWhileItIsReadButNeitherShrinkNorBeWrittenAnew) {
  std::string rows = "x\n";
  for (int row = 0; row < 300'000; ++row) rows += "12345\n";
  const auto read_while = [&](std::ios::openmode mode, const std::string& written) {
    const auto source = open_records(folder_.write("a.csv", rows), {}, {{"x"}});
    std::ofstream(folder_ / "a.csv", mode) << written;
    return refusal([&] { for_records(*source, [](const Record&) {}); });
  };

  EXPECT_EQ(read_while(std::ios::app, "6\n"), "nothing was refused");
  EXPECT_THAT(read_while(std::ios::trunc, ""), says({"a.csv", "while it was read"}));
  EXPECT_THAT(read_while(std::ios::trunc, "x\n7\n" + rows.substr(2)), says({"while it was read"}));
}

TEST_F(WholeInput, CsvKeepsEmptyRowsSpacedQuotesAndLineEndsInCells) {
  start_from("formats");
  succeed("printf 'x,y\\n1,2\\n,\\n,\\n' >padded.csv");

  EXPECT_THAT(succeed(kept("csv-edges/space-quote.csv", "y")).out, says({R"("y":"a,b")"}));
  EXPECT_THAT(succeed(kept("csv-edges/crlf.csv", "x")).out, says({R"("x":"a\r\nb")"}));
  EXPECT_EQ(succeed(kept("csv-edges/empty-row.csv", "x") + " | wc -l").out, "3\n");
  EXPECT_EQ(succeed(kept("padded.csv", "x") + " | wc -l").out, "1\n") << "a spreadsheet's padding is no row";
}

TEST_F(WholeInput, FilesThatAreNoTextAreNamed) {
  using namespace std::string_literals;
  for (const auto& [start, format] : {std::pair("\x93NUMPY\1\0"s, "NumPy"), std::pair("BZh51AY&SY\xFF"s, "bzip2"),
                                      std::pair("\xFD\x37zXZ\0"s, "xz"), std::pair("PK\3\4\xFF"s, "zip")}) {
    folder_.write("e.csv", start);
    EXPECT_THAT(refused("din_prepare --events e.csv --output a"), says({"not text", format}));
  }
}

TEST_F(WholeInput, ParquetsRarerTypesAreReadOrNamed) {
  if (!has_parquet()) GTEST_SKIP() << "this build has no Arrow";
  start_from("formats");
  const auto column = [&](const std::string& name) { return kept("parquet-types/" + name, "v"); };

  for (const auto& [file, value] :
       {std::pair("dec32.parquet", R"("v":"100")"), std::pair("dec256.parquet", R"("v":"100")"),
        std::pair("f16.parquet", R"("v":"2")"), std::pair("listview.parquet", R"("v":["1","2"])"),
        std::pair("uuid.parquet", "01000000-0000-0000-0000-000000000001"), std::pair("hive", R"("v":"c")")})
    EXPECT_THAT(succeed(column(file)).out, says({value})) << file;
  EXPECT_THAT(refused(column("i128.parquet")), says({"a type that Arrow does not read"}));
  EXPECT_THAT(refused(column("lstruct.parquet")), says({"\"v\" has a type that din does not read"}));
  EXPECT_THAT(refused(column("case.parquet")), says({"both \"x\" and \"X\""}));
  for (const std::string file : {"int64", "int96"})
    EXPECT_THAT(refused("din_prepare --output a --events int96/" + file + ".parquet"), says({"9999-12-31"}));
}

TEST_F(WholeInput, AParquetBatchIsBoundedInBytes) {
  if (!has_parquet()) GTEST_SKIP() << "this build has no Arrow";
  const auto source =
      open_records(source_folder() / "tests/faults/formats/parquet-types/long-id.parquet", {}, {{"item"}});
  std::size_t bytes = 0;

  for_records(
      *source, [&](const Record& row) { bytes += row.cells[0].text().size(); }, 1);

  EXPECT_THAT(bytes, testing::AllOf(testing::Ge(200'000U), testing::Le(4'000'000U)));
}

TEST_F(WholeInput, AValueIsOneIdInCsvAndInParquet) {
  if (!has_parquet()) GTEST_SKIP() << "this build has no Arrow";
  start_from("formats/ids-by-format");
  for (const char* config : {"day", "mobile", "rate"}) {
    succeed(fmt::format(
        R"(din_train --config {0}.json --output run --force --threads 1 --set 'data.known_before=["{0}"]')", config));

    EXPECT_EQ(succeed(score_ + "--input rows.csv --output -").out,
              succeed(score_ + "--input rows.parquet --output -").out)
        << config;
  }
}

TEST(Spellings, EachValueHasOneIdAndOtherTextStays) {
  for (const auto& [text, id] :
       std::vector<std::pair<std::string, std::string>>{{"111.000000", "111"},
                                                        {"1.23e+02", "123"},
                                                        {"1.709302141E9", "1709302141"},
                                                        {"1.70930214E9", "1.70930214E9"},
                                                        {"-0.00", "0"},
                                                        {"1e-05", "0.00001"},
                                                        {"-2.50E-7", "-0.00000025"},
                                                        {"TRUE", "true"},
                                                        {"2024-01-01T00:00:00Z", "2024-01-01"},
                                                        {"2024-01-01 11:00:00.500+01:00", "2024-01-01T10:00:00.5Z"}}) {
    EXPECT_EQ(id_of_value(text).value_or(text), id);
    EXPECT_EQ(id_of_value(id).value_or(id), id);
  }
  for (const char* text : {"1e3", "007", "007.00", "1.10", "12e-3", "1.", "1.23457E+11", "9007199254740993.00", "tRUE"})
    EXPECT_EQ(id_of_value(text), std::nullopt) << text;
}

TEST_F(WholeInput, AModelFromBeforeIdsWentByValueKeepsItsSpellings) {
  write_tiny_project();
  succeed("sed -i 's/i1\\b/True/g; s/i2\\b/true/g' train.csv && " + train_ + "--output run --set data.ids=as_written");
  const std::string scores = succeed(score_ + "--input train.csv --output -").out;

  succeed("jq 'del(.data.ids, .checksum)' run/model/config.json >old && mv old run/model/config.json");

  EXPECT_EQ(succeed(score_ + "--input train.csv --output -").out, scores);
  succeed(train_ + "--output next --set train.warm_start=run");
  EXPECT_EQ(text_of("next/model/vocab/item.txt"), text_of("run/model/vocab/item.txt"));
  EXPECT_THAT(text_of("next/model/config.json"), says({"as_written"}));
}

TEST_F(WholeInput, AModelsConfigIsUnderAChecksumUnlessItHasNone) {
  write_tiny_project();
  succeed(train_ + "--output run && " + train_ + "--output other --set train.seed=2 && cp run/model/config.json own");
  const std::string score = score_ + "--input train.csv --output -";
  const auto edit = [&](const std::string& filter) { succeed("jq -c '" + filter + "' own >run/model/config.json"); };

  edit(".data.dir = \"elsewhere\"");
  succeed(score);
  edit(".data.negative_rate = 0.1");
  EXPECT_THAT(refused(score), says({"config.json", "checksum does not match"}));
  edit(".data.negative_rate = 0.1 | del(.checksum)");
  succeed(score);
  EXPECT_THAT(refused("cp other/model/config.json run/model && " + score), says({"checksum does not match"}));
}

TEST_F(WholeInput, NestingAndCellsPastTheirLimitsAreRefused) {
  write_tiny_project();
  succeed(train_ + "--output run --set data.cache=true");
  const std::string deep = std::string(200'000, '[') + std::string(200'000, ']') + "}";

  folder_.write("f.json", "{\"din_forest\":" + deep);
  EXPECT_THAT(refused(train_ + R"(--dry-run --set 'features=[{"forest": "f.json"}]')"),
              says({"f.json", "nest more than"}));
  folder_.write("manifest.json", R"({"version": 2, "checksum": "", "content":)" + deep);
  EXPECT_THAT(succeed("cp manifest.json .din-cache-*/ && " + train_ + "--dry-run --set data.cache=true").err,
              says({"nest more than"}));
  folder_.write("run/metrics.json", "{\"config\":" + deep);
  EXPECT_THAT(refused(train_ + "--output run --resume"), says({"metrics.json", "nest more than"}));
  folder_.write("wide.csv", "item,hist" + std::string(200'000, ',') + "\ni1,i2\n");
  EXPECT_THAT(refused(score_ + "--input wide.csv --output -"), says({"wide.csv:1", "limit of 100000"}));
}

TEST_F(WholeInput, MessagesNameTheKeyThatWasMeant) {
  write_tiny_project();
  succeed(train_ + "--output run && tr , '\\t' <train.csv >train.tsv");

  for (const std::string key : {"train.lr", "learning_rate", "optimizer.learning_rate"})
    EXPECT_THAT(refused(train_ + "--dry-run --set " + key + "=1"), says({"\"optimizer.lr\"?"}));
  EXPECT_THAT(refused(train_ + "--dry-run --set data.train=train.tsv"), says({"data.format"}));
  succeed(train_ + R"(--output wider --set tables.u={} --set 'features=[{"column": "user", "table": "u"}]')");
  EXPECT_THAT(refused(train_ + "--dry-run --set train.warm_start=wider"), says({"the column \"user\""}));
  const std::string misspelt = train_ + "--dry-run --set data.valid=train.csv --set data.group=usr ";
  EXPECT_THAT(succeed(misspelt).err, says({"\"usr\" of data.group is missing", "Did you mean \"user\"?"}));
  EXPECT_THAT(refused(misspelt + "--set train.monitor=gauc"), says({"\"usr\" is missing", "gauc"}));
}

TEST_F(WholeInput, UnknownTargetsGetAWarningAmongKnownHistories) {
  write_tiny_project();
  succeed(train_ + "--output run && sed -E '2,$s/,i([0-9]+),(.*)/,x\\1,\\2|\\2|\\2/' train.csv >new.csv");

  EXPECT_THAT(succeed(score_ + "--input new.csv --output -").err, says({"every target's item is unknown"}));
  EXPECT_THAT(succeed(train_ + "--dry-run --set data.test=new.csv").err,
              says({"no item of data.test occurs in the training rows"}));
}

TEST_F(WholeInput, StartVectorsThatTrainingNeverNamesDoNotDecay) {
  write_tiny_project();
  folder_.write("vectors.txt", "i1 1 1 1 1\ncold 1 2 3 4\n");
  const std::string train = train_ +
                            "--set tables.item.vectors=vectors.txt --set tables.item.half_life=0.4 --set "
                            "optimizer.average_half_life=2 --set train.batch_size=8 --set train.epochs=3 ";
  succeed(train + "--output run && " + train + "--output next --set train.warm_start=run");

  const std::size_t row = std::stoul(succeed("grep -nx cold run/model/vocab/item.txt").out);
  for (const std::string run : {"run", "next"}) {
    const std::vector<float> table = read_tensors(folder_ / (run + "/model/weights.safetensors")).back().values;
    EXPECT_THAT(std::span(table).subspan(4 * row, 4),
                testing::Pointwise(testing::FloatNear(1e-4), {1.0F, 2.0F, 3.0F, 4.0F}))
        << run;
  }
}

TEST(MetricSamples, OneGiantGroupIsStillMeasured) {
  MetricSample sample(true, 1000);
  for (int row = 0; row < 5000; ++row)
    sample.add({row % 2 == 0 ? -1.0F : 1.0F, static_cast<float>(row % 2), ~0ULL - 5});

  EXPECT_GT(sample.kept(), 50);
  EXPECT_EQ(metrics_of_task({}, 1, sample.rows()).auc, 1);
  EXPECT_EQ(metrics_of_task({}, 1, sample.rows()).gauc, 1);
}

}  // namespace
}  // namespace din::test
