#include "data/events/posted_attributes.h"

#include <fmt/format.h>

#include <set>

#include "core/log.h"
#include "data/formats/expressions.h"
#include "data/formats/journal_parts.h"
#include "io/checksum.h"
#include "io/json_depth.h"
#include "io/section.h"
#include "io/text.h"

namespace din {
namespace {

constexpr const char* kRowFingerprintKey = "_catalogue_row";
constexpr const char* kCellsFingerprintKey = "_catalogue_cells";
constexpr const char* kSinceKey = "_since";
constexpr const char* kDeletedKey = "_deleted";
constexpr const char* kForgottenKey = PostedAttributes::kForgottenKey;

constexpr std::string_view kNoRow = "none";

/// Any other fingerprint is "row", and then " NAME=VALUE" for each column, both as hashes of so many digits.
constexpr std::string_view kSomeRow = "row";
constexpr std::size_t kHashDigits = 8;
constexpr std::size_t kColumnBytes = 2 * kHashDigits + 2;

/// Columns that only one of the two has do not count, since another model may read other ones.
bool has_row_changed(std::string_view then, std::string_view now) {
  if (then == kNoRow || now == kNoRow) return then != now;
  for (std::size_t at = kSomeRow.size(); at + kColumnBytes <= then.size(); at += kColumnBytes) {
    const std::string_view column = then.substr(at, kColumnBytes);
    if (now.find(column.substr(0, kHashDigits + 2)) != now.npos && now.find(column) == now.npos) return true;
  }
  return false;
}

AttributeFile layout_of(const LogSpec& spec, AttributeOwner owner) {
  const AttributeFile& file = owner == kOfItems ? spec.items : spec.users;
  if (!file.path.empty()) return file;
  const LogFile& log = spec.logs[kMainLog];
  return {.read = {.ids = log.read.ids}, .key = log.keys[owner == kOfItems ? EventLines::kItem : EventLines::kUser]};
}

Json parse_journal_line(std::string_view line, const std::string& name, Index number) {
  Json json = Json::parse(shallow_json(std::string(line), name), nullptr, false);
  if (!json.is_object())
    throw InputError(fmt::format("{}:{}: the line is no JSON object.\n  Mend or remove it.", name, number));
  return json;
}

std::string text_in(const Json& line, const char* key) {
  return line.contains(key) && line[key].is_string() ? line[key] : "";
}

Time time_of_member(const Json& line, const char* key) {
  return text_in(line, key).empty() ? -kEndOfTime : *time_of_flag(key, text_in(line, key));
}

/// Adds the values of an object under their dotted names.
void add_posted_cells(const Json& object, const std::string& prefix,
                      std::map<std::string, AttributePost::Value>& cells) {
  const auto text_of = [](const Json& value) { return value.is_string() ? value.get<std::string>() : value.dump(); };
  for (const auto& [key, value] : object.items()) {
    if (prefix.empty() && PostedAttributes::is_own_key(key)) continue;
    if (value.is_object()) {
      add_posted_cells(value, prefix + key + ".", cells);
      continue;
    }
    AttributePost::Value own{.is_list = value.is_array()};
    for (const Json& item : value) {  // A plain value is its own one item, and null has none.
      if (!item.is_null()) own.texts.push_back(text_of(item));
    }
    if (!value.is_null() || !cells.contains(prefix + key)) cells[prefix + key] = std::move(own);
  }
}

/// Returns whether a column is one of those keys, or lies within one.
bool is_among_keys(const std::string& column, const Names& keys) {
  return std::ranges::any_of(
      keys, [&](const std::string& key) { return names_one_column(column, key) || column.starts_with(key + "."); });
}

/// Returns all that a line says but for its id and the model's columns.
AttributePost post_of_line(const Json& line) {
  AttributePost post{.since = time_of_member(line, kSinceKey),
                     .fingerprint_of_cells = text_in(line, kCellsFingerprintKey)};
  if (post.hash = text_in(line, kForgottenKey); !post.hash.empty()) {
    post.kind = AttributePost::kForget;
    post.past = {time_of_member(line, "_last_event"), time_of_member(line, "_request")};
  } else if (post.id = text_in(line, kDeletedKey); !post.id.empty()) {
    post.kind = AttributePost::kDelete;
  } else {
    add_posted_cells(line, "", post.cells);
  }
  return post;
}

/// Returns the keys that were posted, and leaves only their cells. The others' nulls are there for the file's header.
std::optional<Names> keep_given_cells(const Json& line, AttributePost& post) {
  if (!line.contains(PostedAttributes::kGivenKey)) return std::nullopt;
  Names keys;
  for (const Json& key : line[PostedAttributes::kGivenKey]) keys.push_back(key.is_string() ? key : "");
  std::erase_if(post.cells, [&](const auto& cell) { return !is_among_keys(cell.first, keys); });
  return keys;
}

}  // namespace

PostedAttributes::PostedAttributes(const EventStore& store, AttributeOwner owner)
    : store_(store), owner_(owner), layout_(layout_of(store.spec(), owner)) {
  std::map<std::string, Names> of_derived;
  const auto sources_of = [&](const ReadOptions& expression) {
    Names sources;
    for (const std::string& name : columns_in_expressions(expression)) {
      const Names& own = of_derived.contains(name) ? of_derived.at(name) : Names{name};
      sources.insert(sources.end(), own.begin(), own.end());
    }
    return sources;
  };
  for (const ColumnSetting& derived : layout_.read.derived) {
    Names sources = sources_of({.derived = {derived}});
    of_derived[derived.column] = std::move(sources);
  }
  sources_of_filter_ = sources_of({.where = layout_.read.where});
  for (const StoredColumn& column : layout_.columns)
    sources_.push_back(of_derived.contains(column.name) ? of_derived.at(column.name) : Names{column.name});
}

bool PostedAttributes::is_own_key(std::string_view key) {
  return std::ranges::count(std::array{kGivenKey, kRowFingerprintKey, kCellsFingerprintKey, kSinceKey, kDeletedKey,
                                       kForgottenKey, kStreamPlaceKey},
                            key) > 0;
}

std::string PostedAttributes::fingerprint_of(std::string_view id) const {
  const AttributeTable& table = store_.attributes(owner_);
  const Index code = (owner_ == kOfItems ? store_.items() : store_.users()).find(id);
  if (code == 0 || code > table.count_in_file || (owner_ == kOfUsers && store_.forgotten().find(id) != nullptr))
    return std::string(kNoRow);
  std::string fingerprint(kSomeRow);
  for (const StoredColumn& column : layout_.columns) {
    if (column.name == kVectorColumn) continue;  // It comes from another file.
    std::string value;
    for (Index element = 0; element < column.width; ++element) {
      const WordReader reader = store_.reader(
          {owner_ == kOfItems ? ValueSource::kItemAttribute : ValueSource::kUserAttribute, column, element},
          store_.log(kMainLog));
      const std::uint32_t word = table.words[code * table.width + reader.offset];
      if (!column.has_codes()) value += fmt::format("{} ", number_in(word));
      if (column.has_codes() && word > 0) value += reader.dictionary->id(word);
    }
    const std::string name = fmt::format("{} {}", column.name, static_cast<int>(column.kind));
    fingerprint += fmt::format(" {}={}", checksum(name).substr(0, kHashDigits), checksum(value).substr(0, kHashDigits));
  }
  return fingerprint;
}

void PostedAttributes::complete(const std::string& name, std::string& lines, Time usual_time) const {
  std::map<Index, std::pair<std::string, Time>> by_line;
  EventLines times(store_.spec().time_format);
  const std::vector<WantedColumn> wanted{
      {layout_.key}, {layout_.time.empty() ? kNoColumn : layout_.time, false}, {kFilteredColumn, false}};
  for_records(*json_lines_opener(name, lines, layout_.read)(wanted), [&](Record& record) {
    by_line[record.line()] = {std::string(id_of_cell(record, 0, record.cells[0])),
                              times.time(record, 1).value_or(usual_time)};
  });
  const TextBlock posted{std::exchange(lines, {})};
  for_lines(posted, [&](std::string_view line, Index number) {
    const auto& [id, since] = by_line[number];
    lines += fmt::format(R"({},"{}":"{}","{}":"{}")", line.substr(0, line.size() - 1), kRowFingerprintKey,
                         fingerprint_of(id), kSinceKey, time_text(since));
    if (owner_ == kOfItems && layout_.time.empty()) {
      const Json json = parse_journal_line(line, name, number);
      AttributePost post = post_of_line(json);
      keep_given_cells(json, post);
      lines += fmt::format(R"(,"{}":"{}")", kCellsFingerprintKey,
                           store_.sheet().fingerprint_of(store_.items().find(id), post));
    }
    lines += "}\n";
  });
}

std::string PostedAttributes::line_that_deletes(std::string_view item, Time since) const {
  return Json{{kDeletedKey, id_of_text(item, layout_.read.ids)}, {kSinceKey, time_text(since)}}.dump() + "\n";
}

std::string PostedAttributes::line_that_forgets(std::string_view user, ForgottenUsers::Past past) {
  Json line{{kForgottenKey, ForgottenUsers::hash_of(user)}, {"_request", time_text(past.request)}};
  if (past.last_event > -kEndOfTime) line["_last_event"] = time_text(past.last_event);
  return line.dump() + "\n";
}

std::vector<bool> PostedAttributes::columns_given_by(const Names& keys, const Record& record) const {
  std::vector<bool> is_given;
  for (const Names& sources : sources_) {
    const Index given =
        std::ranges::count_if(sources, [&](const std::string& source) { return is_among_keys(source, keys); });
    if (given > 0 && given < std::ssize(sources))
      record.refuse(fmt::format("{} is derived from {}, and only some of them are given",
                                layout_.columns[is_given.size()].name, fmt::join(sources, ", ")),
                    "Post them together.");
    is_given.push_back(given == std::ssize(sources));
  }
  return is_given;
}

AttributePosts PostedAttributes::parse(const std::string& name, const std::string& lines, Index first_line) const {
  struct Line {
    AttributePost post;
    std::optional<Names> keys;
    std::string fingerprint;
    bool holds = true;
  };
  std::map<Index, Line> by_number;
  std::string rows;  // The lines that set nothing are blank here, so that the others keep their numbers.
  Index number = std::max<Index>(first_line, 1);
  for (std::string_view rest = lines; !rest.empty(); rows += '\n', ++number) {
    const std::string_view text = take_line(rest);
    if (trimmed(text).empty()) continue;
    const Json json = parse_journal_line(text, name, number);
    Line& line = by_number[number] = {post_of_line(json), {}, text_in(json, kRowFingerprintKey)};
    line.keys = keep_given_cells(json, line.post);
    if (line.post.kind == AttributePost::kSet) rows += text;
  }

  std::vector<WantedColumn> wanted;
  want_columns(layout_.columns, wanted);
  for (WantedColumn& column : wanted) column.required = false;
  const std::size_t key = wanted.size();
  wanted.insert(wanted.end(), {{layout_.key}, {kFilteredColumn, false}});
  AttributePosts posts{owner_, Vocabularies(key)};
  const auto read_row = [&](Record& record) {
    auto& [post, keys, fingerprint, holds] = by_number.at(record.line());
    post.id = id_of_cell(record, key, record.cells[key]);
    if (post.id.empty()) record.refuse(layout_.key + " is empty", "Give each its id.");
    post.is_given = keys ? columns_given_by(*keys, record) : std::vector<bool>(key, true);
    for (std::size_t cell = 0; cell < key; ++cell) {
      post.words.resize(post.words.size() + layout_.columns[cell].width);
      store_cell(record, cell, layout_.columns[cell], posts.dictionaries[cell],
                 &post.words[post.words.size() - layout_.columns[cell].width]);
    }
    const bool is_filtered =
        !record.cells[key + 1].is_null() &&
        (!keys || std::ranges::all_of(sources_of_filter_,
                                      [own = *keys](const std::string& source) { return is_among_keys(source, own); }));
    holds = !is_filtered &&
            (fingerprint.empty() || !layout_.time.empty() || !has_row_changed(fingerprint, fingerprint_of(post.id)));
  };
  if (rows.find('{') != rows.npos)
    for_records(*json_lines_opener(name, rows, layout_.read, first_line)(wanted), read_row);
  for (auto& [own_number, line] : by_number) {
    if (line.holds && line.post.since < store_.spec().period.as_of.value_or(kEndOfTime))
      posts.all.push_back(std::move(line.post));
  }
  return posts;
}

std::vector<Path> journal_folders(const LogFile& log) {
  namespace fs = std::filesystem;
  std::set<Path> folders;
  for (const std::string& input : split_inputs(log.path)) {
    folders.insert(input);
    std::error_code no_folder;
    for (const Path& entry : fs::directory_iterator(input, no_folder)) folders.insert(entry);
  }
  for (const Path& part : list_parts(log.path)) {
    if (journal_part_number(part) > 0 && part != log.path) folders.insert(part.parent_path());
  }
  std::set<Path> journals;
  for (const Path& folder : folders) {
    std::error_code absent;
    if (std::ranges::any_of(PostedAttributes::kFiles,
                            [&](const char* file) { return fs::is_regular_file(folder / file, absent); }))
      journals.insert(fs::canonical(folder));
  }
  return {journals.begin(), journals.end()};
}

void read_forgotten_users(const Path& folder, ForgottenUsers& users) {
  const Path file = folder / PostedAttributes::kFiles[kOfUsers];
  if (!std::filesystem::exists(file)) return;
  const std::unique_ptr<TextSource> text = open_whole_requests(file);
  for (TextBlock block; text->next(block);) {
    for_lines(block, [&](std::string_view line, Index number) {
      if (line.find(kForgottenKey) == line.npos) return;
      const AttributePost post = post_of_line(parse_journal_line(line, file.string(), number));
      if (post.kind == AttributePost::kForget) users.add(post.hash, post.past);
    });
  }
}

}  // namespace din
