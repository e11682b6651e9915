#include "io/section.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "core/log.h"

namespace din {

namespace {

/// Returns din's key for what other tools call `key`, or keep in another section.
std::string key_under_another_name(const std::string& key) {
  if (key == "lr" || key == "learning_rate") return "optimizer.lr";
  if (key == "weight_decay" || key == "clip_norm" || key == "schedule") return "optimizer." + key;
  if (key == "epochs" || key == "num_epochs" || key == "max_epochs") return "train.epochs";
  return key == "batch_size" ? "train.batch_size" : "";
}

std::string describe_key(const Document& document, const std::string& path) {
  const auto sets_it = [&](const std::string& set) { return set == path || set.starts_with(path + "."); };
  return quote(path) +
         (std::any_of(document.set_keys.begin(), document.set_keys.end(), sets_it) ? " (from --set)" : "");
}

/// Returns the given keys of an object that nobody has asked for.
std::vector<std::string> unasked_keys(const Document::Visit& visit) {
  std::vector<std::string> keys;
  for (const auto& item : visit.given->items()) {
    if (std::find(visit.asked.begin(), visit.asked.end(), item.key()) == visit.asked.end()) keys.push_back(item.key());
  }
  return keys;
}

[[noreturn]] void refuse_unknown_key(const Document& document, const std::string& path, const std::string& advice) {
  throw InputError(fmt::format("{}: unknown key {}.{}", document.file, describe_key(document, path), advice));
}

}  // namespace

void require_known_keys(const Document& document) {
  for (const Document::Visit& visit : document.visits) {
    const std::vector<std::string> unknown = unasked_keys(visit);
    if (unknown.empty()) continue;
    const std::string meant = key_under_another_name(unknown[0]);
    refuse_unknown_key(
        document, visit.prefix + unknown[0],
        meant.empty() ? suggest(unknown[0], visit.asked, visit.prefix) : fmt::format(" Did you mean \"{}\"?", meant));
  }
}

Section::Section(Document& document, const Json* given, Json::json_pointer pointer, std::string prefix, bool is_free)
    : document_(&document),
      given_(given),
      pointer_(std::move(pointer)),
      prefix_(std::move(prefix)),
      visit_(is_free ? nullptr : &document.visits.emplace_back(Document::Visit{given, prefix_})) {
  document.resolved[pointer_] = Json::object();
}

bool Section::ask_for(const std::string& key) const {
  if (visit_ != nullptr && std::find(visit_->asked.begin(), visit_->asked.end(), key) == visit_->asked.end())
    visit_->asked.push_back(key);
  return given_->contains(key);
}

// An ordered object is searched key by key, which for each key of each of many tables would be quadratic.
Json& Section::resolved() const {
  if (pointer_.empty()) return document_->resolved;
  Json& parent = document_->resolved[pointer_.parent_pointer()];
  if (!parent.is_object()) return document_->resolved[pointer_];
  auto& members = parent.get_ref<Json::object_t&>();
  if (place_in_parent_ >= members.size() || members.data()[place_in_parent_].first != pointer_.back())
    place_in_parent_ = members.emplace(pointer_.back(), Json::object()).first - members.begin();
  return members.data()[place_in_parent_].second;
}

Section Section::child(const std::string& key, bool is_free) const {
  static const Json kEmpty = Json::object();
  const Json& found = ask_for(key) ? given_->at(key) : kEmpty;
  if (!found.is_object()) refuse_value(key, found, "an object, in braces");
  return {*document_, &found, pointer_ / key, prefix_ + key + ".", is_free};
}

std::vector<Section> Section::sections(const std::string& key) const {
  resolve(key, Json::array());
  if (!ask_for(key)) return {};
  const Json& list = given_->at(key);
  if (!list.is_array()) refuse_value(key, list, "a list, in square brackets");
  std::vector<Section> entries;
  for (std::size_t index = 0; index < list.size(); ++index) {
    const std::string entry = fmt::format("{}[{}]", key, index);
    if (!list[index].is_object()) refuse_value(entry, list[index], "an object, in braces");
    entries.push_back({*document_, &list[index], pointer_ / key / index, prefix_ + entry + ".", false});
  }
  return entries;
}

Section::Names Section::keys() const {
  Names names;
  for (const auto& item : given_->items()) names.push_back(item.key());
  return names;
}

bool Section::has(const std::string& key) const { return ask_for(key) && !given_->at(key).is_null(); }

void Section::require(const std::string& key) const {
  if (!has(key)) refuse(key, "is missing, and has no default.\n  docs/reference/config.md describes it.");
}

std::string Section::describe(const std::string& key) const { return describe_key(*document_, prefix_ + key); }

void Section::refuse(const std::string& key, std::string_view complaint) const {
  // If a key is missing because it is misspelt, that is the cause to name. A word in the plural is another key.
  if (visit_ != nullptr && !given_->contains(key)) {
    for (const std::string& other : unasked_keys(*visit_)) {
      if (edit_distance(other, key) <= 2 && other != key + "s")
        refuse_unknown_key(*document_, prefix_ + other, suggest(other, {key}, prefix_));
    }
  }
  throw InputError(fmt::format("{}: {} {}", document_->file, describe(key), complaint));
}

void Section::refuse_value(const std::string& key, const Json& found, std::string_view expected) const {
  const std::string shown =
      found.is_string() ? "the text " + quote(found.get<std::string>()) : found.dump(-1, ' ', true);
  refuse(key, fmt::format("must be {}, but is {:.80}.", expected, shown));
}

void Section::unused(const Names& keys, std::string_view reason) const {
  for (const std::string& key : keys) {
    if (has(key)) log_warning("{}: {} has no effect: {}.", document_->file, describe(key), reason);
  }
}

Json Section::value(const std::string& key, const Json& otherwise) const {
  if (otherwise.is_null()) require(key);
  Json found = ask_for(key) ? given_->at(key) : otherwise;
  resolve(key, found);
  return found;
}

Index Section::checked_integer(const std::string& key, const Json& found, IntegerRange range) const {
  const double number = found.is_number() ? found.get<double>() : std::nan("");
  if (number != std::floor(number) || number < static_cast<double>(range.least) ||
      number > static_cast<double>(range.most)) {
    refuse_value(key, found, fmt::format("a whole number from {} to {}", range.least, range.most));
  }
  return static_cast<Index>(number);
}

Index Section::integer(const std::string& key, std::optional<Index> otherwise, IntegerRange range) const {
  return checked_integer(key, value(key, otherwise ? Json(*otherwise) : Json()), range);
}

std::optional<Index> Section::optional_integer(const std::string& key, IntegerRange range) const {
  resolve(key, nullptr);
  return has(key) ? std::optional(integer(key, {}, range)) : std::nullopt;
}

std::vector<Index> Section::integers(const std::string& key, const std::vector<Index>& otherwise,
                                     IntegerRange range) const {
  const Json list = value(key, otherwise);
  if (!list.is_array()) refuse_value(key, list, "a list of whole numbers, such as [80, 40]");
  std::vector<Index> numbers;
  for (const Json& entry : list)
    numbers.push_back(checked_integer(fmt::format("{}[{}]", key, numbers.size()), entry, range));
  return numbers;
}

double Section::number(const std::string& key, double otherwise, NumberRange range) const {
  const Json found = value(key, otherwise);
  const double number = found.is_number() ? found.get<double>() : std::nan("");
  const bool high_enough = range.without_least ? number > range.least : number >= range.least;
  const bool low_enough = range.without_most ? number < range.most : number <= range.most;
  if (!high_enough || !low_enough) {
    refuse_value(key, found,
                 fmt::format("a number {} {} and {} {}", range.without_least ? "above" : "of at least", range.least,
                             range.without_most ? "below" : "at most", range.most));
  }
  return number;
}

bool Section::boolean(const std::string& key, bool otherwise) const {
  const Json found = value(key, otherwise);
  if (!found.is_boolean()) refuse_value(key, found, "true or false");
  return found.get<bool>();
}

std::string Section::text(const std::string& key, const std::optional<std::string>& otherwise) const {
  const Json found = value(key, otherwise ? Json(*otherwise) : Json());
  if (!found.is_string() || found.get<std::string>().empty()) refuse_value(key, found, "some text, in double quotes");
  return found.get<std::string>();
}

Section::Names Section::texts(const std::string& key) const {
  if (!has(key)) return {};
  const Json list = value(key, Json());
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), [](const Json& entry) { return entry.is_string(); }))
    refuse_value(key, list, "a list of names, such as [\"a\", \"b\"]");
  return list;
}

std::string Section::optional_text(const std::string& key) const {
  resolve(key, nullptr);
  return has(key) ? text(key) : "";
}

std::size_t Section::one_of(const std::string& key, const Names& names, std::optional<std::size_t> otherwise) const {
  const std::string name = text(key, otherwise ? std::optional(names[*otherwise]) : std::nullopt);
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) refuse(key, fmt::format("cannot be {}.{}", quote(name), suggest(name, names)));
  return found - names.begin();
}

}  // namespace din
