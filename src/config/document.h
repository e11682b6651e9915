// A config as JSON, before any key has a meaning.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "config/config.h"

namespace din {

using Json = nlohmann::ordered_json;

struct Document {
  std::string file;
  Path folder;  // where its data.dir starts
  Json given;
  Json resolved;
  std::vector<std::string> set_keys;  // those that came from --set
};

/// Reads the file or the shipped config, and applies each --set. Throws InputError.
Document read_document(const ConfigOptions& options);

}  // namespace din
