# MPI, as a module that is loaded only under a launcher, so that a single process needs no MPI to start.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  message(STATUS "No MPI: building without training across hosts. scripts/build.sh installs it")
  return()
endif()

add_library(din_mpi MODULE ${PROJECT_SOURCE_DIR}/src/dist/mpi/module.cc)
set_target_properties(din_mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
target_include_directories(din_mpi PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(din_mpi PRIVATE MPI::MPI_CXX)
target_link_options(din_mpi PRIVATE ${DIN_MODULE_LINK_OPTIONS})
