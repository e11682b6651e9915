# The CUDA back end's own sources, compiled for the host against the emulator. It needs the toolkit's headers, and
# neither its libraries nor a GPU. The module lies apart from lib/, where the programs look: it is never a device.
find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND)
  message(STATUS "No CUDA headers: the tests of the CUDA back end will report a skip")
  return()
endif()
find_package(Boost CONFIG REQUIRED COMPONENTS context)

add_library(din_emulator OBJECT blas.cc matrix_instructions.cc memory.cc runtime.cc simt.cc)
set_target_properties(din_emulator PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_include_directories(din_emulator PUBLIC include ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/src)
target_include_directories(din_emulator SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_compile_options(din_emulator PUBLIC -fno-strict-aliasing)
target_compile_options(din_emulator PRIVATE -O2)  # also under the sanitizers, where the tests spend much of their time here
target_link_libraries(din_emulator PUBLIC Boost::context)

set_source_files_properties(${DIN_CUDA_SOURCES} PROPERTIES LANGUAGE CXX)
add_library(din_cuda_emulated MODULE ${DIN_CUDA_SOURCES} cudnn.cc nccl.cc)
# The kernels are one unit, so that the compiler and clang-tidy read the toolkit's headers only once.
set(kernel_sources ${DIN_CUDA_SOURCES})
list(FILTER kernel_sources INCLUDE REGEX "\\.cu$")
set_source_files_properties(${kernel_sources} PROPERTIES UNITY_GROUP kernels)
set_target_properties(din_cuda_emulated PROPERTIES UNITY_BUILD ${DIN_UNITY} UNITY_BUILD_MODE GROUP)
# It stands in for cuDNN and NCCL too, which the back end opens by name.
target_compile_definitions(din_cuda_emulated PRIVATE NVTX_DISABLE DIN_CUDNN_LIBRARY="libdin_cuda_emulated.so"
  DIN_NCCL_LIBRARY="libdin_cuda_emulated.so")
target_link_options(din_cuda_emulated PRIVATE "LINKER:-soname,libdin_cuda_emulated.so")
set_target_properties(din_cuda_emulated PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests CXX_VISIBILITY_PRESET hidden)
target_link_libraries(din_cuda_emulated PRIVATE din_emulator)
target_link_options(din_cuda_emulated PRIVATE ${DIN_MODULE_LINK_OPTIONS})

add_executable(din_emulator_tests emulator_test.cc)
target_link_libraries(din_emulator_tests PRIVATE din_emulator GTest::gmock_main)
if(DIN_SANITIZE)
  add_test(NAME SanitizedEmulator COMMAND din_emulator_tests)
  set_tests_properties(SanitizedEmulator PROPERTIES LABELS full_size)
else()
  gtest_discover_tests(din_emulator_tests DISCOVERY_MODE PRE_TEST)
endif()
