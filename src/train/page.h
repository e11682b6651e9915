#pragma once

#include "config/config.h"
#include "io/section.h"
#include "train/report.h"

namespace din {

/// report.html, which needs no other file and no network. `journal` is the text of the run's journal.
std::string report_page(const Config& config, const Report& report, const std::string& journal);

/// Returns a page with its style, its scripts and `data` in the places that it marks for them.
std::string filled_page(std::string_view page_template, const Json& data);

/// page.html, page.css, page.js and Chart.js, as the build has embedded them.
extern const std::string_view kPageTemplate;
extern const std::string_view kPageStyle;
extern const std::string_view kPageHelpers;
extern const std::string_view kChartScript;

}  // namespace din
