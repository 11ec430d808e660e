set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(scopes-in-library SHARED scopes_in_library.cpp)
target_link_libraries(scopes-in-library PRIVATE idlescope::idlescope)
foreach(name scopes kernels nvtx_ranges libtorch_scopes)
  add_executable(bench-${name} ${name}.cpp)
  target_link_libraries(bench-${name} PRIVATE idlescope::idlescope)
  set_target_properties(bench-${name} PROPERTIES OUTPUT_NAME ${name})
  list(APPEND programs bench-${name})
endforeach()
target_link_libraries(bench-scopes PRIVATE scopes-in-library)
target_link_libraries(bench-libtorch_scopes PRIVATE libtorch)
target_include_directories(bench-nvtx_ranges SYSTEM PRIVATE ${IDLESCOPE_DEPENDENCIES}/cuda-13.0/nvidia/cu13/include)

add_custom_target(benchmarks USES_TERMINAL
  COMMAND ${IDLESCOPE_DEPENDENCIES}/venv/bin/python -B ${CMAKE_CURRENT_SOURCE_DIR}/run.py
          --build ${PROJECT_BINARY_DIR} --dependencies ${IDLESCOPE_DEPENDENCIES}
          --trace ${IDLESCOPE_TRACES}/h100_owlv2_loader.json.gz
  DEPENDS ${programs} idlescope-cli stand-in-cuda stand-in-cupti stand-in-nvidia-ml simulated-subject)
