#include "command.h"
#include "serve/onnx/export.h"

int main(int argc, char** argv) {
  din::ExportOptions options;
  din::Command command("din_export", "Writes a model as ONNX, and lists the graph's inputs.");
  command.required("--model", "DIR", options.model, "The model/ folder of a run");
  command.required("--output", "FILE", options.output, "Such as model.onnx");
  command.optional("--blend", "NAME=WEIGHT", options.blend,
                   "That task's weight in the score, in place of the model's own");
  command.toggle("--one-history", options.has_one_history, "For ranking: take the histories once, for all rows");
  command.toggle("--external-data", options.external_data, "Put the weights into FILE.data, as is done from 1 GiB on");
  return command.run(argc, argv, [&] { return din::export_onnx(options); });
}
