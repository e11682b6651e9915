#include "config/document.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "config/shipped.h"
#include "core/errors.h"
#include "core/log.h"

namespace din {
namespace {

constexpr int kDeepest = 32;

/// The library lets a repeated key win in silence, and copies nested values by recursion. This refuses both hazards.
Json parse_strictly(const std::string& text, const std::string& file) {
  std::vector<std::set<std::string>> keys;
  return Json::parse(text, [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > kDeepest) throw InputError(fmt::format("{}: values nest more than {} deep.", file, kDeepest));
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key && !keys.back().insert(parsed.get<std::string>()).second) {
      throw InputError(fmt::format("{}: the key {} occurs twice in one object.\n  Keep one.", file, parsed.dump()));
    }
    return true;
  });
}

Json parse_file(const std::string& text, const std::string& file) {
  try {
    return parse_strictly(text, file);
  } catch (const Json::parse_error& error) {
    const std::string_view read = std::string_view(text).substr(0, error.byte - 1);
    const std::string_view message = error.what();
    throw InputError(
        fmt::format("{}:{}: not valid JSON: {}.\n  A config is UTF-8, with double quotes, no comments and "
                    "no comma before a closing bracket.",
                    file, 1 + std::count(read.begin(), read.end(), '\n'), message.substr(message.find(": ") + 2, 200)));
  } catch (const Json::exception& error) {
    throw InputError(fmt::format("{}: not valid JSON: {}.", file, error.what()));
  }
}

Json& child_of(Json& parent, const std::string& key, const std::string& setting) {
  if (parent.is_object() || parent.is_null()) return parent[key];
  std::size_t index = 0;
  const char* end = key.data() + key.size();
  const std::from_chars_result number = std::from_chars(key.data(), end, index);
  if (parent.is_array() && number.ec == std::errc() && number.ptr == end && index <= parent.size())
    return parent[index];
  throw InputError(
      fmt::format("--set {}: there is no {} within {}.\n  A list's entries count from 0, as in "
                  "histories.0.max_length=50.",
                  setting, quote(key), parent.is_array() ? "this list" : "a plain value"));
}

void apply(const std::string& setting, Document& document) {
  const std::size_t equals = setting.find('=');
  if (equals == 0 || equals == setting.npos) {
    throw InputError(fmt::format("--set {}: expected KEY.PATH=VALUE, such as train.epochs=5.", setting));
  }
  const std::string value = setting.substr(equals + 1);
  const std::string key = setting.substr(0, equals);
  try {
    static_cast<void>(Json(setting).dump());
  } catch (const Json::type_error&) {
    throw InputError(fmt::format("--set {}: the text is not UTF-8.", quote(setting)));
  }
  Json* node = &document.given;
  std::string path;
  int depth = 0;
  for (std::size_t begin = 0; (begin = key.find_first_not_of(".[]", begin)) != key.npos;) {
    const std::string part = key.substr(begin, key.find_first_of(".[]", begin) - begin);
    if (++depth > kDeepest) throw InputError(fmt::format("--set {}: the key has too many parts.", quote(key)));
    path += node->is_array() ? fmt::format("[{}]", part) : fmt::format("{}{}", path.empty() ? "" : ".", part);
    node = &child_of(*node, part, setting);
    begin += part.size();
  }
  *node = Json::accept(value) ? parse_strictly(value, "--set " + key) : Json(value);
  document.set_keys.push_back(path);
}

}  // namespace

Document read_document(const ConfigOptions& options) {
  Document document{options.file, {}, {}, Json::object(), {}};
  const auto shipped = shipped_configs().find(options.file);
  if (!options.text.empty()) {
    document.given = parse_file(options.text, options.file);
  } else if (std::filesystem::exists(options.file)) {
    document.folder = Path(options.file).parent_path();
    document.given = parse_file(read_file(options.file), options.file);
  } else if (shipped != shipped_configs().end()) {
    document.given = parse_file(std::string(shipped->second), options.file);
  } else {
    std::vector<std::string> names;
    for (const auto& [name, text] : shipped_configs()) names.push_back(name);
    throw InputError(fmt::format("{}: no such file, and no shipped config has that name.{}", options.file,
                                 suggest(options.file, names)));
  }
  if (!document.given.is_object()) throw InputError(fmt::format("{}: a config is a JSON object.", options.file));
  for (const std::string& setting : options.sets) apply(setting, document);
  return document;
}

}  // namespace din
