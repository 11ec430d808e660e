# What some examples and tests need. Each one that is missing leaves a skipped test that names it.
# scripts/setup puts those that Debian lacks under IDLESCOPE_DEPENDENCIES.
set(dependencies "$ENV{HOME}/.cache/idlescope")
if(DEFINED ENV{IDLESCOPE_DEPENDENCIES})
  set(dependencies "$ENV{IDLESCOPE_DEPENDENCIES}")
endif()
set(IDLESCOPE_DEPENDENCIES "${dependencies}" CACHE PATH "Where scripts/setup installs")
option(IDLESCOPE_CORE_ONLY "Leave out the examples and the integration tests" OFF)
if(IDLESCOPE_CORE_ONLY)
  return()
endif()

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_ARCHITECTURES 75 CACHE STRING "")
  set(CMAKE_CUDA_STANDARD 17)
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
endif()

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI COMPONENTS CXX)

# Torch's own package file insists on development packages that a loop has no use for.
find_path(TORCH_ROOT include/torch/csrc/api/include/torch/torch.h HINTS ${IDLESCOPE_DEPENDENCIES}/torch)
if(TORCH_ROOT)
  file(GLOB torch_libraries ${TORCH_ROOT}/lib/libtorch.so ${TORCH_ROOT}/lib/libtorch_cpu.so ${TORCH_ROOT}/lib/libc10.so)
  add_library(libtorch INTERFACE IMPORTED)
  target_include_directories(libtorch INTERFACE ${TORCH_ROOT}/include ${TORCH_ROOT}/include/torch/csrc/api/include)
  # libtorch.so has no symbols of its own, but it is what loads the CUDA half.
  target_link_libraries(libtorch INTERFACE -Wl,--no-as-needed ${torch_libraries})
  target_link_options(libtorch INTERFACE LINKER:--allow-shlib-undefined)
endif()
