#pragma once

#include <map>
#include <string>
#include <string_view>

namespace din {

/// The text of each file of configs/, by name. The build puts them into the programs, so that they work anywhere.
const std::map<std::string, std::string_view>& shipped_configs();

}  // namespace din
