// The recipe: which histories, counters, widths and rates a log gets. docs/log.md gives its reasons.
#pragma once

#include "config/init/roles.h"
#include "io/section.h"

namespace din {

/// What the whole log has shown. The defaults give a config that reads every column, to find these out.
struct LogFacts {
  std::map<std::string, Index> id_counts;    // by column
  std::map<std::string, double> new_shares;  // by column: of the validation rows, those whose id no training row has
  Index training_rows = 0;
  double repeat_share = 0;     // For a shortlist: of the clicks, those on an item that their user has had before.
  bool has_real_times = true;  // If not, its times are only places in a sequence.
  bool is_split_by_time = false;
  bool trains_on_whole_days = true;
  Names negative_values;  // the --value columns that have a number below 0
  Names actions{"?"};
  Names earlier_actions{"?"};

  bool has_repeat_clicks() const { return repeat_share >= 0.05; }
};

/// The files are named relative to the config's folder.
Json first_config(const InitOptions& options, const ColumnRoles& roles, const LogFacts& facts);

}  // namespace din
