# The engine with its CPU back end, as the static library `din_engine`.
message(STATUS "Looking for the libraries. On Debian and Ubuntu, scripts/build.sh packages installs them")
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(simdjson REQUIRED)
find_package(ZLIB REQUIRED)
find_package(absl REQUIRED)
find_package(SQLite3 REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
pkg_check_modules(hwy REQUIRED IMPORTED_TARGET libhwy libhwy-contrib)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
find_path(RANDOM123_INCLUDE_DIR Random123/philox.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

file(GLOB shipped_configs CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shipped_configs})
set(DIN_SHIPPED_ENTRIES "")
foreach(config IN LISTS shipped_configs)
  cmake_path(GET config FILENAME name)
  file(READ ${config} text)
  string(APPEND DIN_SHIPPED_ENTRIES "{\"${name}\", R\"json(${text})json\"},\n")
endforeach()
configure_file(${CMAKE_CURRENT_LIST_DIR}/shipped.cc.in ${PROJECT_BINARY_DIR}/generated/shipped.cc @ONLY)

find_file(DIN_CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js REQUIRED)
set(page_names PAGE STYLE HELPERS UPDATE_PAGE)
set(page_files train/page.html train/page.css train/page.js update/page.html)
foreach(name file IN ZIP_LISTS page_names page_files)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${file})
  file(READ ${PROJECT_SOURCE_DIR}/src/${file} DIN_${name})
endforeach()
file(READ ${DIN_CHART_JS} DIN_CHART)
configure_file(${CMAKE_CURRENT_LIST_DIR}/page.cc.in ${PROJECT_BINARY_DIR}/generated/page.cc @ONLY)

# Each file of src/models/blocks/ and src/models/encoders/ is a part of the models, which a config names as the file is.
foreach(part block encoder)
  string(TOUPPER DIN_${part} macro)
  file(GLOB part_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/models/${part}s/*.cc)
  list(TRANSFORM part_sources REPLACE "^.*/([a-z0-9_]+)\\.cc$" "${macro}(\\1)\n" OUTPUT_VARIABLE part_lines)
  string(JOIN "" part_lines ${part_lines})
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/include/${part}_list.h CONTENT "${part_lines}")
endforeach()

file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*.cc)
list(FILTER engine_sources EXCLUDE REGEX "/src/[a-z/]+/(cuda|http|library|mpi|onnx|parquet|redis)/[^/]+$")
if(DIN_SANITIZE_THREADS)  # nothing in this build trains
  list(FILTER engine_sources EXCLUDE REGEX "/src/(train|update)/[^/]+$")
endif()
add_library(din_engine STATIC ${engine_sources} ${PROJECT_BINARY_DIR}/generated/shipped.cc
  ${PROJECT_BINARY_DIR}/generated/page.cc)
set_target_properties(din_engine PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(din_engine PRIVATE -fno-semantic-interposition)
target_include_directories(din_engine PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_include_directories(din_engine SYSTEM PRIVATE ${RANDOM123_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR}
  ${PROJECT_BINARY_DIR}/generated/include)
target_link_libraries(din_engine
  PUBLIC fmt::fmt Threads::Threads PkgConfig::hwy nlohmann_json::nlohmann_json
  PRIVATE spdlog::spdlog simdjson::simdjson ZLIB::ZLIB PkgConfig::zstd absl::flat_hash_map absl::strings absl::time SQLite::SQLite3 ${CSV_LIBRARY}
    ${CMAKE_DL_LIBS})

# Kernels are built for AVX-512, AVX2, SSE4 and plain code, or for NEON. They keep vectors in arrays, which rules out
# SVE; the other targets left out would only repeat these.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  set(unused_targets "HWY_SSSE3|HWY_AVX3_DL|(HWY_AVX3-1)")
  if(NOT DIN_EVERY_INSTRUCTION_SET)
    file(READ /proc/cpuinfo processor)
    if(processor MATCHES " avx512vl ")
      string(APPEND unused_targets "|HWY_SSE4|HWY_AVX2")
    else()
      string(APPEND unused_targets "|HWY_SSE4|HWY_AVX3")
    endif()
  endif()
else()
  set(unused_targets "HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128")
endif()
target_compile_definitions(din_engine PUBLIC "HWY_DISABLED_TARGETS=(${unused_targets})")

# Reading the libraries' headers is most of the time of a build, and of clang-tidy. So each folder is compiled as one
# unit, and private names must differ. Highway's files include themselves, and stay apart.
# Under a sanitizer, each unit's copy of the JSON library costs more still, so there are only two.
set_target_properties(din_engine PROPERTIES UNITY_BUILD ${DIN_UNITY} UNITY_BUILD_MODE GROUP)
foreach(source IN LISTS engine_sources)
  cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR}/src OUTPUT_VARIABLE unit)
  string(REGEX REPLACE "(/blocks|/encoders)?/[^/]+$" "" unit ${unit})
  string(REPLACE "/" "_" unit ${unit})
  if(NOT unit MATCHES "_cpu$")
    if(DIN_SANITIZE OR DIN_SANITIZE_THREADS)
      if(unit MATCHES "^(config|core|data_(forests|formats|rows)|io|metrics)$")
        set(unit lower)
      else()
        set(unit upper)
      endif()
    endif()
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${unit})
  endif()
endforeach()

if(DIN_SANITIZE)  # Unoptimised, drawing random numbers is a twentieth of the sanitized tests' time.
  set_source_files_properties(${PROJECT_SOURCE_DIR}/src/core/random.cc PROPERTIES COMPILE_OPTIONS -O2)
endif()
