# din_serve, the one program that needs Boost.Beast and prometheus-cpp.
find_path(DIN_BEAST_INCLUDE_DIR boost/beast/http.hpp)
find_library(DIN_PROMETHEUS_LIBRARY prometheus-cpp-core)
if(NOT DIN_BEAST_INCLUDE_DIR OR NOT DIN_PROMETHEUS_LIBRARY)
  message(STATUS "No Boost.Beast or prometheus-cpp: building without din_serve. scripts/build.sh installs them")
  return()
endif()

file(GLOB http_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/server/http/*.cc)
add_executable(din_serve ${PROJECT_SOURCE_DIR}/tools/din_serve.cc ${http_sources})
set_target_properties(din_serve PROPERTIES UNITY_BUILD ${DIN_UNITY})
set_source_files_properties(${PROJECT_SOURCE_DIR}/src/server/http/listener.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_definitions(din_serve PRIVATE DIN_VERSION="${PROJECT_VERSION}")
target_include_directories(din_serve SYSTEM PRIVATE ${DIN_BEAST_INCLUDE_DIR})
if(DIN_SANITIZE_THREADS)  # Asio has fences, of which ThreadSanitizer warns that it ignores them
  target_compile_options(din_serve PRIVATE -Wno-tsan)
endif()
target_link_libraries(din_serve PRIVATE din_engine din_command ${DIN_PROMETHEUS_LIBRARY})
list(APPEND DIN_PROGRAMS din_serve)
