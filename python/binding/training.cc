// What din.init, din.train and din.update call.
#include "binding.h"
#include "core/log.h"
#include "train/run.h"
#include "train/tuning.h"
#include "update/update.h"

namespace din::python {
namespace {

/// `flags` holds din_init's optional flags, with a text standing for a list of one.
std::string init(const std::string& events, const std::string& output, const std::map<std::string, Object>& flags) {
  InitOptions options{
      .files = {events}, .output = output, .is_given = [&](const std::string& flag) { return flags.contains(flag); }};
  Names known;
  const auto take = [&]<class Value>(const std::string& flag, Value& value) {
    if (std::find(known.begin(), known.end(), flag) != known.end()) return;
    known.push_back(flag);
    if (!flags.contains(flag)) return;
    const Object& given = flags.at(flag);
    const bool is_list_of_one = std::is_same_v<Value, Names> && PyUnicode_Check(given.get());
    try {
      value = from_python<Value>((is_list_of_one ? tuple_of(given) : given).get());
    } catch (const Raised&) {
      PyErr_Clear();
      throw InputError(
          fmt::format("{} cannot be {}.", flag, from_python<std::string>(Object(PyObject_Repr(given.get())).get())));
    }
  };
  for_init_settings(options, [&](const Setting& setting, auto& value) { take(setting.flag, value); });
  for (const InitFile& file : kInitFiles) {
    for_table_flags([&](const std::string& name, const char*, const char*, auto member) {
      take(file.prefix + name, options.recipe.tables[file.table].*member);
    });
  }
  for (const auto& [flag, value] : flags) {
    if (std::find(known.begin(), known.end(), flag) == known.end())
      throw InputError(fmt::format("din_init has no flag {}.{}", flag, suggest(flag, known)));
  }
  return without_gil([&] { return run_init(options); });
}

/// Tells `on_folder` where the run goes. Returns early, after a checkpoint, once `stops` says so.
void train(const std::string& file, const std::string& text, const std::string& data_dir, const Names& sets,
           const std::string& output, const std::string& resume, bool force, const std::string& device, int threads,
           const Object& on_folder, const Object& stops) {
  const auto is_stopped = [&] {
    const HeldGil held;
    return from_python<bool>(call(stops).get());
  };
  const ReleasedGil released;
  const Interruption interruption(is_stopped);
  const Config config = load_config({file, data_dir, sets, text});
  Device opened = open_device({device, threads});
  RunOptions options{{output, force, resume}};
  options.on_folder = [&](const Path& folder) {
    const HeldGil held;
    call(on_folder, folder.string());
  };
  try {
    run_training(config, options, opened);
  } catch (const Exit&) {
    if (!is_stopped()) throw RunError("training was stopped.");
  }
}

std::string update(const std::string& file, const std::string& text, const std::string& data_dir, const Names& sets,
                   const std::string& output, const std::string& as_of, bool from_scratch, bool force,
                   Index kept_models, const std::string& start, const std::string& device, int threads) {
  return without_gil([&] {
    Device opened = open_device({device, threads});
    return text_of_line(
        run_update({{file, data_dir, sets, text}, output, as_of, from_scratch, force, kept_models, start}, opened));
  });
}

std::string undo_update(const std::string& output) { return text_of_line(roll_back({.output = output})); }

/// Returns what `work()` does. Of all that the engine would log on this thread meanwhile, the warnings are appended to
/// that list, and the rest is dropped.
Object quietly(const Object& work, const Object& warnings) {
  const LogCapture capture;
  const Object result = call(work);
  for (const auto& [level, text] : capture.lines) {
    if (level != LogLevel::kInfo) checked(PyList_Append(warnings.get(), to_python(text).get()));
  }
  return result;
}

}  // namespace

void define_training_functions(PyObject* module) {
  define<init>(module, "init");
  define<train>(module, "train");
  define<update>(module, "update");
  define<undo_update>(module, "roll_back");
  define<quietly>(module, "quietly");
}

}  // namespace din::python
