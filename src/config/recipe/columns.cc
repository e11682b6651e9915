#include "config/recipe/columns.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/log.h"
#include "data/formats/readers.h"

namespace din {
namespace {

std::string claim(const std::string& wish, std::set<std::string>& taken) {
  std::string name = wish;
  for (int twin = 2; !taken.insert(name).second; ++twin) name = fmt::format("{}_{}", wish, twin);
  return name;
}

/// Tables lend their names to files and tensors.
std::string plain_name(std::string name) {
  std::replace_if(
      name.begin(), name.end(),
      [](unsigned char letter) { return letter < ' ' || letter == '.' || letter == '/' || letter == '\\'; }, '_');
  return name.size() > 80 ? "table" : name;
}

}  // namespace

Columns::Columns(const Recipe& recipe) {
  user = claim(recipe.user, names_);
  time = claim(recipe.time, names_);
  const auto add = [&](Attributes& attributes, const Names& sources) {
    for (const std::string& source : sources) attributes.push_back(attribute(recipe, source, source));
  };
  add(of_item, {recipe.item});
  if (of_item[0].kind != Attribute::kId)
    throw InputError(fmt::format("{} is the item's id, and cannot be a number or a list.", recipe.item));
  add(of_item, recipe.catalogue_columns);
  add(of_item, recipe.item_fields);
  add(of_user, recipe.user_columns);
  add(of_event, recipe.keep);
  for (const std::string& flag : recipe.history_fields) add_log_field(recipe, flag);
  auto place = history.begin();
  for (std::size_t index = 0; recipe.history_has_items && index < of_item.size(); ++index) {
    const Attribute& target = of_item[index];
    if (target.kind == Attribute::kNumber || is_in_history(target)) continue;
    const Attribute values{target.source, claim(target.name + "_history", names_), target.kind, target.table};
    place = history.insert(place, {values, HistoryField::kItem, index, target.name}) + 1;
  }
  if (recipe.age) history.push_back({{"", claim("age_history", names_), Attribute::kNumber}, HistoryField::kAge, 0});
  if (!recipe.weight.empty()) of_event.push_back({recipe.weight, claim(recipe.weight, names_), Attribute::kNumber});

  Names padded;
  for (const std::string& padding : recipe.paddings) padded.push_back(padding.substr(0, padding.find('=')));
  for (const auto& [flag, named] : {std::pair("--number", &recipe.numbers),
                                    {"--list", &recipe.lists},
                                    {"--id", &recipe.id_columns},
                                    {"--padding", &padded}}) {
    for (const std::string& column : *named) {
      if (is_named(sources_, column)) continue;
      throw InputError(fmt::format(
          "{} {}: no such column is kept.{}\n  An event's column needs --keep, --item-field or --history-field too.",
          flag, column, suggest(column, sources_)));
    }
  }
  if (std::any_of(history.begin(), history.end(), [](const HistoryField& field) { return !field.target.empty(); }))
    return;
  throw InputError(fmt::format(
      "the log of histories has no column {}, and none of its columns is set against one of the target's.\n  Name its "
      "items' column with --history-item, or pair columns as in --history-field cate=category.",
      quote(recipe.item)));
}

Attribute Columns::attribute(const Recipe& recipe, const std::string& source, const std::string& name) {
  sources_.push_back(source);
  if (is_named(recipe.numbers, source)) return {source, claim(name, names_), Attribute::kNumber};
  return {source, claim(name, names_), is_named(recipe.lists, source) ? Attribute::kList : Attribute::kId,
          claim(plain_name(source), tables_)};
}

void Columns::add_log_field(const Recipe& recipe, const std::string& flag) {
  const std::string source = flag.substr(0, flag.find('='));
  const std::string wanted = flag.substr(flag.find('=') + 1);
  const auto find_in = [&](const Attributes& attributes) -> const Attribute* {
    const auto is_it = [&](const Attribute& other) {
      return names_one_column(other.source, wanted) && other.kind != Attribute::kNumber;
    };
    const auto found = std::find_if(attributes.begin(), attributes.end(), is_it);
    return found != attributes.end() ? &*found : nullptr;
  };
  const Attribute* target = find_in(of_item);
  // A drawn negative shares the click's own columns, so those cannot be its target's.
  if (target == nullptr && !recipe.samples_negatives()) target = find_in(of_event);
  if (target == nullptr && source != flag) {
    throw InputError(
        fmt::format("--history-field {}: the target has no column of ids named {}.\n  Name one of --items, or keep an "
                    "event's column with --item-field.",
                    flag, quote(wanted)));
  }
  sources_.push_back(source);
  of_log.push_back(target != nullptr
                       ? Attribute{source, claim(target->name + "_history", names_), target->kind, target->table}
                       : attribute(recipe, source, source + "_history"));
  history.push_back({of_log.back(), HistoryField::kLog, of_log.size() - 1, target != nullptr ? target->name : ""});
}

bool Columns::is_in_history(const Attribute& attribute) const {
  return std::any_of(history.begin(), history.end(),
                     [&](const HistoryField& field) { return field.target == attribute.name; });
}

std::string Columns::describe(const Recipe& recipe) const {
  std::string text;
  const auto line = [&](const std::string& column, const std::string& role) {
    text += fmt::format("  {:<24}{}\n", column + " ", role);
  };
  const auto kind_of = [](const Attribute& attribute) {
    return std::array{"an id", "a list of ids", "a number"}[attribute.kind];
  };
  line(recipe.user, "the user");
  line(recipe.time, "the time");
  if (!recipe.label.empty()) line(recipe.label, "the label");
  if (!recipe.rating.empty()) line(recipe.rating, fmt::format("the label: a click from {} on", recipe.min_rating));
  for (const auto& [attributes, owner] :
       {std::pair(&of_item, "item"), std::pair(&of_user, "user"), std::pair(&of_event, "event")}) {
    for (const Attribute& attribute : *attributes) {
      const bool is_weight = !recipe.weight.empty() && &attribute == &of_event.back();
      const bool is_shared = attributes == &of_event && recipe.samples_negatives();
      line(attribute.source,
           is_weight ? "the weight"
                     : fmt::format(
                           "{} of the {}{}{}", kind_of(attribute), owner,
                           is_in_history(attribute) ? ", in the target and in histories" : "",
                           is_shared ? ", which its negatives share; if it describes the item, use --item-field" : ""));
    }
  }
  for (const HistoryField& field : history) {
    if (field.from == HistoryField::kItem) continue;
    line(field.from == HistoryField::kAge ? "(age)" : field.values.source,
         fmt::format("{} in histories{}", kind_of(field.values),
                     field.target.empty() ? " alone" : ", set against " + field.target));
  }
  return text;
}

}  // namespace din
