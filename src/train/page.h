#pragma once

#include "config/config.h"
#include "train/report.h"

namespace din {

/// report.html, which needs no other file and no network. `journal` is the text of the run's journal.
std::string report_page(const Config& config, const Report& report, const std::string& journal);

/// page.html and Chart.js, as the build has embedded them.
extern const std::string_view kPageTemplate;
extern const std::string_view kChartScript;

}  // namespace din
