find_package(GTest CONFIG REQUIRED)
include(GoogleTest)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_subdirectory(emulator)

# The sanitizers are there for the engine. The tests' own code takes minutes to instrument and the plain twins to run
# that way, so the sanitized build links the archive of the `test` preset.
if(DIN_SANITIZE)
  add_library(din_test_code STATIC IMPORTED)
  set_target_properties(din_test_code PROPERTIES IMPORTED_LOCATION ${PROJECT_SOURCE_DIR}/build/tests/libdin_test_code.a)
else()
  file(GLOB test_sources CONFIGURE_DEPENDS *_test.cc */*_test.cc fuzz/parsers.cc plain/*.cc support/*.cc)
  list(FILTER test_sources EXCLUDE REGEX "/(api/callers_test|emulator/emulator_test|support/backends).cc$")
  add_library(din_test_code STATIC ${test_sources})
  target_include_directories(din_test_code PRIVATE . ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(din_test_code PRIVATE fmt::fmt nlohmann_json::nlohmann_json GTest::gmock)
  target_compile_definitions(din_test_code PRIVATE DIN_SOURCE_DIR="${PROJECT_SOURCE_DIR}" DIN_ARROW_DIR="${DIN_ARROW_DIR}")
  set_target_properties(din_test_code PROPERTIES UNITY_BUILD ${DIN_UNITY} UNITY_BUILD_BATCH_SIZE 6)
  # Optimising the tests' own code would take longer than running it.
  target_compile_options(din_test_code PRIVATE -O0)
  set_source_files_properties(plain/plain.cc support/operation.cc PROPERTIES COMPILE_OPTIONS -O2)
endif()

# backends.cc lists the instruction sets, which differ between the builds.
add_executable(din_tests support/backends.cc)
target_include_directories(din_tests PRIVATE .)
target_compile_options(din_tests PRIVATE -O0)
# The linker keeps the first copy of an inline function. That must be the engine's, which is optimised or sanitized.
target_link_libraries(din_tests PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,din_engine,din_test_code>" GTest::gmock
  ${CMAKE_DL_LIBS})
set(tested_programs ${DIN_PROGRAMS})
list(REMOVE_ITEM tested_programs din_serve)  # Its tests are in server/.
add_dependencies(din_tests ${tested_programs})
set(modules din_mpi din_parquet)
if(NOT DIN_SANITIZE)  # There, only the full tests run the emulator.
  list(APPEND modules din_cuda_emulated)
endif()
foreach(module IN LISTS modules)
  if(TARGET ${module})
    add_dependencies(din_tests ${module})
  endif()
endforeach()

# Starting the program takes longer than most tests do, so the tests that a filter selects can share a few processes.
function(add_shards name count filter)
  math(EXPR last "${count} - 1")
  foreach(shard RANGE ${last})
    add_test(NAME ${name}.shard_${shard} COMMAND din_tests --gtest_brief=1 --gtest_filter=${filter})
    set_tests_properties(${name}.shard_${shard} PROPERTIES
      TIMEOUT 1200 ENVIRONMENT "GTEST_TOTAL_SHARDS=${count};GTEST_SHARD_INDEX=${shard}" ${ARGN})
  endforeach()
endfunction()

# The counts are primes, so that no shard gets all the cases of one back end.
if(DIN_SANITIZE)
  set(never "*/Reversed*:*/Gpu*:*AHundredKills*:AtScale*:OverManyDays.*")
  set(emulated "*Emulat*:NcclAlgorithms.*:*SeveralGpus*:*AbortHangs")
  set(slow "${emulated}:Ranks.*:OnALongLog.*:Updates.AWorse*")
  foreach(seed RANGE 2 8)
    string(APPEND slow ":Seeds/*/${seed}")
  endforeach()
  add_shards(Sanitized 11 "-${never}:${slow}")
  add_shards(SanitizedInFull 23 "${slow}-${never}" LABELS full_size)
else()
  # The name of a test that runs on several back ends has a slash.
  add_shards(OnEveryBackEnd 23 "*/*-AtScale*")
  gtest_discover_tests(din_tests TEST_FILTER "-*/*:AtScale*" DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 600)
  gtest_discover_tests(din_tests TEST_FILTER "AtScale*" DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 600 LABELS full_size)
endif()

# These see only what the library's users do. ThreadSanitizer's build has no others.
add_executable(din_library_tests api/callers_test.cc)
target_link_libraries(din_library_tests PRIVATE din::din GTest::gmock_main)
target_compile_definitions(din_library_tests PRIVATE DIN_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
target_compile_options(din_library_tests PRIVATE -O0)
gtest_discover_tests(din_library_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 600)
