# din_export, the one program that needs the ONNX library.
find_package(Protobuf QUIET)
if(Protobuf_FOUND)
  find_package(ONNX QUIET)
endif()
if(NOT ONNX_FOUND)
  message(STATUS "No ONNX library: building without din_export. scripts/build.sh installs it")
  return()
endif()

file(GLOB onnx_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/export/onnx/*.cc)
add_executable(din_export ${PROJECT_SOURCE_DIR}/tools/din_export.cc ${onnx_sources})
set_target_properties(din_export PROPERTIES UNITY_BUILD ${DIN_UNITY})
target_compile_options(din_export PRIVATE -O0)  # optimising takes long, and saves little
target_link_libraries(din_export PRIVATE din_command onnx)
list(APPEND DIN_PROGRAMS din_export)
