#include "command.h"
#include "core/log.h"
#include "export/onnx/export.h"
#include "io/drafts.h"
#include "score/compare.h"
#include "score/smaller_tables.h"

int main(int argc, char** argv) {
  din::ExportOptions options;
  din::Index table_bits = 0;
  din::CompareOptions compare;
  din::DeviceOptions device;
  din::Command command("din_export",
                       "Writes a model as ONNX and lists the graph's inputs, or writes it with smaller tables.");
  command.required("--model", "DIR", options.model, "The model/ folder of a run");
  command.required("--output", "FILE", options.output, "Such as model.onnx; with --table-bits, a new folder");
  command.optional("--blend", "NAME=WEIGHT", options.blend,
                   "That task's weight in the score, in place of the model's own");
  command.toggle("--one-history", options.has_one_history, "For ranking: take the histories once, for all rows");
  command.toggle("--external-data", options.external_data, "Put the weights into FILE.data, as is done from 1 GiB on");
  command.optional("--table-bits", "N", table_bits, "In place of ONNX, write a model whose tables have 8 or 16 bits");
  command.optional("--input", "FILE", compare.input, "With --table-bits: labelled rows, to report the change in AUC");
  command.log_flags(compare.log);
  command.reading_flags(compare.read, compare.input_flags, "--input or --events");
  command.device_flags(device);
  return command.run(argc, argv, [&]() -> std::string {
    if (!command.is_given("--table-bits")) {
      command.allow_only({"--model", "--output", "--blend", "--one-history", "--external-data"}, "an ONNX export");
      return din::export_onnx(options);
    }
    if (!options.blend.empty() || options.has_one_history || options.external_data)
      throw din::InputError("--blend, --one-history and --external-data are for ONNX, and not for --table-bits.");
    din::Device opened = din::open_device(device);
    din::write_file("-", din::write_with_smaller_tables(options.model, table_bits, options.output));
    if (compare.rows_file().empty()) {
      din::log_warning("the change in AUC was not measured.\n  Give --input or --events, or run din_compare.");
      return "";
    }
    compare.models = {options.model, options.output};
    return din::compare_models(compare, opened).text;
  });
}
