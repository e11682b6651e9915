#include "score/catalogue.h"

#include <algorithm>

#include "config/recipe/columns.h"
#include "data/formats/readers.h"
#include "score/model_input.h"

namespace din {
namespace {

bool has_id_with(const Vocabulary& ids, const std::string& text) {
  for (Index row = 1; row <= ids.size(); ++row) {
    if (ids.id(row).find(text) != std::string_view::npos) return true;
  }
  return false;
}

Recipe recipe_of(const SavedModel& model) { return stored_recipe(model.config.recipe, model.config.file); }

/// Gives each list column the separator that it had in its file. The model's own works too, as in a table that was made
/// for ranking, unless one of the column's ids holds it.
void give_separators(std::vector<WantedColumn>& columns, const Recipe& recipe, const SavedModel& model) {
  const Attributes attributes = Columns(recipe).of_item;
  const InputColumns row_features = model.config.schema.row_features();
  const std::string& usual = model.config.data.read.list_separator;
  for (WantedColumn& column : columns) {
    const auto is_it = [&](const auto& other) { return other.name == column.name; };
    const auto attribute = std::find_if(attributes.begin(), attributes.end(), is_it);
    const auto row_feature = std::find_if(row_features.begin(), row_features.end(), is_it);
    if (attribute == attributes.end() || row_feature == row_features.end() || !row_feature->is_bag()) continue;
    const ReadOptions read = recipe.reading(is_named(recipe.item_fields, attribute->source) ? kEvents : kItems);
    const std::string own = syntax_of("", {{attribute->source}}, read).columns[0].list_separator;
    column.list_separator = own.empty() ? read.list_separator : own;
    column.may_use_usual_separator =
        column.list_separator != usual && !has_id_with(model.tables[row_feature->table].vocabulary, usual);
  }
}

/// Returns the columns under the names that they have in the catalogue.
std::vector<WantedColumn> as_named_in_catalogue(std::vector<WantedColumn> columns, const Recipe& recipe) {
  const Attributes attributes = Columns(recipe).of_item;
  for (WantedColumn& column : columns) {
    const auto found = std::find_if(attributes.begin(), attributes.end(),
                                    [&](const Attribute& other) { return other.name == column.name; });
    if (found != attributes.end())
      column.name = found == attributes.begin() ? recipe.item_in_catalogue() : found->source;
  }
  return columns;
}

}  // namespace

FileSyntax as_in_catalogue(FileSyntax syntax, const SavedModel& model) {
  if (model.config.recipe.empty()) return syntax;
  const Recipe recipe = recipe_of(model);
  give_separators(syntax.columns, recipe, model);
  syntax.nulls = recipe.nulls;
  return syntax;
}

OpenRecords catalogue_opener(const std::string& path, const TableFlags& flags, const std::string& encoding,
                             const SavedModel& model) {
  ReadOptions plain = options_for_model(
      {.encoding = encoding, .usual_format = "csv", .setting_prefix = "--candidates-"}, flags, model.config);
  if (model.config.recipe.empty())
    return [=](const std::vector<WantedColumn>& columns) { return open_records(path, plain, columns); };

  const Recipe recipe = recipe_of(model);
  plain.nulls = recipe.nulls;
  ReadOptions original = recipe.reading(kItems);
  original.list_separator = plain.list_separator;
  original.lists.clear();
  original.where.clear();  // An item that the filter left out has no attributes in training, but it can be ranked.
  original.ids = plain.ids;
  original.mark_derived_as_inherited();
  original.setting_prefix = plain.setting_prefix;
  if (encoding != ReadOptions().encoding) original.encoding = encoding;
  flags.apply_to(original);

  return [=, &model](std::vector<WantedColumn> columns) {
    give_separators(columns, recipe, model);
    const auto open_original = [&] { return open_records(path, original, as_named_in_catalogue(columns, recipe)); };
    if (path == "-" || std::filesystem::is_fifo(path))  // It can be opened only once.
      return original.describes_csv() || !original.derived.empty() ? open_original()
                                                                   : open_records(path, plain, columns);
    // A derived column may replace one of the same name, so then a plain reading could succeed and be wrong.
    if (original.derived.empty()) {
      try {
        return open_records(path, plain, columns);
      } catch (const InputError&) {
        if (!recipe.has_catalogue) throw;
      }
    }
    try {
      return open_original();
    } catch (const InputError&) {
      return open_records(path, plain, columns);
    }
  };
}

}  // namespace din
