#include "command.h"
#include "score/score_file.h"

int main(int argc, char** argv) {
  din::ScoreOptions score;
  din::DeviceOptions device{.links = false};
  din::LaunchOptions launch;
  din::Command command("din_score", "Writes each input row's scores, or its best candidates.");
  command.required("--model", "DIR", score.model, "The model/ folder of a run");
  command.optional("--input", "FILE", score.input,
                   "The rows to score: a file, a folder of parts or a glob; - is standard input");
  command.log_flags(score.log);
  command.reading_flags(score.read, score.input_flags, "--input or --events");
  command.required("--output", "FILE", score.results.output, "Where the scores go; - is standard output");
  command.optional("--output-format", "F", score.results.format,
                   "csv, jsonl or parquet; by default the extension decides, or else csv");
  command.optional("--keep", "COL", score.kept, "Copy this column of the input to the output");
  command.toggle("--raw", score.results.raw,
                 "In CSV, give no apostrophe to text that a spreadsheet would run as a formula");
  command.optional("--blend", "NAME=WEIGHT", score.blend,
                   "That task's weight in the score, in place of the model's own");
  command.optional("--metrics", "FILE", score.metrics, "Write the labelled rows' metrics there, as JSON");
  command.optional("--candidates", "FILE", score.candidates,
                   "Rank the items of this catalogue for each input row. With --events, it lists each user's own");
  command.table_flags("--candidates-", score.candidates_flags, "--candidates");
  command.positive("--top", score.top, "Write so many items: for each input row, or each user of --events");
  command.optional("--for", "FILE", score.for_users.path, "Or only for the users of this file");
  command.table_flags("--for-", score.for_users.flags, "--for");
  command.item_rule_flags(score.item_rules);
  command.optional("--exclude", "FILE", score.excluded, "Leave out each user's items of this file");
  command.optional("--cap", "COL=N", score.caps, "At most so many items of a list share a value of that column");
  command.optional("--offset", "N", score.offset, "Skip so many of the best, for a later page");
  command.optional("--history", "FILE", score.histories,
                   "Events that follow their users' past; by default only for those users");
  command.optional("--similar", "FILE", score.similar, "Write the items that are nearest to each of this file's");
  din::Index shortlist = 0;
  command.optional("--shortlist", "N", shortlist,
                   "Hand the ranker so many candidates, and not the model's own number; 0 skips it");
  command.optional("--vectors", "OF", score.vectors, "Write a shortlist's vectors of the items or the users");
  command.toggle("--exclude-seen", score.excludes_seen,
                 "Leave out the candidates that a row's history holds, or a user's whole past");
  command.toggle("--explain", score.explain, "Add the three past items that weigh most");
  command.positive("--explain-top", score.explain_top, "The same, with so many items");
  command.positive("--batch-size", score.batch_size, "Rows scored at a time");
  command.toggle("--no-verify", score.skips_verifying, "Do not read all of a large model to check it for damage");
  command.device_flags(device);
  command.precision_flag(device);
  command.launch_flags(launch, device);
  return command.run(argc, argv, [&] {
    if (command.is_given("--shortlist")) score.shortlist = shortlist;
    if (score.input.empty()) din::take_saved_log(score.model, score.log);
    return din::run_on_team(launch, [&](const std::shared_ptr<din::Team>& team) {
      din::Device opened = din::open_device(device, team);
      din::score_file(score, opened, *team);
      return "";
    });
  });
}
