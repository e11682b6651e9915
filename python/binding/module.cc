// The module itself, with its errors, its reader of Parquet, and the functions that need no model.
#include "api/forest_rows.h"
#include "binding.h"
#include "core/log.h"
#include "io/drafts.h"

namespace din::python {
namespace {

PyObject* input_error = nullptr;
PyObject* run_error = nullptr;

/// Returns the message of Python's error, and clears it.
std::string take_error() {
  std::array<PyObject*, 3> error{};
  PyErr_Fetch(error.data(), &error[1], &error[2]);
  PyErr_NormalizeException(error.data(), &error[1], &error[2]);
  const Object text(PyObject_Str(error[1]));
  for (PyObject* part : error) Py_XDECREF(part);
  return from_python<std::string>(text.get());
}

bool open_with_pyarrow(int descriptor, const char* wanted, ArrowArrayStream* stream, char* error,
                       std::size_t error_size) {
  const HeldGil held;
  try {
    const Object open(PyObject_GetAttrString(Object(PyImport_ImportModule("din._tables")).get(), "parquet_stream"));
    *stream = std::exchange(stream_in(call(open, descriptor, to_python(std::make_unique<const char*>(wanted)))), {});
    return true;
  } catch (const Raised&) {
    std::snprintf(error, error_size, "%s", take_error().c_str());
    return false;
  }
}

bool is_wanted(const char** wanted, Index column) { return *wanted == nullptr || (*wanted)[column] != 0; }

void write_text(const std::string& path, const std::string& text) {
  require_replaceable(path);
  write_file(path, text);
}

/// The files' paths start in the folder. Their first components take their places together, in the order of `entries`,
/// and any of those without a file is removed.
void publish(const std::string& folder, const Names& entries, const std::map<std::string, Bytes>& files) {
  without_gil([&] {
    const FolderLock lock(folder);
    Publication publication(folder);
    for (const std::string& entry : entries) {
      bool has_file = false;
      for (const auto& [name, bytes] : files) {
        if (*Path(name).begin() != entry) continue;
        const Path path = publication.add(entry).parent_path() / name;
        make_folder(path.parent_path());
        write_file(path, bytes.content);
        has_file = true;
      }
      if (!has_file) publication.remove_on_commit(entry);
    }
    publication.commit();
  });
}

auto rows_of_hashed_id(const std::string& id, Index table_rows, Index parts, bool as_written) {
  return hashed_rows(id, table_rows, parts, as_written ? IdRule::kAsWritten : IdRule::kByValue);
}

std::string text_of_forest(const std::string& text, const std::string& name) {
  return forest_text(parse_forest(text, name));
}

std::unique_ptr<ForestRows> forest_rows(const std::string& file, const Names& columns, const Object& rows,
                                        int threads) {
  const Service::OpenRows open = rows_in(rows);
  return without_gil([&] { return std::make_unique<ForestRows>(file, columns, open, threads); });
}

Object forest_margins(ForestRows* rows) {
  return bytes_of(without_gil([&] { return rows->margins(); }));
}

PyObject* define_error(PyObject* module, const std::string& name, PyObject* base) {
  const Object error(PyErr_NewException(("din." + name).c_str(), base, nullptr));
  checked(PyModule_AddObjectRef(module, name.c_str(), error.get()));
  return error.new_reference();
}

Object make_module() {
  static PyModuleDef definition{PyModuleDef_HEAD_INIT, "din._engine", nullptr, -1};
  const Object made(PyModule_Create(&definition));
  PyObject* module = made.get();
  input_error = define_error(module, "InputError", PyExc_ValueError);
  run_error = define_error(module, "RunError", PyExc_RuntimeError);
  checked(PyModule_AddStringConstant(module, "version", DIN_VERSION));
  look_for_modules_in(module_path("lib"));
  read_parquet_with(open_with_pyarrow);
  define<is_wanted>(module, "is_wanted");
  define<join_inputs>(module, "join_inputs");
  define<write_text>(module, "write_file");
  define<publish>(module, "publish");
  define<rows_of_hashed_id>(module, "hashed_rows");
  define<text_of_forest>(module, "forest_text");
  define<forest_rows>(module, "forest_rows");
  define<forest_margins>(module, "forest_margins");
  define_model_functions(module);
  define_log_functions(module);
  define_training_functions(module);
  return made;
}

}  // namespace

void raise_current_exception() {
  const auto raise = [](PyObject* kind, const std::exception& error) {
    PyErr_SetObject(kind, to_python(error.what()).get());
  };
  try {
    throw;
  } catch (const Raised&) {
    return;
  } catch (const InputError& error) {
    raise(input_error, error);
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    raise(run_error, error);
  }
}

}  // namespace din::python

PyMODINIT_FUNC PyInit__engine() {  // NOLINT(readability-identifier-naming,bugprone-reserved-identifier)
  try {
    return din::python::make_module().new_reference();
  } catch (const din::python::Raised&) {
    return nullptr;
  }
}
