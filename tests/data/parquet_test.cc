// Parquet as pyarrow writes it, against the same rows in the text formats.
#include <fmt/core.h>

#include "support/training.h"

namespace din::test {
namespace {

constexpr const char* kWriteAllFormats = R"(
import csv, json
import pyarrow as pa, pyarrow.parquet as pq

names = "label user item category item_history category_history".split()
rows = [line.split("\t")[:6] for line in open("train.tsv").read().split("\n")[:-1]]
rows[7][4:] = ["\2".join(f"{kind}{n % 9}" for n in range(70000)) for kind in "ic"]
open("train.tsv", "w").write("".join("\t".join(row) + "\n" for row in rows))
csv.writer(open("train.csv", "w")).writerows([names] + [[cell.replace("\2", "|") for cell in row] for row in rows])

def record(row):
    lists = [[one or None for one in cell.split("\2")] if row[4] else [] for cell in row[4:]]
    return dict(zip(names, [int(row[0])] + [cell or None for cell in row[1:4]] + lists))

records = [record(row) for row in rows]
open("train.jsonl", "w").write("".join(json.dumps(one) + "\n" for one in records))
pq.write_table(pa.Table.from_pylist(records), "plain.parquet", use_dictionary=False, compression="gzip")
coded = pa.dictionary(pa.int32(), pa.string())
types = [pa.bool_(), pa.large_string(), coded, coded, pa.large_list(pa.string()), pa.list_(coded)]
for one in records:
    one.update(label=bool(one["label"]), item_history=one["item_history"] or None)
table = pa.Table.from_pylist(records, pa.schema(list(zip(names, types))))
table = table.append_column("unread", pa.array([{"a": 1}] * len(rows)))
pq.write_table(table, "groups.parquet", row_group_size=7, compression="zstd")
pq.write_table(table[:0], "spark/part-0.snappy.parquet")
pq.write_table(table[:33], "spark/part-1.snappy.parquet")
pq.write_table(table[33:], "spark/part-2.snappy.parquet")

theirs = "CLICKED UID ITEM CATEGORY HISTORY_ITEM HISTORY_CATEGORY".split()
table = pa.Table.from_pylist([dict(zip(theirs, [int(row[0])] + row[1:])) for row in rows])
for split in "train", "test":
    pq.write_table(table, f"local_{split}_splitByUser.parquet")
    open(f"local_{split}_splitByUser", "w").write(open("train.tsv").read())
)";

class Parquet : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(module_path("libdin_parquet.so"))) GTEST_SKIP() << "this build has no Arrow";
  }
  void run_python(const std::string& script) const {
    folder_.write("write.py", script);
    const Finished done = run_command(folder_, fmt::format("PYTHONPATH='{}/..' python3 write.py", DIN_ARROW_DIR));
    ASSERT_EQ(done.status, 0) << done.err;
  }
  std::string weights(const std::string& flags) const {
    const Finished done = run_command(folder_, "din_train --device cpu --output run --force " + flags);
    EXPECT_EQ(done.status, 0) << done.err;
    return read_file(folder_ / "run/model/weights.safetensors");
  }

  TinyProject project_{300};
  const Scratch& folder_ = project_.folder();
};

TEST_F(Parquet, EveryFormatOfTheSameRowsGivesTheSameWeightsAndScores) {
  folder_.write("spark/_SUCCESS", "");
  run_python(kWriteAllFormats);
  const auto scores = [&](const std::string& file) {
    return run_command(folder_, "din_score --device cpu --model run --output - --input " + file).out;
  };
  const std::string want = weights("--config config.json");
  const std::string want_scores = scores("train.tsv");

  EXPECT_EQ(std::count(want_scores.begin(), want_scores.end(), '\n'), 301);
  for (const std::string file : {"train.csv", "train.jsonl", "plain.parquet", "groups.parquet", "spark"}) {
    EXPECT_TRUE(weights("--config config.json --set data.train=" + file) == want) << file;
    EXPECT_TRUE(scores(file) == want_scores) << file;
  }

  const std::string page = read_file(source_folder() / "docs/reference/coming-from.md");
  const std::size_t sets = page.find("--set data.format=parquet");
  const std::string books = "--config amz_book.json --set data.valid_fraction=0.3 ";
  EXPECT_TRUE(weights(books + page.substr(sets, page.find("\n\n", sets) - sets)) == weights(books));
}

TEST_F(Parquet, TypedColumnsReadAsTheirText) {
  run_python(R"(
import datetime, decimal
import pyarrow as pa, pyarrow.parquet as pq
times = [datetime.datetime(2024, 3, 1, 10, minute) for minute in range(4)]
pq.write_table(pa.table({
    "user": pa.array([2**64 - 1] * 4, pa.uint64()), "item": [7.0, 8.0, 9.0, 10.0], "time": pa.array(times, pa.timestamp("ms", "CET")),
    "label": pa.array([1, 0, 1, 0], pa.int8()), "price": [decimal.Decimal("1.50"), None] * 2}), "events.parquet")
)");
  const Finished done =
      run_command(folder_,
                  "din_prepare --events events.parquet --label label --keep price --number price "
                  "--valid-from 2025-01-01 --output rows >&2 && tail -n 2 rows/train.jsonl | head -n 1");

  EXPECT_EQ(done.out,
            R"({"time":"2024-03-01T10:02:00Z","label":1,"user":"18446744073709551615","item":"9","price":1.5,)"
            R"("item_history":["7"]})"
            "\n")
      << done.err;
}

TEST_F(Parquet, DamageAndAMissingColumnOrModuleAreNamed) {
  folder_.write("spark/_SUCCESS", "");
  run_python(kWriteAllFormats);
  const auto refused = [&](const std::string& line) {
    const Finished done = run_command(folder_, line + " --device cpu --config config.json --dry-run");
    EXPECT_EQ(done.status, 2) << line;
    return done.err;
  };

  EXPECT_THAT(refused("head -c 2000 plain.parquet >cut.parquet && din_train --set data.train=cut.parquet"),
              says({"cut.parquet", "cut short"}));
  EXPECT_THAT(refused("din_train --set data.train=plain.parquet --set data.label=lable"),
              says({"\"lable\"", "\"label\""}));
  EXPECT_THAT(refused("din_train --set data.train=plain.parquet --set data.label=user"),
              says({"plain.parquet: row 1: user"}));
  EXPECT_THAT(refused("din_train --set data.train=groups.parquet --set data.label=unread"),
              says({"\"unread\"", "type"}));
  EXPECT_THAT(refused("mkdir bin && cp $(command -v din_train) bin && bin/din_train --set data.train=plain.parquet"),
              says({"plain.parquet", "Apache Arrow", "scripts/build.sh"}));
}

}  // namespace
}  // namespace din::test
