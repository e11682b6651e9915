#pragma once

#include <deque>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor.h"
#include "io/files.h"

namespace din {

using Json = nlohmann::ordered_json;

/// A config as JSON, and what its readers have made of it so far.
struct Document {
  /// One object of the config, and the keys that anybody has asked it for.
  struct Visit {
    const Json* given;
    std::string prefix;
    std::vector<std::string> asked;
  };

  std::string file;
  Path folder;  // where its data.dir starts
  Json given;
  Json resolved;
  std::vector<std::string> set_keys;  // those that came from --set
  std::deque<Visit> visits;
};

/// Throws InputError for the first key that no reader has asked for, and suggests the nearest that one has. So a key is
/// declared in one place: where it is read. Call it once the whole document has been read.
void require_known_keys(const Document& document);

struct IntegerRange {
  Index least = 1;
  Index most = Index{1} << 40;
};

struct NumberRange {
  double least = 0;
  double most = 1e30;
  bool without_least = false;
  bool without_most = false;
};

inline constexpr NumberRange kBelowOne{.most = 1, .without_most = true};

/// One object of a config. Each getter checks a key's type and range, and notes the value, given or default, in the
/// resolved document. A getter without a default requires its key. Every failure throws InputError with the full key.
class Section {
 public:
  using Names = std::vector<std::string>;

  /// The whole document.
  explicit Section(Document& document) : Section(document, &document.given, Json::json_pointer(), "", false) {}

  /// An absent object is an empty one.
  Section section(const std::string& key) const { return child(key, false); }
  /// Returns an object whose keys the user chooses.
  Section free_section(const std::string& key) const { return child(key, true); }
  /// Returns the objects of a list.
  std::vector<Section> sections(const std::string& key) const;

  Names keys() const;
  /// Whether the key is given, and not as null.
  bool has(const std::string& key) const;
  bool is_null(const std::string& key) const { return !has(key) && given_->contains(key); }
  void require(const std::string& key) const;
  /// The full key in quotes, as messages show it.
  std::string describe(const std::string& key) const;
  const Json& given(const std::string& key) const { return given_->at(key); }
  bool is_text(const std::string& key) const { return has(key) && given_->at(key).is_string(); }

  Index integer(const std::string& key, std::optional<Index> otherwise, IntegerRange range = {}) const;
  std::optional<Index> optional_integer(const std::string& key, IntegerRange range = {}) const;
  std::vector<Index> integers(const std::string& key, const std::vector<Index>& otherwise, IntegerRange range) const;
  double number(const std::string& key, double otherwise, NumberRange range = {}) const;
  bool boolean(const std::string& key, bool otherwise) const;
  /// Returns a list of texts, which is empty if the key is absent.
  Names texts(const std::string& key) const;
  /// Never empty.
  std::string text(const std::string& key, const std::optional<std::string>& otherwise = {}) const;
  /// Empty if absent or null.
  std::string optional_text(const std::string& key) const;
  /// The index of the key's text among `names`.
  std::size_t one_of(const std::string& key, const Names& names, std::optional<std::size_t> otherwise = {}) const;

  /// `names` are in the order of the enumeration.
  template <class Enum>
  Enum choice(const std::string& key, const Names& names, Enum otherwise) const {
    return static_cast<Enum>(one_of(key, names, static_cast<std::size_t>(otherwise)));
  }

  void resolve(const std::string& key, Json value) const { resolved()[key] = std::move(value); }
  void leave_out(const std::string& key) const { resolved().erase(key); }
  /// Warns of each of `keys` that is given.
  void unused(const Names& keys, std::string_view reason) const;
  /// `complaint` goes on from the key's name, as in "must be a list.".
  [[noreturn]] void refuse(const std::string& key, std::string_view complaint) const;

 private:
  Section(Document& document, const Json* given, Json::json_pointer pointer, std::string prefix, bool is_free);

  Section child(const std::string& key, bool is_free) const;
  /// Notes that the key is known, and returns whether it is given, perhaps as null.
  bool ask_for(const std::string& key) const;
  /// Returns this section's object in the resolved document.
  Json& resolved() const;
  /// The given value, or `otherwise`.
  Json value(const std::string& key, const Json& otherwise) const;
  [[noreturn]] void refuse_value(const std::string& key, const Json& found, std::string_view expected) const;
  Index checked_integer(const std::string& key, const Json& found, IntegerRange range) const;

  Document* document_;
  const Json* given_;
  Json::json_pointer pointer_;
  std::string prefix_;
  Document::Visit* visit_;                   // It is null if the user chooses the keys.
  mutable std::size_t place_in_parent_ = 0;  // where resolved() last found the object
};

}  // namespace din
