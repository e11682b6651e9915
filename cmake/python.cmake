# The Python package. `cmake --install --component python` lays it out, for a wheel or for the tests.
set(Python_FIND_UNVERSIONED_NAMES FIRST)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

pybind11_add_module(din_python NO_EXTRAS ${PROJECT_SOURCE_DIR}/python/binding.cc)
set_target_properties(din_python PROPERTIES OUTPUT_NAME _engine)
target_compile_options(din_python PRIVATE -O0)  # it only passes calls on
target_compile_definitions(din_python PRIVATE DIN_VERSION="${PROJECT_VERSION}")
target_link_libraries(din_python PRIVATE din_engine)
target_link_options(din_python PRIVATE "LINKER:--exclude-libs,ALL")

set(in_package DESTINATION din COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS din_python ${in_package})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/python/din/ ${in_package} PATTERN __pycache__ EXCLUDE)
if(TARGET din_cuda)
  add_dependencies(din_python din_cuda)
  install(TARGETS din_cuda ${in_package})
endif()
