#include "config/table_flags.h"

#include <algorithm>

namespace din {

std::vector<std::string> read_column_settings(const Section& data, const std::string& key) {
  if (!data.has(key)) return {};
  const Json& given = data.given(key);
  data.resolve(key, given);
  const Json entries = given.is_string() ? Json::array({given}) : given;
  std::vector<std::string> settings;
  for (const auto& [name, value] : entries.items()) {
    if (!value.is_string() && !value.is_number_integer())
      data.refuse(key, "must give a text for each column, as in {\"tags\": \",\"}.");
    settings.push_back((entries.is_object() ? name + "=" : "") +
                       (value.is_string() ? value.get<std::string>() : value.dump()));
  }
  return settings;
}

void read_table_flags(const Section& data, const std::string& prefix, ReadOptions& options) {
  const auto text = [&](const std::string& key) { return data.has(key) ? data.text(key) : ""; };
  const bool lists_columns = data.has("columns") && !data.is_text("columns");
  options.setting_prefix = prefix;
  TableFlags{lists_columns ? "" : text("columns"),
             text("separator"),
             text("quotes"),
             read_column_settings(data, "list"),
             text("where"),
             read_column_settings(data, "derive"),
             text("decimal")}
      .apply_to(options);
  if (!lists_columns) return;
  const Json& names = data.given("columns");
  if (names.empty() || !names.is_array() ||
      !std::all_of(names.begin(), names.end(), [](const Json& name) { return name.is_string(); }))
    data.refuse("columns", "must be a list of names.");
  data.resolve("columns", names);
  names.get_to(options.columns);
}

}  // namespace din
