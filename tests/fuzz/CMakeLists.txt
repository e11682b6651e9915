# Only the readers, since clang must compile them again with libFuzzer's counters.
file(GLOB fuzzed_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/formats/*.cc ${PROJECT_SOURCE_DIR}/src/io/*.cc)
foreach(name core/log core/progress core/random core/thread_pool data/dataset data/row_builder data/row_reader data/vocabulary
    prepare/times tables/id_files)
  list(APPEND fuzzed_sources ${PROJECT_SOURCE_DIR}/src/${name}.cc)
endforeach()
add_executable(din_fuzz main.cc parsers.cc ${fuzzed_sources})
target_include_directories(din_fuzz PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(din_fuzz PRIVATE $<TARGET_PROPERTY:din_engine,LINK_LIBRARIES>)
target_compile_options(din_fuzz PRIVATE -fsanitize=fuzzer)
target_link_options(din_fuzz PRIVATE -fsanitize=fuzzer)
