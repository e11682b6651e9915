#include "command.h"
#include "io/drafts.h"
#include "score/experiment.h"

int main(int argc, char** argv) {
  din::CompareOptions compare;
  din::DeviceOptions device;
  din::Command command("din_compare",
                       "Scores two models on the same rows. The status is 3 if the second is clearly worse. With fewer "
                       "models, it compares the arms of an experiment in --events.");
  command.optional("FIRST", "DIR", compare.models[0], "The model/ folder of the model in use");
  command.optional("SECOND", "DIR", compare.models[1], "That of the new one");
  command.optional("--input", "FILE", compare.input,
                   "Labelled rows that neither was trained on: a file, a folder of parts or a glob");
  command.log_flags(compare.log);
  command.reading_flags(compare.read, compare.input_flags, "--input or --events");
  command.positive("--top", compare.top,
                   "Compare HR and NDCG of so many items from the catalogue; without labels, by default 10");
  command.optional("--group", "COL", compare.group,
                   "The column to resample by; by default the first model's data.group");
  command.optional("--metric", "NAME", compare.metric,
                   "Let one figure decide, such as auc, logloss or ndcg@10; by default the first that differs clearly");
  command.optional("--task", "NAME", compare.task, "Let this task's figures decide; by default the first task's");
  command.optional("--outcome", "COL", compare.outcomes,
                   "For an experiment: a column to compare; by default all of 0 and 1");
  command.toggle("--strict", compare.strict, "Call the second worse if any figure clearly is, calibration included");
  command.toggle("--json", compare.json, "Print the figures as JSON");
  command.device_flags(device);
  return command.run(argc, argv, [&] {
    din::Device opened = din::open_device(device);
    if (compare.models[1].empty()) {
      for (const char* flag : {"--input", "--pairs", "--top", "--metric", "--task", "--strict"}) {
        if (command.is_given(flag))
          throw din::InputError(std::string(flag) + " is for comparing two models.\n  Name both, as FIRST and SECOND.");
      }
      return din::compare_arms(compare, *opened.pool).text;
    }
    if (!compare.outcomes.empty()) throw din::InputError("--outcome is for an experiment.\n  Leave the models out.");
    const din::Verdict verdict = din::compare_models(compare, opened);
    din::write_file("-", verdict.text);
    if (verdict.second_is_worse) throw din::Exit{3};
    return std::string();
  });
}
