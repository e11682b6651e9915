#include "io/json_depth.h"

#include <fmt/core.h>

#include "core/errors.h"

namespace din {

std::string_view shallow_json(std::string_view json, const std::string& file, int deepest) {
  long depth = 0;
  bool is_in_string = false;
  for (std::size_t at = 0; at < json.size(); ++at) {
    const char letter = json[at];
    if (letter == '"') is_in_string = !is_in_string;
    if (is_in_string) {
      if (letter == '\\') ++at;
    } else if (letter == ']' || letter == '}') {
      --depth;
    } else if ((letter == '[' || letter == '{') && ++depth > deepest) {
      throw InputError(
          fmt::format("{}: values nest more than {} deep.\n  Copy the file again from its source.", file, deepest));
    }
  }
  return json;
}

}  // namespace din
