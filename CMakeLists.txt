cmake_minimum_required(VERSION 3.25)
project(din VERSION 0.1.0 LANGUAGES C CXX)

set(DIN_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO for wherever nvcc is found")
option(DIN_TESTS "Build the tests" OFF)
option(DIN_WERROR "Treat warnings as errors" OFF)
option(DIN_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Without contraction, a product is fused into a sum only where the code says so, and results repeat between loops.
set(DIN_CXX_OPTIONS -Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off -fno-math-errno)
if(DIN_WERROR)
  list(APPEND DIN_CXX_OPTIONS -Werror)
endif()
if(DIN_SANITIZE)
  list(APPEND DIN_CXX_OPTIONS -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
  add_compile_definitions(XXH_NO_INLINE_HINTS=1)  # xxHash 0.8.2 and later cannot force inlining at -Og
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${DIN_CXX_OPTIONS}>")
# An RPATH, unlike a RUNPATH, also serves the libraries' own dependencies, as the GPU check's archive needs.
add_link_options("LINKER:--disable-new-dtags")
set(CMAKE_BUILD_RPATH "$ORIGIN/../lib")

include(cmake/engine.cmake)
include(cmake/cuda.cmake)

add_library(din_command STATIC tools/command.cc)
target_link_libraries(din_command PUBLIC din PRIVATE CLI11::CLI11)
target_compile_definitions(din_command PRIVATE DIN_VERSION="${PROJECT_VERSION}")
target_compile_options(din_command PRIVATE -O0)  # optimising CLI11 takes long, and saves nothing
set(DIN_PROGRAMS din_train din_score din_bench din_synth)
foreach(program IN LISTS DIN_PROGRAMS)
  add_executable(${program} tools/${program}.cc)
  target_link_libraries(${program} PRIVATE din_command)
endforeach()

if(DIN_TESTS)
  add_subdirectory(benchmarks)
  enable_testing()
  add_subdirectory(tests)
endif()
