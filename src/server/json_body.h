#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace din {

/// A value of a request's body. A number keeps its own text, so that an id of any size stays exact.
struct JsonValue {
  enum Kind { kNull, kBoolean, kNumber, kText, kList, kObject };

  /// Returns a member, or null if it is absent or null.
  const JsonValue* find(std::string_view name) const;

  /// Throws InputError, calling the value `name`, unless it is of that kind.
  const JsonValue& require(Kind wanted, std::string_view name) const;

  /// Returns a member of that kind, and throws InputError if there is none.
  const JsonValue& member(std::string_view name, Kind wanted) const;

  /// Throws InputError unless it is text or a number, and not empty.
  std::string_view id(std::string_view name) const;

  /// Appends it as JSON on one line.
  void append_to(std::string& json) const;

  Kind kind = kNull;
  std::string_view key;  // if it is a member
  std::string_view text;
  std::vector<JsonValue> items;  // or members
};

/// A body that holds one JSON object, all of which has been checked.
class JsonBody {
 public:
  static constexpr int kDeepest = 8;

  /// Throws InputError, or a Refusal if it nests too deeply.
  explicit JsonBody(std::string_view text);
  ~JsonBody();
  JsonBody(const JsonBody&) = delete;
  JsonBody& operator=(const JsonBody&) = delete;

  const JsonValue& root() const { return root_; }

 private:
  struct Memory;

  std::unique_ptr<Memory> memory_;  // that the values point into
  JsonValue root_;
};

/// Appends UTF-8 text in quotes.
void append_json_text(std::string_view text, std::string& json);

/// Appends the fewest digits that read back as that float, or null if it is not finite.
void append_json_number(float number, std::string& json);

}  // namespace din
