#include "server/request_rules.h"

#include <charconv>
#include <cmath>

#include "core/log.h"
#include "server/message.h"

namespace din {
namespace {

constexpr Index kMostConditions = 32;
constexpr Index kMostCaps = 8;

ItemCondition::Operand operand_of(const JsonValue& value, const std::string& name) {
  if (value.kind == JsonValue::kNull) return {};
  if (value.kind == JsonValue::kBoolean) return {std::string(value.text), value.text == "true" ? 1.0 : 0.0};
  return {std::string(value.id(name)), value.kind == JsonValue::kNumber ? number_of(value, name) : NAN};
}

ItemCondition condition_of(std::string_view column, ItemCondition::Test test, const JsonValue& value) {
  const std::string name = fmt::format("a value for {} in \"where\"", quote(column));
  ItemCondition condition{std::string(column), test};
  if (test > ItemCondition::kNot) {
    ItemCondition::Operand& bound =
        condition.operands.emplace_back(ItemCondition::Operand{std::string(value.id(name))});
    // Text would put 100 before 20, so a bound that reads as a number is one.
    if (const ParsedNumber parsed = parse_number(bound.text, false); parsed.fault == ParsedNumber::kNone)
      bound.number = parsed.value;
    if (value.kind == JsonValue::kNumber) bound.number = number_of(value, name);
    return condition;
  }
  for (const JsonValue& one : value.kind == JsonValue::kList ? std::span(value.items) : std::span(&value, 1))
    condition.operands.push_back(operand_of(one, name));
  return condition;
}

void read_conditions(const JsonValue& where, Index most_values, std::vector<ItemCondition>& conditions) {
  static const Names kOperators{"in", "not", "lt", "le", "gt", "ge"};  // by ItemCondition::Test
  for (const JsonValue& column : where.require(JsonValue::kObject, "\"where\"").items) {
    if (column.kind != JsonValue::kObject) {
      conditions.push_back(condition_of(column.key, ItemCondition::kIn, column));
      continue;
    }
    if (column.items.empty())
      throw InputError(
          fmt::format("\"where\" has no operator for {}.\n  Write one, as in {{\"lt\": 20}}.", quote(column.key)));
    for (const JsonValue& test : column.items) {
      const auto found = std::ranges::find(kOperators, test.key);
      if (found == kOperators.end())
        throw InputError(fmt::format("unknown operator {} for {} in \"where\".{}", quote(test.key), quote(column.key),
                                     suggest(test.key, kOperators)));
      conditions.push_back(
          condition_of(column.key, static_cast<ItemCondition::Test>(found - kOperators.begin()), test));
    }
  }
  require_at_most(std::ssize(conditions), kMostConditions, "conditions");
  Index values = 0;
  for (const ItemCondition& condition : conditions) values += std::ssize(condition.operands);
  require_at_most(values, std::max(most_values, kMostConditions), "values in its conditions");
}

}  // namespace

double number_of(const JsonValue& value, std::string_view name) {
  const std::string_view text = value.require(JsonValue::kNumber, name).text;
  double number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

Index whole_number_of(const JsonValue& value, const std::string& name, Index least) {
  const double number = number_of(value, name);
  if (number < static_cast<double>(least) || number != std::floor(number))
    throw InputError(fmt::format("{} is {}, and must be a whole number from {} on.", name, value.text, least));
  return static_cast<Index>(std::min(number, 0x1p53));
}

void require_at_most(Index count, Index limit, std::string_view things) {
  if (count > limit)
    throw Refusal(kTooLarge, fmt::format("the request has {} {}, and the limit is {}.", count, things, limit));
}

void read_request_rules(const JsonValue& body, Index most_values, RecommendOptions& options) {
  if (const JsonValue* where = body.find("where")) read_conditions(*where, most_values, options.conditions);
  if (const JsonValue* caps = body.find("cap")) {
    require_at_most(std::ssize(caps->require(JsonValue::kObject, "\"cap\"").items), kMostCaps, "caps");
    for (const JsonValue& cap : caps->items)
      options.caps.push_back({std::string(cap.key), whole_number_of(cap, "the cap of " + quote(cap.key), 1)});
  }
  if (const JsonValue* offset = body.find("offset")) options.offset = whole_number_of(*offset, "\"offset\"", 0);
}

}  // namespace din
