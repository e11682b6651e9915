// The recipe: which histories, counters, widths and rates a log gets. docs/reference/logs.md gives its reasons.
#pragma once

#include "config/init/roles.h"
#include "io/section.h"

namespace din {

/// What the whole log has shown. The defaults give a config that reads every column, to find these out.
struct LogFacts {
  std::map<std::string, Index> id_counts;    // by column
  std::map<std::string, double> new_shares;  // by column: of the validation rows, those whose id no training row has
  Index training_rows = 0;
  double repeat_share = 0;    // For a shortlist: of the clicks, those on an item that their user has had before.
  Index training_clicks = 0;  // These three are for a shortlist that may get a sequence encoder.
  double mean_history = 0;    // of a training click
  /// So many times as many pairs of clicks have the same item after the same item, as if an earlier item of each
  /// history stood in for its last. It is near 1 where the order says nothing.
  double order_gain = 0;
  bool has_real_times = true;  // If not, its times are only places in a sequence.
  bool is_split_by_time = false;
  bool trains_on_whole_days = true;
  Names negative_values;  // the --value columns that have a number below 0
  Names actions{"?"};
  Names earlier_actions{"?"};

  bool has_repeat_clicks() const { return repeat_share >= 0.05; }
};

/// Returns why a shortlist pools its histories whatever they are like, or nothing if it may get a sequence encoder.
std::string reason_to_pool(const InitOptions& options, const ColumnRoles& roles);

/// Returns whether a shortlist gets a sequence encoder, and why, for people.
std::pair<bool, std::string> choose_encoder(const InitOptions& options, const ColumnRoles& roles,
                                            const LogFacts& facts);

/// The files are named relative to the config's folder.
Json first_config(const InitOptions& options, const ColumnRoles& roles, const LogFacts& facts);

}  // namespace din
