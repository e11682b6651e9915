#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/random.h"

#include "data/events/lines.h"
#include "fuzz/parsers.h"
#include "support/files.h"

namespace din::test {
namespace {

class Formats : public testing::Test {
 protected:
  /// Each row as `id, number, <item><item>`, from the columns id, price and tags.
  std::string read(const std::string& name) const {
    std::string text;
    for_records(*open_records(folder_ / name, options_, {{"id"}, {"price", true, true}, {"tags"}}), [&](Record& row) {
      text += fmt::format("{}, {}, ", row.id(0, row.cells[0]), row.number(1, row.cells[1]));
      Cells storage;
      for (const Cell item : row.items(2, row.cells[2], storage)) text += fmt::format("<{}>", row.id(2, item));
      text += '\n';
    });
    return text;
  }
  std::string read(const std::string& name, const std::string& bytes) const {
    folder_.write(name, bytes);
    return read(name);
  }
  std::string refusal_of(const std::string& name, const std::string& bytes) const {
    return refusal([&] { read(name, bytes); });
  }

  const std::string header_ = "id,price,tags\n";
  const std::string want_ = "a, 1.5, <x><7>\nb, nan, \n";
  Scratch folder_;
  ReadOptions options_;
};

TEST_F(Formats, CsvAsPeopleSaveItGivesTheCleanRows) {
  for (const char* bytes :
       {"id,price,tags\na,1.5,x|7\nb,,\n", "\xEF\xBB\xBFid,price,tags\r\na,1.5,x|7\r\nb,NA,",
        "\n,,\nid,price,tags\n\na,1.5,x|7\n,,\n  \nb,nan,\n\n", "Report, March\n\n ID ,Price,TAGS\na, 1.5 ,x|7\nb,,\n",
        "\"id\",\"price\",\"tags\"\n\"a\",\"1.5\",\"x|7\"\n\"b\",\"\",\"\"\n", "id;price;tags\na;1,5;x|7\nb;;\n",
        "price, id, tags\n1.5, a, x|7\n#N/A, b, \n", "id\tprice\ttags\na\t1.5\tx\0027\nb\t\t\n",
        ",tags,note,id,price,,\n0,\"['x', 7.0]\",\"two\nlines\",a,+15e-1,,\n1,[],,b,None\n",
        "id,price,tags\na,1.5,['x' '7']\nb,,[]\n", "id,price,tags\na,1.5,\"[x, np.int64(7)]\"\nb,\\N,[ ]\n"}) {
    EXPECT_EQ(read("rows.csv", bytes), want_) << bytes;
  }
}

TEST_F(Formats, JsonLinesMixNumbersAndTextAndLeaveOutNulls) {
  EXPECT_EQ(
      read(
          "rows.jsonl",
          "\xEF\xBB\xBF{\"tags\": [\"x\", 7], \"price\": 1.5, \"id\": \"\\u0061\", \"more\": {}}\r\n\n{\"id\": \"b\"}"),
      want_);
  EXPECT_EQ(read("rows.jsonl", R"({"id": 18446744073709551615, "price": "2", "tags": "x|y"})"),
            "18446744073709551615, 2, <x><y>\n");
}

TEST_F(Formats, PartsAreReadInNameOrderFromAFolderOrAGlob) {
  folder_.write("parts/_SUCCESS", "");
  folder_.write("parts/.part-0.csv.crc", "crc");
  folder_.write("parts/part-2.csv", "tags,id,price\n,b,\n");
  folder_.write("parts/part-1.csv", header_);
  folder_.write("parts/part-0.csv", header_ + "a,1.5,x|7\n");
  ASSERT_EQ(run_command(folder_, "gzip parts/part-0.csv && zstd -q --rm parts/part-2.csv").status, 0);

  EXPECT_EQ(read("parts"), want_);
  EXPECT_EQ(read("parts/part-*"), want_);
  folder_.write("parts/part-3.csv", "id,tags\nc,x\n");
  EXPECT_THAT(refusal([&] { read("parts"); }), says({"part-3.csv", "\"price\""}));
}

TEST_F(Formats, WhatIsAmbiguousOrDamagedIsRefusedWithItsPlace) {
  const std::vector<std::pair<std::string, std::vector<std::string>>> cases{
      {header_ + "\na,1,x\n\"b,2,y\nc,3,z\n", {"rows.csv:4:", "never closed"}},
      {header_ + "\"a\nb\",1,x\nc,2\n", {"rows.csv:4:", "2 columns", "has 3"}},
      {header_ + "a,\"1,234\",x\n", {"rows.csv:2:", "price", "thousands"}},
      {"id;price;tags\na;1.234,5;x\n", {"rows.csv:2:", "price"}},
      {header_ + "a,inf,x\n", {"rows.csv:2:", "price", "finite"}},
      {header_ + "a,1,\"[1, 2, ..., 9]\"\n", {"rows.csv:2:", "tags", "shortened"}},
      {header_ + "a,1,\"['x', 'y\"\n", {"rows.csv:2:", "tags", "cut off"}},
      {header_ + "a,1,x\n" + header_, {"rows.csv:3:", "header occurs again"}},
      {header_ + "caf\xE9,1,x\n", {"rows.csv:2:", "UTF-8", "--encoding"}},
      {"Id,ID ,price,tags\n", {"\"Id\"", "\"ID \""}},
      {"id,prize,tags\n", {"\"price\" is missing", "\"prize\""}}};
  for (const auto& [bytes, parts] : cases) EXPECT_THAT(refusal_of("rows.csv", bytes), says(parts));

  const std::string sound = R"({"id": 1, "price": 2, "tags": []})"
                            "\n";
  for (const char* line : {R"({"id": 1, "price")", R"([{"id": 1}])", R"({"id": 1} {"id": 2})", R"({"id": 1, "id": 2})",
                           R"({"id": {"a": 1}})", R"({"id": [1]})", R"({"id": 1x})"}) {
    EXPECT_THAT(refusal_of("rows.jsonl", sound + line), says({"rows.jsonl:2:"})) << line;
  }
}

TEST_F(Formats, InputBeyondALimitIsRefused) {
  const std::string deep = std::string(100'000, '[') + std::string(100'000, ']');
  EXPECT_THAT(refusal_of("rows.csv", header_ + "a,1," + deep), says({":2:", "tags", "limit of 8"}));
  EXPECT_THAT(refusal_of("rows.jsonl", R"({"id": 1, "price": 2, "tags": )" + deep + "}"), says({":1:", "limit of 8"}));
  EXPECT_THAT(refusal_of("rows.csv", header_ + "a,1," + std::string(kLongestList, '|')),
              says({":2:", "limit of 4000000"}));
}

TEST_F(Formats, RandomTablesReadBackFromEveryWayOfWritingThem) {
  const std::vector<std::string> letters{"a", "Z",  "0",  " ",  ",", ";",        "\"",
                                         "'", "\\", "\n", "\t", "]", "\xC3\xA9", "\xF0\x9F\x98\x80"};
  const auto quoted = [](const std::string& text) {
    std::string cell = "\"";
    for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
    return cell + '"';
  };
  for (Index table = 0; table < 20; ++table) {
    Random random = Random(1, "tables").stream(table);
    const auto word = [&] {
      std::string text = "w";
      for (Index more = random.below(6); more > 0; --more) text += letters[random.below(std::ssize(letters))];
      return text;
    };
    std::string want;
    std::string joined = header_;
    std::string bracketed = "id;price;tags\n";
    std::string json;
    for (Index row = table == 0 ? 20'000 : 1 + random.below(30); row > 0; --row) {  // the first spans several blocks
      const std::string id = word();
      const double price = static_cast<double>(random.below(2000) - 1000) / 4;
      std::vector<std::string> tags(random.below(4));
      std::generate(tags.begin(), tags.end(), word);
      want += fmt::format("{}, {}, {}\n", id, price, tags.empty() ? "" : fmt::format("<{}>", fmt::join(tags, "><")));
      joined += fmt::format("{},{},{}\n", quoted(id), price, quoted(fmt::to_string(fmt::join(tags, "|"))));
      bracketed +=
          fmt::format("{};{};{}\r\n", quoted(id), price, quoted(nlohmann::json(tags).dump(-1, ' ', row % 2 == 0)));
      json += nlohmann::json{{"id", id}, {"price", price}, {"tags", tags}}.dump(-1, ' ', row % 2 == 0) + "\n";
    }

    ASSERT_TRUE(read("joined.csv", joined) == want) << table;
    ASSERT_TRUE(read("bracketed.csv", bracketed) == want) << table;
    ASSERT_TRUE(read("rows.jsonl", json) == want) << table;
  }
}

TEST(Parsers, MutatedInputGivesAWholeResultOrAnInputError) {
  for (const auto& [name, parser] : fuzzed_parsers()) {
    for (const std::string& seed : parser.seeds) {
      parser.parse(seed);
      Random random(1, seed);
      for (int trial = 0; trial < 500; ++trial) {
        std::string bytes = seed;
        for (Index change = random.below(4); change >= 0; --change) {
          const std::string piece = random.below(4) == 0 ? std::string(1, static_cast<char>(random.bits()))
                                                         : seed.substr(random.below(std::ssize(seed)), random.below(5));
          bytes.replace(random.below(std::ssize(bytes) + 1), random.below(3), piece);
        }
        ASSERT_NO_THROW(refusal([&, &parse = parser.parse] { parse(bytes); })) << name << ": " << bytes;
      }
    }
  }
}

TEST(ShortNumbers, ArePrintedAsTheLibraryPrintsThem) {
  std::array<char, 8> text{};
  for (std::uint32_t half = 0; half < 10'000; ++half) {
    for (const std::uint32_t value : {half, half * 10'000, half * 10'000 + 9999 - half})
      ASSERT_EQ(write_short_number(value, text.data()), std::to_string(value));
  }
}

}  // namespace

}  // namespace din::test
