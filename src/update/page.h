#pragma once

#include "io/section.h"

namespace din {

/// Returns the report.html of din_update's folder, given the lines of its history.
std::string update_page(const std::string& name, const std::vector<Json>& history);

/// page.html, as the build has embedded it.
extern const std::string_view kUpdatePageTemplate;

}  // namespace din
