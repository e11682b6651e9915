// Between C++ values and Python's objects. It keeps to the stable ABI of Python 3.10, so that one module serves every
// later Python. pybind11 cannot, and nanobind's own module does so only from 3.12 on.
#pragma once

#include <Python.h>

#include <functional>
#include <map>
#include <memory>
#include <ranges>
#include <string>
#include <tuple>
#include <typeinfo>
#include <utility>

#include "core/raw_bytes.h"

namespace din::python {

/// Python's error indicator is set, and says what happened.
struct Raised {};

/// A reference. Only a thread that holds the GIL may copy or destroy it.
class Object {
 public:
  /// Takes over the new reference that a call has returned. Throws Raised if that is null.
  explicit Object(PyObject* result) : object_(result) {
    if (result == nullptr) throw Raised();
  }
  Object(const Object& other) : object_(Py_NewRef(other.object_)) {}
  Object& operator=(const Object&) = delete;
  ~Object() { Py_DECREF(object_); }

  PyObject* get() const { return object_; }
  PyObject* new_reference() const { return Py_NewRef(object_); }

 private:
  PyObject* object_;
};

/// Holds the GIL, on any thread, for as long as it exists.
class HeldGil {
 public:
  HeldGil() = default;
  ~HeldGil() { PyGILState_Release(state_); }
  HeldGil(const HeldGil&) = delete;
  HeldGil& operator=(const HeldGil&) = delete;

 private:
  PyGILState_STATE state_ = PyGILState_Ensure();
};

class ReleasedGil {
 public:
  ReleasedGil() = default;
  ~ReleasedGil() { PyEval_RestoreThread(state_); }
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

/// The content of a `bytes`, which lasts as long as that does.
struct Bytes {
  std::string_view content;
};

[[noreturn]] inline void refuse_type(PyObject* object, const char* wanted) {
  PyErr_Format(PyExc_TypeError, "expected %s, and found %R", wanted, object);
  throw Raised();
}

template <class T>
T checked(T value) {
  if (PyErr_Occurred() != nullptr) throw Raised();
  return value;
}

/// Throws Raised. A pointer comes from the capsule that to_python() has made of a std::unique_ptr.
template <class T>
T from_python(PyObject* object) {
  if constexpr (std::is_same_v<T, Object>) {
    return Object(Py_NewRef(object));
  } else if constexpr (std::is_same_v<T, bool>) {
    if (PyUnicode_Check(object)) refuse_type(object, "True or False");
    return checked(PyObject_IsTrue(object)) != 0;
  } else if constexpr (std::is_integral_v<T>) {
    const std::int64_t number = checked(PyLong_AsLongLong(object));
    if (!std::in_range<T>(number)) refuse_type(object, "a smaller integer");
    return static_cast<T>(number);
  } else if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(checked(PyFloat_AsDouble(object)));
  } else if constexpr (std::is_same_v<T, std::string>) {
    if (!PyUnicode_Check(object)) refuse_type(object, "a str");
    Py_ssize_t size = 0;
    const char* text = checked(PyUnicode_AsUTF8AndSize(object, &size));
    return T(text, size);
  } else if constexpr (std::is_same_v<T, Bytes>) {
    const char* content = checked(PyBytes_AsString(object));
    return {std::string_view(content, PyBytes_Size(object))};
  } else if constexpr (std::is_pointer_v<T>) {
    return static_cast<T>(checked(PyCapsule_GetPointer(object, typeid(std::remove_pointer_t<T>).name())));
  } else if constexpr (requires { typename T::mapped_type; }) {
    if (!PyDict_Check(object)) refuse_type(object, "a dict");
    T entries;
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t place = 0; PyDict_Next(object, &place, &key, &value) != 0;)
      entries.emplace(from_python<std::string>(key), from_python<typename T::mapped_type>(value));
    return entries;
  } else {
    const Object all(PySequence_Tuple(object));
    T values;
    for (Py_ssize_t at = 0; at < PyTuple_Size(all.get()); ++at)
      values.push_back(from_python<typename T::value_type>(PyTuple_GetItem(all.get(), at)));
    return values;
  }
}

/// Throws Raised. A std::unique_ptr becomes a capsule that owns its object, and any other container a list.
template <class T>
Object to_python(T&& value) {
  using Plain = std::remove_cvref_t<T>;
  if constexpr (std::is_same_v<Plain, Object>) {
    return value;
  } else if constexpr (std::is_same_v<Plain, bool>) {
    return Object(PyBool_FromLong(value));
  } else if constexpr (std::is_integral_v<Plain>) {
    return Object(PyLong_FromLongLong(value));
  } else if constexpr (std::is_convertible_v<T, std::string_view>) {
    const std::string_view text = value;
    return Object(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
  } else if constexpr (requires { value.release(); }) {
    using Owned = typename Plain::element_type;
    return Object(PyCapsule_New(value.release(), typeid(Owned).name(), [](PyObject* capsule) {
      delete static_cast<Owned*>(PyCapsule_GetPointer(capsule, typeid(Owned).name()));
    }));
  } else {
    const Object list(PyList_New(0));
    for (const auto& element : value) checked(PyList_Append(list.get(), to_python(element).get()));
    return list;
  }
}

template <class... Values>
Object tuple_of(const Values&... values) {
  return Object(PyTuple_Pack(sizeof...(values), to_python(values).get()...));
}

template <class... Arguments>
Object call(const Object& function, const Arguments&... arguments) {
  return Object(PyObject_CallObject(function.get(), tuple_of(arguments...).get()));
}

/// Returns a bytearray, for NumPy to view.
template <class Values>
Object bytes_of(const Values& values) {
  const std::string_view bytes = raw_bytes(values);
  return Object(PyByteArray_FromStringAndSize(bytes.data(), std::ssize(bytes)));
}

/// Within a catch block: sets Python's error for the exception.
void raise_current_exception();

template <class Result, class... Parameters>
Object call_with(Result (*function)(Parameters...), PyObject* arguments) {
  if (PyTuple_Size(arguments) != sizeof...(Parameters)) refuse_type(arguments, "another number of arguments");
  // Braces convert the arguments from left to right.
  auto values = [&]<std::size_t... kPlaces>(std::index_sequence<kPlaces...>) {
    return std::tuple<std::remove_cvref_t<Parameters>...>{
        from_python<std::remove_cvref_t<Parameters>>(PyTuple_GetItem(arguments, kPlaces))...};
  }
  (std::index_sequence_for<Parameters...>());
  if constexpr (std::is_void_v<Result>) {
    std::apply(function, std::move(values));
    return Object(Py_NewRef(Py_None));
  } else {
    return to_python(std::apply(function, std::move(values)));
  }
}

/// Adds a function to the module. Python gives it its arguments by position.
template <auto kFunction>
void define(PyObject* module, const char* name) {
  const PyCFunction entry = [](PyObject*, PyObject* arguments) -> PyObject* {
    try {
      return call_with(+kFunction, arguments).new_reference();
    } catch (...) {
      raise_current_exception();
      return nullptr;
    }
  };
  static std::array<PyMethodDef, 2> definitions{PyMethodDef{name, entry, METH_VARARGS, nullptr}};
  checked(PyModule_AddFunctions(module, definitions.data()));
}

}  // namespace din::python
