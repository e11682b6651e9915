// What the parts of the module din._engine share. Tables arrive as Arrow streams, and arrays leave as bytes, so it
// links neither Arrow nor NumPy. python/din/_engine.pyi has the functions' types.
#pragma once

#include "api/service.h"
#include "convert.h"
#include "core/interruption.h"
#include "data/formats/readers.h"

namespace din::python {

/// Returns `work()`, done without the GIL. What a signal's handler raises stops it, and is raised here.
template <class Work>
auto without_gil(const Work& work) {
  try {
    const ReleasedGil released;
    const Interruption interruption([] {
      const HeldGil held;
      return PyErr_CheckSignals() != 0;
    });
    return work();
  } catch (const Exit&) {
    throw Raised();
  }
}

inline ArrowArrayStream& stream_in(const Object& capsule) {
  return *static_cast<ArrowArrayStream*>(checked(PyCapsule_GetPointer(capsule.get(), "arrow_array_stream")));
}

/// The capsule must outlive it.
inline Service::OpenRows rows_in(const Object& capsule) {
  return [stream = &stream_in(capsule)](FileSyntax syntax) {
    return open_arrow(std::exchange(*stream, {}), std::move(syntax));
  };
}

/// The keys are the flags of din_score.
using LogFlags = std::map<std::string, std::string>;

inline LogScoring log_named_in(LogFlags given) {
  return {given["events"],       {given["items"]}, {given["users"]}, {given["earlier"]},
          given["item_vectors"], given["since"],   given["as_of"],   {given["pairs"]}};
}

inline Object tuple_of_scores(const Scores& scores, const Names& warnings) {
  return tuple_of(bytes_of(scores.blended), scores.tasks, bytes_of(scores.of_tasks), warnings);
}

void define_model_functions(PyObject* module);
void define_log_functions(PyObject* module);
void define_training_functions(PyObject* module);

}  // namespace din::python
