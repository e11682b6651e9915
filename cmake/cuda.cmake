# The CUDA back end, as a module that the programs load on demand. Linking it directly would map cuBLAS into every
# process, and keep the programs from starting on a host without it.
file(GLOB_RECURSE DIN_CUDA_SOURCES CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*.cu)
list(APPEND DIN_CUDA_SOURCES ${PROJECT_SOURCE_DIR}/src/device/cuda/backend.cc ${PROJECT_SOURCE_DIR}/src/core/cuda/job_queue.cc)
set(DIN_MODULE_LINK_OPTIONS "LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/module.map")

if(NOT DIN_CUDA)
  return()
endif()
if(DIN_CUDA STREQUAL "AUTO")
  find_package(CUDAToolkit 12 QUIET)
  if(NOT CUDAToolkit_FOUND)
    message(STATUS "No CUDA toolkit of version 12 or later: building the CPU back end only")
    return()
  endif()
endif()
find_package(CUDAToolkit 12 REQUIRED)

# sm_80's code also runs on 8.6 and 8.9, and GPUs after Hopper compile its PTX when they load the module.
set(CMAKE_CUDA_ARCHITECTURES "80-real;90" CACHE STRING "The GPUs to build for")
set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "")
enable_language(CUDA)
# CMake 3.25 does not know nvcc's flag for C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)

# nvcc reads a unit's headers four times, which takes longer than most files' kernels. So the files share a few units,
# and each has a namespace of its own.
set(units ${DIN_CUDA_SOURCES})
foreach(pattern "tensor_core_[a-z_]+" "attention|auxiliary_loss|gru|gru_cudnn" "[a-z_]+")
  set(members ${units})
  list(FILTER members INCLUDE REGEX "/src/(core|layers)/cuda/(${pattern})\\.cu$")
  list(REMOVE_ITEM units ${members})
  list(GET members 0 first)
  cmake_path(GET first STEM name)
  list(JOIN members "\"\n#include \"" includes)
  file(CONFIGURE OUTPUT generated/${name}_and_others.cu CONTENT "#include \"${includes}\"\n")
  list(APPEND units ${PROJECT_BINARY_DIR}/generated/${name}_and_others.cu)
endforeach()
add_library(din_cuda MODULE ${units})
set_target_properties(din_cuda PROPERTIES CUDA_STANDARD 20 CUDA_STANDARD_REQUIRED ON INSTALL_RPATH_USE_LINK_PATH ON)
if(SKBUILD)  # NVIDIA's wheels lie beside the package.
  set(nvidia $ORIGIN/../../nvidia)
  set_target_properties(din_cuda PROPERTIES
    INSTALL_RPATH "${nvidia}/cu${CUDAToolkit_VERSION_MAJOR}/lib;${nvidia}/cudnn/lib;${nvidia}/nccl/lib")
endif()
target_include_directories(din_cuda PRIVATE ${PROJECT_SOURCE_DIR}/src)
# As on the CPU, a product is fused into a sum only where the code says so.
set(nvcc_options -fmad=false --extended-lambda -lineinfo -Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers)
if(DIN_WERROR)
  list(APPEND nvcc_options -Werror=all-warnings)
endif()
target_compile_options(din_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")
target_link_libraries(din_cuda PRIVATE CUDA::cudart_static CUDA::cublas ${CMAKE_DL_LIBS})
target_link_options(din_cuda PRIVATE ${DIN_MODULE_LINK_OPTIONS} "LINKER:--no-undefined")
