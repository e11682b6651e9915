# Parquet, as a module that the programs load on demand: Arrow's libraries are large, and optional.
if(SKBUILD)  # pip has installed pyarrow for the build
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import pyarrow; print(pyarrow.__path__[0], end='')"
    OUTPUT_VARIABLE pyarrow_folder COMMAND_ERROR_IS_FATAL ANY)
  set(DIN_ARROW_DIR ${pyarrow_folder} CACHE PATH "" FORCE)
endif()
set(DIN_ARROW_DIR ${PROJECT_SOURCE_DIR}/build/arrow/pyarrow CACHE PATH "An unpacked pyarrow wheel's pyarrow/ folder")
file(GLOB arrow_libraries ${DIN_ARROW_DIR}/libarrow.so.* ${DIN_ARROW_DIR}/libparquet.so.*)
if(NOT arrow_libraries)
  message(STATUS "No Apache Arrow in ${DIN_ARROW_DIR}: building without Parquet. scripts/build.sh fetches it")
  return()
endif()
file(GLOB_RECURSE arrow_notices ${DIN_ARROW_DIR}-*.dist-info/LICENSE* ${DIN_ARROW_DIR}-*.dist-info/NOTICE*)

add_library(din_parquet MODULE ${PROJECT_SOURCE_DIR}/src/data/formats/parquet/module.cc
  ${PROJECT_SOURCE_DIR}/src/data/formats/parquet/encoder.cc)
set_target_properties(din_parquet PROPERTIES UNITY_BUILD ${DIN_UNITY} INSTALL_RPATH "$ORIGIN/din")
target_include_directories(din_parquet PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(din_parquet SYSTEM PRIVATE ${DIN_ARROW_DIR}/include)
target_link_libraries(din_parquet PRIVATE ${arrow_libraries})
target_link_options(din_parquet PRIVATE ${DIN_MODULE_LINK_OPTIONS})
