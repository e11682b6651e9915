#include "score/item_choice.h"

#include <charconv>

#include "core/log.h"

namespace din {
namespace {

/// Clears the entries of the `items` whose values are 0 in `passes`.
void keep_values(const ItemSheet::Column& column, const ItemMask& passes, std::span<const std::uint32_t> items,
                 ItemMask& mask) {
  // Bytes may alias anything, so the loop reads only copies of the pointers.
  const std::uint32_t* values = column.values.data();
  const std::size_t count = column.values.size();
  const std::uint8_t* by_value = passes.data();
  std::uint8_t* entry = mask.data();
  for (const std::uint32_t item : items) *entry++ &= by_value[item < count ? values[item] : 0];
}

/// Returns by value whether it lists any of the ids that are 1 in `is_named`.
ItemMask values_with_ids(const ItemSheet::Column& column, const ItemMask& is_named) {
  ItemMask holds(column.numbers.size());
  for (std::uint32_t value = 1; value < holds.size(); ++value) {
    for (const std::uint32_t id : column.ids_of(value)) holds[value] |= is_named[id];
  }
  return holds;
}

ItemMask values_among(const ItemSheet::Column& column, const std::vector<ItemCondition::Operand>& operands,
                      IdRule rule) {
  constexpr double kLargestExact = 9e15;  // Beyond it, two ids could be one number.
  ItemMask is_named(column.ids.size() + 1);
  std::vector<double> numbers;
  for (const auto& [text, number] : operands) {
    is_named[column.ids.find(id_of_text(text, rule))] = 1;
    if (std::abs(number) < kLargestExact) numbers.push_back(number);
  }
  ItemMask holds = values_with_ids(column, is_named);
  std::ranges::sort(numbers);
  for (std::size_t value = 1; value < holds.size() && !numbers.empty(); ++value) {
    if (!std::isnan(column.numbers[value]) && std::ranges::binary_search(numbers, column.numbers[value]))
      holds[value] = 1;
  }
  for (const ItemCondition::Operand& operand : operands) holds[column.texts.find(operand.text)] = 1;
  holds[0] = std::ranges::count(operands, "", &ItemCondition::Operand::text) > 0 ? 1 : 0;
  return holds;
}

template <class Compare>
ItemMask values_within(const ItemSheet::Column& column, const ItemCondition::Operand& bound, Compare compare) {
  ItemMask holds(column.numbers.size());
  if (!std::isnan(bound.number)) {
    std::ranges::transform(column.numbers, holds.begin(),
                           [&, limit = bound.number](double own) { return compare(own, limit); });
    return holds;
  }
  for (Index value = 1; value < std::ssize(holds); ++value)
    holds[value] = compare(column.texts.id(value), std::string_view(bound.text));
  return holds;
}

ItemMask values_that_pass(const ItemSheet::Column& column, const ItemCondition& condition, IdRule rule) {
  if (condition.test == ItemCondition::kLess) return values_within(column, condition.operands[0], std::less());
  if (condition.test == ItemCondition::kAtMost) return values_within(column, condition.operands[0], std::less_equal());
  if (condition.test == ItemCondition::kGreater) return values_within(column, condition.operands[0], std::greater());
  if (condition.test == ItemCondition::kAtLeast)
    return values_within(column, condition.operands[0], std::greater_equal());
  ItemMask holds = values_among(column, condition.operands, rule);
  if (condition.test == ItemCondition::kNot) std::ranges::for_each(holds, [](std::uint8_t& own) { own ^= 1; });
  return holds;
}

}  // namespace

bool ItemCondition::operator==(const ItemCondition& other) const {
  const auto are_equal = [](const Operand& a, const Operand& b) {
    return a.text == b.text && std::isnan(a.number) == std::isnan(b.number);
  };
  return column == other.column && test == other.test && std::ranges::equal(operands, other.operands, are_equal);
}

void apply_condition(const ItemSheet& sheet, const ItemCondition& condition, std::span<const std::uint32_t> items,
                     ItemMask& mask) {
  const ItemSheet::Column& column = sheet.column(condition.column);
  keep_values(column, values_that_pass(column, condition, sheet.id_rule()), items, mask);
}

CapCounts::CapCounts(const ItemSheet& sheet, const std::vector<ItemCap>& caps) {
  for (const auto& [column, most] : caps) all_.push_back({&sheet.column(column), most});
}

bool CapCounts::has_room_for(std::uint32_t item) const {
  return std::ranges::all_of(all_, [&](const Counts& counts) {
    return std::ranges::none_of(counts.column->ids_of(counts.column->value_of(item)), [&](std::uint32_t id) {
      const auto found = counts.by_id.find(id);
      return found != counts.by_id.end() && found->second >= counts.most;
    });
  });
}

void CapCounts::add(std::uint32_t item) {
  for (Counts& counts : all_) {
    for (const std::uint32_t id : counts.column->ids_of(counts.column->value_of(item))) ++counts.by_id[id];
  }
}

void CapCounts::mask_full(std::span<const std::uint32_t> items, ItemMask& mask) const {
  for (const auto& [column, most, by_id] : all_) {
    ItemMask is_full(column->ids.size() + 1);
    for (const auto& [id, count] : by_id) is_full[id] = count >= most ? 1 : 0;
    ItemMask has_room = values_with_ids(*column, is_full);
    for (std::uint8_t& own : has_room) own ^= 1;
    keep_values(*column, has_room, items, mask);
  }
}

std::vector<ItemCap> parse_caps(const Names& flags) {
  std::vector<ItemCap> caps;
  for (const std::string& flag : flags) {
    const std::size_t equals = flag.rfind('=');
    ItemCap& cap = caps.emplace_back(ItemCap{flag.substr(0, equals), 0});
    const char* end = flag.data() + flag.size();
    if (equals == flag.npos || std::from_chars(flag.data() + equals + 1, end, cap.most).ptr != end || cap.most < 1)
      throw InputError(fmt::format("--cap is {}, and must be a column and a number from 1 on.\n  Write it as author=2.",
                                   quote(flag)));
  }
  return caps;
}

}  // namespace din
