#include <fmt/format.h>

#include <set>

#include "data/rows/row_reader.h"
#include "data/rows/splits.h"
#include "support/files.h"

namespace din::test {
namespace {

using testing::ElementsAre;

/// Tables: 0 user, 1 item, 2 category.
Schema dien_schema() {
  return {.group = "user",
          .features = {{"user", 0}},
          .histories = {{"clicks", 3, {{"item", 1}, {"category", 2}}, {{"item_history", 1}, {"category_history", 2}}}}};
}

class Data : public testing::Test {
 protected:
  Splits load_file(const std::string& name, int threads = 2) {
    ThreadPool pool(threads);
    spec_.files[kTrain] = folder_ / name;
    return load_splits(spec_, schema_, 3, pool);
  }
  Splits load(const std::string& bytes, int threads = 2) {
    folder_.write("train.tsv", bytes);
    return load_file("train.tsv", threads);
  }
  std::string refusal_of(const std::string& bytes) {
    return refusal([&] { load(bytes); });
  }

  static std::string everything_in(const Splits& splits) {
    const Dataset& rows = splits.train();
    std::string text = fmt::format("{};{};{};{};", fmt::join(rows.labels, ","), fmt::join(rows.row_features, ","),
                                   fmt::join(rows.lists[0].offsets, ","), fmt::join(rows.lists[0].ids, ","));
    for (const Vocabulary& vocabulary : splits.dictionaries) text += vocabulary.to_text() + ";";
    return text;
  }

  static std::string many_rows(int count) {
    std::string text;
    for (int row = 0; row < count; ++row) {
      text += fmt::format("{} u{} item{} c{} item{}|item{} c1|c2\n", row % 2, row / 4, row * 7 % 30011, row % 97,
                          row / 3, row % 1000);
    }
    return dien_rows(text);
  }

  const std::string clean_ = dien_rows("1 ann caf\xC3\xA9 drinks tea|\"milk drinks|dairy\n0 bob tea drinks  \n");
  Scratch folder_;
  DataSpec spec_;
  Schema schema_ = dien_schema();
};

TEST_F(Data, IdsAreNumberedInOrderOfFirstAppearanceAndShareTheirTable) {
  const Splits splits = load(clean_);

  EXPECT_EQ(splits.dictionaries[1].to_text(), "caf\xC3\xA9\ntea\n\"milk\n");
  EXPECT_THAT(splits.train().labels, ElementsAre(1, 0));
  EXPECT_THAT(splits.train().row_features, ElementsAre(1, 1, 1, 2, 2, 1));
  EXPECT_THAT(splits.train().lists[0].offsets, ElementsAre(0, 2, 2));
  EXPECT_THAT(splits.train().lists[0].ids, ElementsAre(2, 1, 3, 2));
}

TEST_F(Data, OnlyTheNewestEventsAreKeptOrJoinTheVocabulary) {
  EXPECT_EQ(load(dien_rows("1 u t c a|b|c|d|e 1|2|3|4|5\n0 u t c  \n")).dictionaries[1].to_text(), "t\nc\nd\ne\n");
}

TEST_F(Data, AHistoryIsTakenFromTheRowBeforeOnlyIfEveryFieldRepeats) {
  const std::string rows = "1 u t c a|b 1|2\n0 u t c a|b 1|2\n1 u t c a|b 1|3\n1 u t c  \n0 u t c  \n";
  const std::string bad = "1 u t c a|b 1\n";
  spec_.skips_bad_rows = true;

  const Splits splits = load(dien_rows(rows + bad + bad + "1 u t c b|a 1|3\n0 u t c b|a 1|3\n"));

  EXPECT_THAT(splits.train().lists[0].offsets, ElementsAre(0, 2, 4, 6, 6, 6, 8, 10));
  EXPECT_THAT(splits.train().lists[0].ids, ElementsAre(2, 2, 3, 3, 2, 2, 3, 3, 2, 2, 3, 4, 3, 2, 2, 4, 3, 2, 2, 4));
}

TEST_F(Data, EmptyIdIsUnknownEvenAsAHistorysOnlyEvent) {
  const Splits splits = load(dien_rows("1  i c i \n0 u i  |i c|\n"));

  EXPECT_THAT(splits.train().row_features, ElementsAre(0, 1, 1, 1, 1, 0));
  EXPECT_THAT(splits.train().lists[0].ids, ElementsAre(1, 0, 0, 1, 1, 0));
}

TEST_F(Data, AnIdIsItsTextButForAWholeNumberWithAPoint) {
  const Splits splits = load(dien_rows("1 u 7 c 7.0|007|007.0 c|c|c\n0.0 u -1.0 c 0.0|7.00|1e3 c|c|c\n"));

  EXPECT_EQ(splits.dictionaries[1].to_text(), "7\n007\n007.0\n-1\n0\n1e3\n");
}

TEST_F(Data, FilesAsPeopleSaveThemGiveTheCleanResult) {
  const std::string want = everything_in(load(clean_));
  const std::size_t second = clean_.find('\n') + 1;
  const std::string one = clean_.substr(0, second - 1);
  const std::string two = clean_.substr(second, clean_.size() - second - 1);

  for (const std::string& variant :
       {"\xEF\xBB\xBF" + clean_, fmt::format("{}\r\n{}\r\n", one, two), fmt::format("{}\n{}", one, two),
        fmt::format("{}\t\n{}\t\t\t\n", one, two), fmt::format("\n{}\n \r\n\t\t\t\t\t\n{}\n\n", one, two),
        fmt::format("True{}\n0.0{}\t\t\n", one.substr(1), two.substr(1))}) {
    EXPECT_EQ(everything_in(load(variant)), want) << variant;
  }
}

TEST_F(Data, CompressedFilesAreReadAndCutOnesRefused) {
  const std::string want = everything_in(load(many_rows(30'000)));
  ASSERT_EQ(run_command(folder_,
                        "gzip -k train.tsv && zstd train.tsv && head -c 90000 train.tsv.gz > cut.gz && "
                        "head -c -9 train.tsv.zst > cut.zst")
                .status,
            0);

  EXPECT_TRUE(everything_in(load_file("train.tsv.gz")) == want);
  EXPECT_TRUE(everything_in(load_file("train.tsv.zst")) == want);
  EXPECT_THAT(refusal([&] { load_file("cut.gz"); }), says({"cut.gz", "cut short"}));
  EXPECT_THAT(refusal([&] { load_file("cut.zst"); }), says({"cut.zst", "cut short"}));
}

TEST_F(Data, OtherEncodingsAreReadOnlyWhenNamed) {
  const std::string want = everything_in(load(many_rows(20'000) + clean_));
  for (const std::string encoding : {"latin1", "utf-16", "utf-16le"}) {
    ASSERT_EQ(run_command(folder_, "iconv -f utf-8 -t " + encoding + " train.tsv > other.tsv").status, 0);
    spec_.read.encoding = "utf-8";
    EXPECT_THAT(refusal([&] { load_file("other.tsv"); }),
                says({encoding == "latin1" ? "other.tsv:20001:" : "other.tsv:1:", "not UTF-8", "data.encoding"}));
    spec_.read.encoding = encoding;
    EXPECT_TRUE(everything_in(load_file("other.tsv")) == want) << encoding;
  }
  spec_.read.encoding = "klingon";
  EXPECT_THAT(refusal([&] { load_file("other.tsv"); }), says({"unknown encoding", "klingon"}));
}

TEST_F(Data, BadLinesAreRefusedWithTheirNumberAndCause) {
  const auto third = [&](const std::string& line) { return refusal_of(dien_rows("1 u i c  \n\n" + line)); };

  EXPECT_THAT(third("0 u i c a\n"), says({"train.tsv:3:", "5 columns", "needs 6"}));
  EXPECT_THAT(third("0 u i c a b c\n"), says({"train.tsv:3:", "7 columns"}));
  EXPECT_THAT(third("0 u i c a|b|c x|y\n"), says({"train.tsv:3:", "3 ids in item_history but 2 in category_history"}));
  EXPECT_THAT(third("0 u i c a|b \n"), says({"train.tsv:3:", "2 ids in item_history but 0 in"}));
  EXPECT_THAT(third("0 u i c a b\r1 u i c a b\r"), says({"train.tsv:3:", "lone CR"}));
  for (const std::string label : {"2", "-1", "0.5", "", "nan", "1x"}) {
    EXPECT_THAT(third(label + " u i c a b\n"), says({"train.tsv:3:", "label is \"" + label + "\""}));
  }
  EXPECT_THAT(refusal_of(dien_rows("label user item category items categories\n")), says({"train.tsv:1:", "header"}));
}

TEST_F(Data, FilesThatCannotTrainAreRefused) {
  EXPECT_THAT(refusal_of(""), says({"train.tsv", "no rows"}));
  EXPECT_THAT(refusal_of("\n\n"), says({"train.tsv", "no rows"}));
  EXPECT_THAT(refusal_of(dien_rows("1 u i c  \n")), says({"train.tsv", "no row has label 0"}));
  EXPECT_THAT(refusal_of(std::string(TextSource::kLongestLine + (2 << 20), 'x')),
              says({"train.tsv:1:", "longer than"}));
  EXPECT_THAT(refusal([&] { load_file("absent.tsv"); }), says({"absent.tsv", "no such file", "--data"}));
  folder_.write("rows.csv", clean_);
  EXPECT_THAT(refusal([&] { load_file("rows.csv"); }), says({"rows.csv:1:", "the column \"label\" is missing"}));
}

TEST_F(Data, ThreadsChangeNeitherTheRowsNorTheFirstError) {
  const std::string rows = many_rows(120'000);
  ASSERT_GT(rows.size(), 8 * TextSource::kBlockBytes);

  EXPECT_TRUE(everything_in(load(rows, 1)) == everything_in(load(rows, 5)));
  EXPECT_THAT(refusal([&] { load(many_rows(50'000) + "bad\n" + many_rows(20'000) + "\xFF\nbad\n", 5); }),
              says({":50001:"}));
}

TEST_F(Data, HeldOutUsersAreWholeAndStayOutOfTheVocabularies) {
  spec_.valid_fraction = 0.25;

  const Splits splits = load(many_rows(8000));

  EXPECT_EQ(splits.train().rows() + splits.rows(kValid)->rows(), 8000);
  EXPECT_NEAR(splits.rows(kValid)->rows(), 2000, 200);
  EXPECT_EQ(splits.train().rows(), 4 * splits.training_ids[0]);
  EXPECT_EQ(4 * std::set(splits.rows(kValid)->groups.begin(), splits.rows(kValid)->groups.end()).size(),
            splits.rows(kValid)->rows());
  for (Index row = 0; row < splits.rows(kValid)->rows(); ++row)
    ASSERT_GT(splits.rows(kValid)->row_features[3 * row], splits.training_ids[0]);
}

TEST_F(Data, SyntheticRowsHaveTheSizeAndTheSignalThatWereAskedFor) {
  const SyntheticSpec synthetic{
      .train_rows = 5000, .users = 30, .items = 50, .categories = 20, .mean_length = 2.5, .noise = 0};
  spec_ = {.read = {"synthetic"}, .synthetic = synthetic};
  schema_.histories[0].max_length = 100;

  const Splits splits = load_file("");

  const Dataset::List& list = splits.train().lists[0];
  EXPECT_EQ(splits.dictionaries[0].size(), 30);
  EXPECT_EQ(splits.dictionaries[1].size(), 50);
  EXPECT_NEAR(static_cast<double>(list.offsets.back()) / 5000, 2.5, 0.1);
  for (Index row = 0; row < 5000; ++row) {
    std::set<float> likings;
    for (Index event = list.offsets[row]; event < list.offsets[row + 1]; ++event) {
      if (list.ids[2 * event + 1] != splits.train().row_features[3 * row + 2]) continue;
      likings.insert(static_cast<float>(
          std::stoi(std::string(splits.dictionaries[1].id(list.ids[2 * event]).substr(1))) / 20 % 2));
    }
    ASSERT_THAT(likings, ElementsAre(splits.train().labels[row]));
  }
}

TEST(Vocabulary, IdsThatDifferInOneByteOrOnlyInLengthStayApart) {
  std::set<std::string> ids;
  for (std::size_t size = 1; size < 20; ++size) {
    for (std::size_t at = 0; at < 2 * size; ++at) {
      std::string id(size, '\0');
      ids.insert(id);
      ids.insert(id.replace(at / 2, 1, at % 2 == 0 ? "a" : "\xFF"));
    }
  }
  Vocabulary vocabulary;
  for (const std::string& id : ids) vocabulary.add(id);

  EXPECT_EQ(vocabulary.size(), ids.size());
  for (const std::string& id : ids) EXPECT_EQ(vocabulary.id(vocabulary.find(id)), id);
  EXPECT_EQ(vocabulary.find(""), 0);
}

TEST(Vocabulary, SavedFormEscapesBackslashAndNewline) {
  Vocabulary vocabulary;
  for (const char* id : {"a\\n", "a\n", "b\r", " "}) vocabulary.add(id);

  EXPECT_EQ(vocabulary.to_text(), "a\\\\n\na\\n\nb\r\n \n");
  EXPECT_EQ(Vocabulary::from_text(vocabulary.to_text(), "v").to_text(), vocabulary.to_text());
  EXPECT_EQ(Vocabulary::from_text(vocabulary.to_text(), "v").find("a\n"), 2);
  EXPECT_THAT(refusal([] { Vocabulary::from_text("a\nb\na\n", "v.txt"); }), says({"v.txt:3:", "twice"}));
  EXPECT_THAT(refusal([] { Vocabulary::from_text("a\nb\\", "v.txt"); }), says({"v.txt:2:", "backslash"}));
}

}  // namespace
}  // namespace din::test
