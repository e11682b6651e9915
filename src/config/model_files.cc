#include "config/model_files.h"

#include "core/log.h"
#include "data/formats/parts.h"

namespace din {
namespace {

bool is_file_of_a_model(const Path& file) {
  const Path folder = file.parent_path();
  const auto holds_model = [](const Path& place) {
    return std::filesystem::exists(place / kWeightsFile) && std::filesystem::exists(place / kConfigFile);
  };
  const auto holds_state = [](const Path& place) { return std::filesystem::exists(place / kStateFile); };
  if (file.filename() == kWeightsFile || file.filename() == kConfigFile) return holds_model(folder);
  if (folder.filename() == "vocab" || folder.filename() == kForestFolder) return holds_model(folder.parent_path());
  return file.filename() == kStateFile || (folder.filename() == "ids" && holds_state(folder.parent_path())) ||
         (folder.filename() == "checkpoints" && file.extension() == ".safetensors");
}

}  // namespace

void require_replaceable(const Path& output, const std::vector<std::string>& inputs) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(output, absent)) return;
  const auto refuse = [&](std::string_view what) {
    throw InputError(fmt::format("{}: the output would replace {}.\n  Give it another name.", output.string(), what));
  };
  if (is_file_of_a_model(std::filesystem::canonical(output)) || is_file_of_a_model(std::filesystem::absolute(output)))
    refuse("a part of the model");
  for (const std::string& input : inputs) {
    for (const Path& part : list_parts(input)) {
      if (std::filesystem::equivalent(part == "-" ? "/dev/stdin" : part, output, absent)) refuse("the input");
    }
  }
}

}  // namespace din
