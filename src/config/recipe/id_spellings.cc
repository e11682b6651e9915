#include "config/recipe/id_spellings.h"

#include <unordered_map>
#include <unordered_set>

#include "core/log.h"
#include "data/formats/numbers.h"
#include "data/formats/readers.h"

namespace din {
namespace {

/// Most accents that are characters of their own, from U+0300 on, start with this byte.
bool has_combining_accent(std::string_view text) { return text.find('\xCC') != text.npos; }

/// Returns a word without what people vary as they type: letter case, a final period and full-width letters.
std::string plain_word(std::string_view id) {
  if (id.ends_with('.')) id.remove_suffix(1);
  std::string word;
  for (std::size_t at = 0; at < id.size(); ++at) {
    const bool is_wide = at + 2 < id.size() && (id.substr(at, 2) == "\xEF\xBC" || id.substr(at, 2) == "\xEF\xBD");
    word += is_wide ? static_cast<char>(0x20 + (id[at + 1] & 1) * 0x40 + (id[at + 2] & 0x3F)) : id[at];
    if (is_wide) at += 2;
  }
  return lower_case(word);
}

/// Returns the text with a ? for each Latin letter that has an accent, whether that is a character of its own or not.
std::string without_accented_letters(std::string_view text) {
  std::string rest;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool is_accent = has_combining_accent(text.substr(at, 1));
    const bool is_accented = text[at] == '\xC3' || text[at] == '\xC4' || text[at] == '\xC5';
    if (is_accent && !rest.empty()) rest.pop_back();
    rest += is_accent || is_accented ? '?' : text[at];
    if (is_accent || is_accented) ++at;
  }
  return rest;
}

/// Returns an id without marks for thousands, and a whole number without zeros in front.
std::string plain_key(std::string_view id) {
  std::string key = without_thousands(id, '.').value_or(without_thousands(id, ',').value_or(std::string(id)));
  if (key.find_first_not_of("0123456789") == key.npos && !key.empty())
    key.erase(0, std::min(key.find_first_not_of('0'), key.size() - 1));
  return key;
}

}  // namespace

void warn_of_twins(const std::string& path, const std::string& column, const Vocabulary& ids) {
  std::unordered_map<std::string, std::string_view> first_ids;
  for (Index code = 1; code <= ids.size(); ++code) {
    const std::string_view id = ids.id(code);
    const std::string word = plain_word(id);
    const std::string_view twin = first_ids.emplace(without_accented_letters(word), id).first->second;
    if (plain_word(twin) != word && has_combining_accent(twin) == has_combining_accent(id)) continue;
    if (id_of_text(twin, IdRule::kByValue) == id_of_text(id, IdRule::kByValue)) continue;
    log_warning("{}: {} has both {} and {}, which are taken as two ids.\n  If they mean the same, spell them alike.",
                path, column, quote(twin), quote(id));
    return;
  }
}

void require_keys_alike(const std::string& log, const Vocabulary& in_log, const std::string& table,
                        const Vocabulary& in_table) {
  std::unordered_set<std::string> exact;
  std::unordered_map<std::string, std::string_view> plain;
  for (Index code = 1; code <= in_table.size(); ++code) {
    exact.insert(id_of_text(in_table.id(code), IdRule::kByValue));
    plain.emplace(plain_key(in_table.id(code)), in_table.id(code));
  }
  Index alike = 0;
  std::vector<std::string_view> unlike;
  for (Index code = 1; code <= in_log.size(); ++code) {
    if (exact.contains(id_of_text(in_log.id(code), IdRule::kByValue))) {
      ++alike;
    } else if (plain.contains(plain_key(in_log.id(code)))) {
      unlike.push_back(in_log.id(code));
    }
  }
  if (9 * std::ssize(unlike) <= alike) return;
  throw InputError(
      fmt::format("{}: it has the id {} where {} has {}, so its rows would not be found.\n  Write the ids "
                  "alike in both files. A spreadsheet keeps them as they are in a column of text.",
                  table, quote(plain.at(plain_key(unlike[0]))), log, quote(unlike[0])));
}

}  // namespace din
