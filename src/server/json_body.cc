#include "server/json_body.h"

#include <simdjson.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/errors.h"
#include "core/log.h"
#include "data/formats/encoders.h"
#include "data/formats/record.h"
#include "server/message.h"

namespace din {
namespace {

namespace ondemand = simdjson::ondemand;

constexpr std::array kKindNames{"null", "true or false", "a number", "text", "a list", "an object"};

[[noreturn]] void refuse_body(simdjson::error_code error) {
  throw InputError(fmt::format("the body is not one whole JSON object.\n  {}", simdjson::error_message(error)));
}

template <class Result>
Result valid(simdjson::simdjson_result<Result>&& result) {
  if (result.error() != simdjson::SUCCESS) refuse_body(result.error());
  return std::move(result).value_unsafe();
}

void read_value(ondemand::value value, int depth, JsonValue& target);

void read_members(ondemand::object object, int depth, JsonValue& target) {
  target.kind = JsonValue::kObject;
  std::vector<std::string_view> keys;
  for (auto member : object) {
    ondemand::field field = valid(std::move(member));
    JsonValue& own = target.items.emplace_back();
    own.key = keys.emplace_back(valid(field.unescaped_key()));
    read_value(field.value(), depth + 1, own);
  }
  std::sort(keys.begin(), keys.end());
  if (const auto twice = std::adjacent_find(keys.begin(), keys.end()); twice != keys.end())
    throw InputError(fmt::format("the key {} occurs twice.\n  Remove one.", quote(*twice)));
}

void read_value(ondemand::value value, int depth, JsonValue& target) {
  if (trimmed(value.raw_json_token()) == "NaN") {  // Python's clients write a missing number so.
    target.text = "null";
    return;
  }
  const ondemand::json_type type = valid(value.type());
  if (type == ondemand::json_type::object || type == ondemand::json_type::array) {
    if (depth > JsonBody::kDeepest)
      throw Refusal(kTooLarge, fmt::format("the body nests more than {} deep.", JsonBody::kDeepest));
    if (type == ondemand::json_type::object) return read_members(valid(value.get_object()), depth, target);
    target.kind = JsonValue::kList;
    for (auto item : valid(value.get_array()))
      read_value(valid(simdjson::simdjson_result<ondemand::value>(item)), depth + 1, target.items.emplace_back());
    return;
  }
  if (type == ondemand::json_type::string) {
    target.kind = JsonValue::kText;
    target.text = valid(value.get_string());
    return;
  }
  target.text = trimmed(value.raw_json_token());
  if (type == ondemand::json_type::number) {
    target.kind = JsonValue::kNumber;
    valid(value.get_double());
  } else if (target.text == "true" || target.text == "false") {
    target.kind = JsonValue::kBoolean;
  } else if (target.text != "null") {
    refuse_body(simdjson::TAPE_ERROR);
  }
}

}  // namespace

const JsonValue* JsonValue::find(std::string_view name) const {
  const auto found = std::ranges::find(items, name, &JsonValue::key);
  return kind == kObject && found != items.end() && found->kind != kNull ? &*found : nullptr;
}

const JsonValue& JsonValue::require(Kind wanted, std::string_view name) const {
  if (kind != wanted)
    throw InputError(fmt::format("{} must be {}, and is {}.", name, kKindNames[wanted], kKindNames[kind]));
  return *this;
}

const JsonValue& JsonValue::member(std::string_view name, Kind wanted) const {
  const JsonValue* found = find(name);
  if (found == nullptr)
    throw InputError(fmt::format("the key {} is missing.\n  Give it {}.", quote(name), kKindNames[wanted]));
  return found->require(wanted, quote(name));
}

std::string_view JsonValue::id(std::string_view name) const {
  if (kind != kNumber && kind != kText)
    throw InputError(fmt::format("{} must be text or a number, and is {}.", name, kKindNames[kind]));
  if (text.empty()) throw InputError(fmt::format("{} is empty.", name));
  return text;
}

void JsonValue::append_to(std::string& json) const {
  if (kind == kText) return append_json_text(text, json);
  if (kind != kList && kind != kObject) {
    json += text;
    return;
  }
  json += kind == kList ? '[' : '{';
  for (const JsonValue& item : items) {
    if (&item != items.data()) json += ',';
    if (kind == kObject) {
      append_json_text(item.key, json);
      json += ':';
    }
    item.append_to(json);
  }
  json += kind == kList ? ']' : '}';
}

struct JsonBody::Memory {
  simdjson::padded_string text;
  ondemand::parser parser;
};

JsonBody::JsonBody(std::string_view text) : memory_(new Memory{simdjson::padded_string(text), ondemand::parser()}) {
  ondemand::document document = valid(memory_->parser.iterate(memory_->text));
  read_members(valid(document.get_object()), 1, root_);
  if (document.current_location().error() != simdjson::OUT_OF_BOUNDS) refuse_body(simdjson::TRAILING_CONTENT);
}

JsonBody::~JsonBody() = default;

void append_json_text(std::string_view text, std::string& json) {
  const auto is_plain = [](unsigned char letter) {
    return letter >= ' ' && letter < 0x7F && letter != '"' && letter != '\\';
  };
  if (std::ranges::all_of(text, is_plain)) {
    (json += '"').append(text) += '"';
  } else {
    json += lenient_json_string(text);
  }
}

void append_json_number(float number, std::string& json) {
  std::array<char, 32> digits{};
  json += std::isfinite(number)
              ? std::string_view(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr)
              : "null";
}

}  // namespace din
