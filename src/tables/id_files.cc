#include "tables/id_files.h"

#include <charconv>
#include <cmath>

#include "core/errors.h"
#include "core/log.h"
#include "data/formats/record.h"
#include "io/text.h"

namespace din {
namespace {

/// Calls `visit(line, number)` for each line that is not blank.
template <class Visit>
void for_file_lines(const Path& path, const std::string& encoding, const Visit& visit) {
  const std::unique_ptr<TextSource> source = open_text(path, encoding);
  for (TextBlock block; source->next(block);) for_lines(block, visit);
}

void add_new_id(std::string_view text, const Path& path, Index line, IdRule rule, Vocabulary& ids) {
  const Index before = ids.size();
  const std::string id = unescaped(id_of_text(text, rule));
  if (!id.empty() && ids.add(id) > before) return;
  throw InputError(fmt::format("{}:{}: the id {} is empty or occurs twice.\n  Give each id one line.", path.string(),
                               line, quote(id)));
}

void require_ids(const Vocabulary& ids, const Path& path) {
  if (ids.size() == 0)
    throw InputError(fmt::format("{}: the file has no ids.\n  Check the step that wrote it.", path.string()));
}

/// Appends the numbers of `text`, and returns the first word that is none, if any.
std::string_view append_numbers(std::string_view text, std::vector<float>& values) {
  constexpr std::string_view kSeparators = " \t,";
  for (std::size_t begin = 0; (begin = text.find_first_not_of(kSeparators, begin)) != text.npos;) {
    const std::string_view word = text.substr(begin, text.find_first_of(kSeparators, begin) - begin);
    double value = NAN;
    const char* end = std::from_chars(word.data(), word.data() + word.size(), value).ptr;
    if (end != word.data() + word.size() || !std::isfinite(static_cast<float>(value))) return word;
    values.push_back(static_cast<float>(value));
    begin += word.size();
  }
  return {};
}

}  // namespace

Vocabulary listed_ids(const TableSpec& spec, const ReadOptions& read) {
  Vocabulary ids;
  for (Index id = 0; id < spec.size; ++id) ids.add(std::to_string(id));
  if (spec.vocabulary.empty()) return ids;
  for_file_lines(spec.vocabulary, read.encoding, [&](std::string_view line, Index number) {
    add_new_id(line, spec.vocabulary, number, read.ids, ids);
  });
  require_ids(ids, spec.vocabulary);
  return ids;
}

Vectors read_vectors(const TableSpec& spec, const ReadOptions& read) {
  Vectors vectors;
  bool first = true;
  for_file_lines(spec.vectors, read.encoding, [&](std::string_view line, Index number) {
    const std::string_view id = line.substr(0, line.find(line.find('\t') != line.npos ? '\t' : ' '));
    std::vector<float> values;
    const std::string_view bad = append_numbers(line.substr(id.size()), values);
    const bool counts_the_rest = spec.dim > 1 && values == std::vector{static_cast<float>(spec.dim)};
    if (std::exchange(first, false) && counts_the_rest) return;  // word2vec's "COUNT DIM"
    if (!bad.empty() || std::ssize(values) != spec.dim) {
      throw InputError(fmt::format(
          "{}:{}: {}.\n  Each line holds an id, a TAB or a space, and as many numbers as \"tables.{}.dim\", which is "
          "{}.",
          spec.vectors.string(), number,
          bad.empty() ? fmt::format("the line has {} numbers", values.size()) : quote(bad) + " is not a finite number",
          spec.name, spec.dim));
    }
    add_new_id(id, spec.vectors, number, read.ids, vectors.ids);
    vectors.values.insert(vectors.values.end(), values.begin(), values.end());
  });
  require_ids(vectors.ids, spec.vectors);
  return vectors;
}

}  // namespace din
