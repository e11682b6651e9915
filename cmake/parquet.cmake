# Parquet, as a module that the programs load on demand: Arrow's libraries are large, and optional.
set(DIN_ARROW_DIR ${PROJECT_SOURCE_DIR}/build/arrow/pyarrow CACHE PATH "An unpacked pyarrow wheel's pyarrow/ folder")
file(GLOB arrow_libraries ${DIN_ARROW_DIR}/libarrow.so.* ${DIN_ARROW_DIR}/libparquet.so.*)
if(NOT arrow_libraries)
  message(STATUS "No Apache Arrow in ${DIN_ARROW_DIR}: building without Parquet. scripts/build.sh fetches it")
  return()
endif()

add_library(din_parquet MODULE ${PROJECT_SOURCE_DIR}/src/data/formats/parquet/module.cc
  ${PROJECT_SOURCE_DIR}/src/data/formats/parquet/encoder.cc)
set_target_properties(din_parquet PROPERTIES UNITY_BUILD ${DIN_UNITY})
target_include_directories(din_parquet PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(din_parquet SYSTEM PRIVATE ${DIN_ARROW_DIR}/include)
target_link_libraries(din_parquet PRIVATE ${arrow_libraries})
target_link_options(din_parquet PRIVATE ${DIN_MODULE_LINK_OPTIONS})
