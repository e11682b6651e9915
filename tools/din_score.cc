#include "command.h"
#include "score/score_file.h"

int main(int argc, char** argv) {
  din::ScoreOptions score;
  din::DeviceOptions device;
  din::Command command("din_score", "Writes each input row's click probability, as CSV.");
  command.required("--model", "DIR", score.model, "The model/ folder of a run");
  command.required("--input", "FILE", score.input, "The rows to score; - is standard input");
  command.required("--output", "FILE", score.output, "Where the scores go; - is standard output");
  command.optional("--format", "F", score.format, "The input's format, dien; by default its extension decides");
  command.optional("--encoding", "NAME", score.encoding, "The input's encoding, by any name that iconv knows");
  command.positive("--batch-size", score.batch_size, "Rows scored at a time");
  command.toggle("--explain", score.explain, "Add each row's three most attended history items, with their weights");
  command.positive("--explain-top", score.explain_top, "The same, with so many items");
  command.device_flags(device);
  return command.run(argc, argv, [&] {
    din::Device opened = din::open_device(device);
    din::score_file(score, opened);
    return "";
  });
}
