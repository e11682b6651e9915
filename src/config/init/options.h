#pragma once

#include "config/recipe/recipe.h"

namespace din {

/// What din_init is told. It shares most flags with din_prepare, and keeps them as that does: the files' history_log
/// and the recipe's settings for it describe --earlier.
struct InitOptions {
  LogFiles files;
  Recipe recipe;
  std::string output;
  bool force = false;
  Names labels;
  Names values;
  std::string request;
  std::string action;
  std::string event_id;
  bool keeps_lines_apart = false;
  Names known_at;
  Names windows;
  std::string items_time;
  std::string users_time;
  bool has_slates = false;
  bool skips_ranker = false;
  bool adds_shortlist = false;
  std::string encoder;
  std::string clicked;
  std::string item_vectors;
  std::string since;
  std::string valid_from;
  std::string test_from;
  std::string as_of;
  std::string tuning_time;
  IsGiven is_given;
};

/// Calls `visit(setting, value)` for each of din_init's optional flags, but for those that describe a file's layout.
template <class Visit>
void for_init_settings(InitOptions& init, const Visit& visit) {
  Recipe& recipe = init.recipe;
  visit({"--items", "FILE", "A catalogue, with a row for each item"}, init.files.items);
  visit({"--item-vectors", "FILE", "A .npy matrix in the catalogue's order, or a table of items and vectors"},
        init.item_vectors);
  visit({"--users", "FILE", "A table with a row for each user"}, init.files.users);
  visit({"--earlier", "FILE", "A second log, which feeds histories and counters and gives no rows"},
        init.files.history_log);
  visit({"--force", "", "Replace that file"}, init.force);
  visit({"--label", "COL", "An outcome of 0 or 1 to predict. Without any outcome, every event is a click"},
        init.labels);
  visit({"--value", "COL", "A number to predict, such as the time watched"}, init.values);
  visit({"--request", "COL", "The column that joins the items shown together"}, init.request);
  visit({"--action", "COL", "The column with an event's kind; in --earlier by default action"}, init.action);
  visit({"--event-id", "COL", "Lines that share it are one impression; by default event_id"}, init.event_id);
  visit({"--no-join", "", "Every line is an impression of its own"}, init.keeps_lines_apart);
  visit({"--known-at", "LABEL=COL", "The column with an outcome's own time; by default LABEL_time"}, init.known_at);
  visit({"--window", "LABEL=DURATION", "How long an outcome may take; by default the log's delays decide"},
        init.windows);
  visit({"--items-time", "COL", "--items has a row for each change of an item, which holds from this time"},
        init.items_time);
  visit({"--users-time", "COL", "The same for --users"}, init.users_time);
  visit({"--slates", "", "The item's column lists all that were shown, as in N1-0 N2-1"}, init.has_slates);
  visit({"--clicked", "COL", "The same with plain ids, and this column lists the clicked ones"}, init.clicked);
  visit({"--since", "TIME", "Make rows from this UTC time on; histories and counters reach further back"}, init.since);
  visit({"--valid-from", "TIME", "Split by time: where the validation rows start"}, init.valid_from);
  visit({"--test-from", "TIME", "And the test rows"}, init.test_from);
  visit({"--as-of", "TIME", "Ignore all events from this time on"}, init.as_of);
  visit({"--earlier-user", "COL", "The user's column in --earlier; by default as --user"}, recipe.history_user);
  visit({"--earlier-item", "COL", "Its item's column; by default as --item"}, recipe.history_item);
  visit({"--earlier-time", "COL", "Its time's column; by default as --time"}, recipe.history_time);
  visit({"--split", "HOW", "time, last or user; by default time, or last for clicks whose times are no dates"},
        recipe.split);
  visit({"--shortlist", "", "Beside the tasks, train a shortlist that finds their candidates in the catalogue"},
        init.adds_shortlist);
  visit({"--tune", "DURATION", "Search some settings on the validation rows for so long, and write the best"},
        init.tuning_time);
  visit({"--no-ranker", "", "Without an outcome, train the shortlist alone, and no DIN to rank its candidates"},
        init.skips_ranker);
  visit({"--encoder", "KIND", "How a shortlist reads a history: pooling or sequence; by default the log decides"},
        init.encoder);
  visit({"--negatives", "N", "Negatives for each click, which the ranker and the held-out rows get; by default 4"},
        recipe.negatives);
  for_settings([&](const Setting& setting, auto member) {
    const std::string& flag = setting.flag;
    const bool differs_here = flag == "--label" || flag == "--split" || flag == "--negatives" || flag == "--age" ||
                              flag.starts_with("--history-");
    if (!differs_here) visit(setting, recipe.*member);
  });
}

/// The files, with their flags. Those that describe a file's layout start with its prefix.
struct InitFile {
  InputTable table;
  const char* flag;
  const char* prefix;
};
inline constexpr std::array kInitFiles{InitFile{kEvents, "--events", "--"}, InitFile{kItems, "--items", "--items-"},
                                       InitFile{kUsers, "--users", "--users-"},
                                       InitFile{kHistoryLog, "--earlier", "--earlier-"}};

}  // namespace din
