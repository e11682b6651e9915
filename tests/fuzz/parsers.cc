#include "fuzz/parsers.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "api/table_source.h"
#include "data/events/lines.h"
#include "data/events/times.h"
#include "data/formats/numbers.h"
#include "data/rows/row_reader.h"
#include "io/text.h"
#include "server/inference.h"
#include "server/ranking.h"
#include "tables/id_files.h"

namespace din::test {
namespace {

void demand(bool holds, const char* contract) {
  if (!holds) throw std::logic_error(contract);
}

/// The same file each time, in memory.
Path file_holding(const std::string& bytes) {
  static const int kFile = memfd_create("fuzzed", 0);
  demand(ftruncate(kFile, 0) == 0 && pwrite(kFile, bytes.data(), bytes.size(), 0) == std::ssize(bytes), "a file");
  return fmt::format("/proc/self/fd/{}", kFile);
}

void parse_rows(const std::string& format, const std::string& bytes) {
  Schema schema{.group = "user",
                .features = {{"user", 0}},
                .histories = {{"clicks",
                               3,
                               {{"item", 1}, {"category", 0, 0, InputColumn::kMeanOfIds}},
                               {{"item_history", 1}, {"category_history", 0, 0, InputColumn::kMeanOfIds}}}}};
  if (format != "dien") schema.features.push_back({.name = "price", .kind = InputColumn::kNumber});
  const Path path = file_holding(bytes);
  const auto open = [&](const std::vector<WantedColumn>& columns) { return open_records(path, {format}, columns); };
  ThreadPool pool(1);
  for (const bool skips : {true, false}) {
    RowReader reader(open, schema, {.keeps_groups = true, .skips_bad_rows = skips}, pool);
    RowBuffer rows(schema, 2);
    Vocabularies dictionaries(2);
    while (reader.read_some(rows, dictionaries)) {
    }
    const RowBuffer::List& events = rows.lists[0];
    demand(std::ssize(rows.row_features) == rows.rows() * rows.row_feature_count &&
               std::ssize(events.offsets) == rows.rows() + 1 &&
               std::ssize(events.ids) == events.offsets.back() * events.fields,
           "every row is whole");
    rows.for_each_id(schema, [&](std::size_t table, std::uint32_t code) {
      demand(code <= dictionaries[table].size(), "every code has an id");
    });
  }
}

/// The first line names the columns, with spaces between. JSON Lines follow.
void parse_paths(const std::string& bytes) {
  std::string_view text = bytes;
  std::vector<WantedColumn> columns;
  for (std::string_view names = take_line(text); !names.empty() && columns.size() < 8;)
    columns.push_back({.name = std::string(take_line(names, " ")), .required = false, .is_item = columns.empty()});
  std::size_t events = 0;
  for_records(*open_records(file_holding(std::string(text)), {"jsonl"}, columns), [&](Record& record) {
    demand(record.cells.size() == columns.size(), "an event has a cell for each column");
    for (const Cell& cell : record.cells) demand(cell.is_list() || is_text(cell.text()), "a cell is text");
    ++events;
  });
  demand(events <= text.size(), "no line gives more events than it has objects");
}

void parse_cell(const std::string& text) {
  for (const bool decimal_comma : {false, true}) {
    const ParsedNumber number = parse_number(text, decimal_comma);
    demand(!(std::abs(number.value) > std::numeric_limits<float>::max()), "a number fits a float");
  }
  const FileSyntax syntax{"cell", {{"list"}}, "::"};
  Record record(syntax);
  Cells outer;
  Cells inner;
  for (const Cell list : record.lists(0, Cell(text), outer)) {
    for (const Cell item : record.items(0, list, inner)) record.exact_id(0, record.id(0, item));
  }
}

void parse_time(const std::string& text) {
  for (const char* format : {"", "milliseconds", "%d/%m/%Y %H:%M"}) {
    const std::optional<Time> time = TimeParser(format).parse(text);
    demand(!time || TimeParser().parse(time_text(*time)) == time, "a time reads back as it is written");
  }
}

void parse_ids(const std::string& bytes) {
  TableSpec spec{.name = "item", .dim = 2};
  spec.vocabulary = spec.vectors = file_holding(bytes);
  const Vocabulary ids = listed_ids(spec, {});
  demand(Vocabulary::from_text(ids.to_text(), "saved").to_text() == ids.to_text(), "saved ids read back");
  const Vectors vectors = read_vectors(spec, {});
  demand(std::ssize(vectors.values) == 2 * vectors.ids.size(), "every id has its vector");
  Vocabulary::from_text(bytes, "saved", true);
}

/// A Refusal is as good an answer as an InputError.
template <class Parse>
std::function<void(const std::string&)> as_request(Parse parse) {
  return [parse](const std::string& bytes) {
    try {
      parse(bytes);
    } catch (const Refusal& refusal) {
      throw InputError(refusal.what());
    }
  };
}

void parse_body(const std::string& bytes) {
  const JsonBody body(bytes);
  std::array<std::string, 2> lines;
  body.root().append_to(lines[0]);
  demand(nlohmann::json::accept(lines[0]) && lines[0].find('\n') == std::string::npos, "a line of the journal is JSON");
  JsonBody(lines[0]).root().append_to(lines[1]);
  demand(lines[0] == lines[1], "a body reads back as it is written");
  const RankRequest request(body.root(), 30, body.root().find("item") != nullptr);
  const RecommendOptions& options = request.options;
  demand((!request.user.empty() || !request.item.empty() || request.history != nullptr) && options.top >= 1 &&
             options.offset >= 0 && options.offset <= 30 && (!request.items || request.items->size() <= 30) &&
             request.excluded.size() <= 30 && options.conditions.size() <= 32 && options.caps.size() <= 8,
         "a request is within its limits");
  for (const ItemCondition& condition : options.conditions)
    demand(condition.test <= ItemCondition::kNot || condition.operands.size() == 1, "a bound is one value");
  for (const ItemCap& cap : options.caps) demand(cap.most >= 1, "a cap leaves room");
}

/// The JSON ends at the first newline, and binary tensors follow.
void parse_inference(const std::string& bytes) {
  const std::size_t end = bytes.find('\n');
  const InferenceRequest request(
      {.body = bytes, .json_length = end != std::string::npos ? std::to_string(end + 1) : ""}, 100);
  Index rows = 0;
  for_records(*open_table(&request.table(), {"rows", {{"a", false}, {"b", false}}, "|"}), [&](Record&) { ++rows; });
  demand(rows == request.table().rows, "every row is read");
  const HttpAnswer answer = request.answer("din", {{}, std::vector<float>(rows)});
  demand(nlohmann::json::accept(answer.body.substr(0, answer.json_length > 0 ? answer.json_length : std::string::npos)),
         "an answer is JSON");
}

}  // namespace

const std::map<std::string, FuzzedParser>& fuzzed_parsers() {
  const auto rows_of = [](const char* format) { return [=](const std::string& bytes) { parse_rows(format, bytes); }; };
  static const std::map<std::string, FuzzedParser> kParsers{
      {"dien", {rows_of("dien"), {"1\tann\t7.0\tc\ta\2b\tc\2d\r\n\n0\tbob\t8\t\t\t\t\t\n"}}},
      {"csv",
       {rows_of("csv"),
        {"label,user,item,category,item_history,category_history,price\n1,\"a\"\"\nb\",7,c|d,a|b,\"[['c'], []]\",1.5\n",
         "\xEF\xBB\xBFTitle\r\nLabel;user;item;category;item_history;category_history;price\r\n;;\r\n0;u;7;c;a;c|d;1,"
         "5"}}},
      {"jsonl",
       {rows_of("jsonl"),
        {R"({"label": true, "user": "\u00e9", "item": 7, "category": ["c"], "item_history": [1, null], )"
         R"("category_history": [["c", 2], []], "price": -1e3, "other": {"a": [1]}})"}}},
      {"paths",
       {parse_paths,
        {"a.b.id a.c d.e.f p.k d.g\n"
         R"({"a": [{"b": [{"id": 1}, {"id": "x"}], "c": [2]}, {"b": []}, null], "d": {"e.f": true, "e": {"f": 3}}, )"
         R"("d.g": 1, "p": [{"key": "k", "value": {"int": null, "text": "v"}}, {"value": 2, "key": 3}]})"}}},
      {"cell",
       {parse_cell,
        {"[array([1., 2.], dtype=int32), ['a\\x41' \"\\ud83d\\ude00\"], None, [np.int64(3), b c]]", "a::b\2c",
         "-1,5e3"}}},
      {"rank",
       {as_request(parse_body),
        {R"({"user": "\u00e9\n", "items": [7, "b", 123456789012345678901], "top": 2, "exclude_seen": true, "time": -1.5e3, )"
         R"("context": {"a": [null, {"b": []}]}, "blend": {"c": 0.5}})",
         R"({"history": ["a", 7, {"item": "b", "time": 5}], "where": {"a": ["x", 1, null, true], "b": {"ge": 5, "lt": "z", )"
         R"("not": []}}, "exclude": [1, "b"], "cap": {"a": 2}, "offset": 3, "explain": true, "arm": "B"})",
         R"({"item": 7, "top": 3, "where": {"a": "b"}, "cap": {"c": 1e3}})"}}},
      {"infer",
       {as_request(parse_inference),
        {R"({"id": "x", "inputs": [{"name": "a", "shape": [2, 2], "datatype": "FP32", "data": [[1, 2.5], [null, 4]]}, )"
         R"({"name": "b", "shape": [1], "datatype": "BYTES", "parameters": {"binary_data_size": 5}}, )"
         R"({"name": "b__offsets", "shape": [3], "datatype": "INT64", "data": [0, 0, 2]}, )"
         R"({"name": "b__inner_offsets", "shape": [3], "datatype": "UINT8", "parameters": {"binary_data_size": 3}}], )"
         R"("outputs": [{"name": "score", "parameters": {"binary_data": true}}]})" +
         std::string("\n\1\0\0\0k\0\1\1", 9)}}},
      {"time", {parse_time, {"1709287200.25", "2024-03-01T10:00:00.5+01:00", "2024/03/01 10:00", "01/03/2024 10:00"}}},
      {"ids", {parse_ids, {"2 2\na 0.5 1\nb\\n -1 2e-3\n", "a\t1\t2\r\n"}}},
  };
  return kParsers;
}

}  // namespace din::test
