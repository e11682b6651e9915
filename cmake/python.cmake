# The Python package. `cmake --install --component python` lays it out, for a wheel or for the tests. It has the programs
# in din/bin, and the modules that they and din._engine load in din/lib.
set(Python_FIND_UNVERSIONED_NAMES FIRST)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB binding_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/binding/*.cc)
Python_add_library(din_python MODULE ${binding_sources})
set_target_properties(din_python PROPERTIES OUTPUT_NAME _engine SUFFIX .abi3.so UNITY_BUILD ${DIN_UNITY}
  CXX_VISIBILITY_PRESET hidden)
target_compile_options(din_python PRIVATE -O1)  # It converts each id of a request, and otherwise only passes calls on.
target_compile_definitions(din_python PRIVATE DIN_VERSION="${PROJECT_VERSION}" Py_LIMITED_API=0x030A0000)
target_link_libraries(din_python PRIVATE din_engine)
target_link_options(din_python PRIVATE "LINKER:--exclude-libs,ALL")

set(in_package COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/python/din ${PROJECT_SOURCE_DIR}/python/din_commands DESTINATION . ${in_package}
  PATTERN __pycache__ EXCLUDE)
install(TARGETS din_python DESTINATION din ${in_package})
install(TARGETS ${DIN_PROGRAMS} DESTINATION din/bin ${in_package})
foreach(module din_cuda din_mpi din_parquet)
  if(TARGET ${module})
    install(TARGETS ${module} DESTINATION din/lib ${in_package})
  endif()
endforeach()
if(TARGET din_parquet)
  install(FILES ${arrow_libraries} DESTINATION din/lib/din ${in_package})
  install(FILES ${arrow_notices} DESTINATION din/lib/din ${in_package})
endif()
