find_package(doctest REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
set(IDLESCOPE_TRACES ${PROJECT_SOURCE_DIR}/../shared/traces CACHE PATH "Recordings from real GPUs, with expected.json")

function(skip_test name reason)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "skipped:")
endfunction()

add_subdirectory(fuzz)

# The simulated GPU, and the programs that the tests profile.

set(stand_in ${PROJECT_BINARY_DIR}/stand_in)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${stand_in})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${stand_in})
# A run path would let the programs find the stand-ins without being told to.
set(CMAKE_BUILD_RPATH ${stand_in}/runtime)
add_compile_definitions(STAND_IN_FOLDER="${stand_in}")

add_library(simulated-runtime SHARED stand_in/runtime.cpp)
target_include_directories(simulated-runtime PUBLIC stand_in/include)
set_target_properties(simulated-runtime PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${stand_in}/runtime)

function(add_stand_in name version source)
  add_library(stand-in-${name} SHARED ${source})
  target_link_libraries(stand-in-${name} PRIVATE simulated-runtime)
  set_target_properties(stand-in-${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version})
endfunction()
add_stand_in(cuda 1 stand_in/driver.cpp)
add_stand_in(nvidia-ml 1 stand_in/driver.cpp)
add_stand_in(cupti 13 stand_in/cupti.cpp)

function(add_simulated name source)
  set_source_files_properties(${source} PROPERTIES LANGUAGE CXX)
  add_executable(simulated-${name} ${source})
  target_link_libraries(simulated-${name} PRIVATE idlescope::idlescope simulated-runtime)
  set_target_properties(simulated-${name} PROPERTIES OUTPUT_NAME ${name} ENABLE_EXPORTS ON)
  target_compile_options(simulated-${name} PRIVATE ${ARGN})
endfunction()
add_simulated(subject programs/subject.cpp)
add_executable(subject ALIAS simulated-subject)
# -O0 halves the time to compile the engine, and is used wherever its speed is beside the point.
add_simulated(probe ../gpu_check/probe.cu -O0)

add_executable(plugin_host programs/plugin_host.cpp)
add_library(plugin_light MODULE programs/plugin.cpp)
target_link_libraries(plugin_light PRIVATE idlescope::idlescope)
add_library(plugin_engine OBJECT programs/plugin.cpp)
target_link_libraries(plugin_engine PUBLIC idlescope::idlescope)
target_compile_definitions(plugin_engine PRIVATE WITH_ENGINE)
target_compile_options(plugin_engine PRIVATE -O0)
set_target_properties(plugin_engine PROPERTIES POSITION_INDEPENDENT_CODE ON)
foreach(name plugin_a plugin_b)
  add_library(${name} MODULE)
  target_link_libraries(${name} PRIVATE plugin_engine)
endforeach()

# The tests.

# Each group is compiled as one file, since most of the time goes into what its members share.
set(in_process accounting_test.cpp analyser_test.cpp api_test.cpp capture_test.cpp diagnosis_test.cpp parts_test.cpp)
set(driving support/process.cpp command_test.cpp live_test.cpp recordings_test.cpp safety_test.cpp)
set_source_files_properties(${in_process} PROPERTIES UNITY_GROUP in_process)
set_source_files_properties(${driving} nvtx_test.cpp PROPERTIES UNITY_GROUP driving)
add_executable(idlescope-tests support/main.cpp ${in_process} ${driving})
target_compile_options(idlescope-tests PRIVATE -Og)
target_link_libraries(idlescope-tests PRIVATE idlescope-tools doctest::doctest nlohmann_json::nlohmann_json)
target_compile_definitions(idlescope-tests PRIVATE IDLESCOPE_COMMAND="$<TARGET_FILE:idlescope-cli>"
  TRACES_FOLDER="${IDLESCOPE_TRACES}" FIXTURES_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
set_target_properties(idlescope-tests PROPERTIES
  UNITY_BUILD ON UNITY_BUILD_MODE GROUP RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

function(add_test_file name)
  add_test(NAME ${name} COMMAND idlescope-tests --source-file=*/${name}_test.cpp)
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "test cases: +0 ")
endfunction()
foreach(name accounting analyser api capture command diagnosis live parts safety)
  add_test_file(${name})
endforeach()
set_tests_properties(api PROPERTIES ENVIRONMENT IDLESCOPE_TEXT=0)
if(EXISTS ${IDLESCOPE_TRACES}/expected.json)
  add_test_file(recordings)
else()
  skip_test(recordings "no ${IDLESCOPE_TRACES}/expected.json")
endif()

file(GLOB nvidia_headers ${IDLESCOPE_DEPENDENCIES}/cuda-13.0/nvidia/*/include)
if(nvidia_headers)
  target_sources(idlescope-tests PRIVATE nvtx_test.cpp)
  add_library(nvtx_tool MODULE programs/nvtx_tool.cpp)
  add_simulated(plain ../gpu_check/plain.cu)
  add_simulated(nvtx_program programs/nvtx_program.cpp)
  add_simulated(nvtx_program_with_header programs/nvtx_program.cpp -O0)
  target_compile_definitions(simulated-nvtx_program_with_header PRIVATE WITH_HEADER)
  foreach(target idlescope-tests nvtx_tool simulated-plain simulated-nvtx_program simulated-nvtx_program_with_header)
    target_include_directories(${target} SYSTEM PRIVATE ${nvidia_headers})
  endforeach()
  add_test_file(nvtx)
else()
  skip_test(nvtx "no NVTX headers in ${IDLESCOPE_DEPENDENCIES}")
endif()

if(IDLESCOPE_CORE_ONLY)
  return()
endif()

add_simulated(bottlenecks ../examples/bottlenecks.cu)
foreach(name accuracy endings launch_cost)
  add_simulated(${name} ../gpu_check/${name}.cu -O0)
endforeach()
add_subdirectory(abi)

find_program(IDLESCOPE_PYTEST pytest HINTS ${IDLESCOPE_DEPENDENCIES}/venv/bin)
if(EXISTS ${IDLESCOPE_DEPENDENCIES}/venv/bin/pip)
  # The wheel, built and installed as a user would.
  set(pip ${IDLESCOPE_DEPENDENCIES}/venv/bin/pip -q --disable-pip-version-check)
  file(GLOB_RECURSE packaged CONFIGURE_DEPENDS ../include/*.hpp ../python/*.cpp ../python/*.py ../python/*.pyi)
  add_custom_command(OUTPUT ${PROJECT_BINARY_DIR}/site/idlescope/_native.abi3.so
    COMMAND ${pip} wheel --no-build-isolation --wheel-dir wheel ${PROJECT_SOURCE_DIR}
    COMMAND ${pip} install --no-index --find-links wheel --upgrade --target site idlescope
    DEPENDS ${packaged} ../pyproject.toml WORKING_DIRECTORY ${PROJECT_BINARY_DIR} VERBATIM)
  add_custom_target(wheel ALL DEPENDS ${PROJECT_BINARY_DIR}/site/idlescope/_native.abi3.so)
endif()
file(GLOB python_tests CONFIGURE_DEPENDS integration/test_*.py)
foreach(file ${python_tests})
  string(REGEX REPLACE ".*/test_(.*)\\.py" "\\1" name ${file})
  if(NOT IDLESCOPE_PYTEST)
    skip_test(${name} "no pytest")
    continue()
  endif()
  add_test(NAME ${name} COMMAND ${IDLESCOPE_PYTEST} -q -rs -p no:cacheprovider ${file})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in" ENVIRONMENT
    "IDLESCOPE_BUILD=${PROJECT_BINARY_DIR};IDLESCOPE_DEPENDENCIES=${IDLESCOPE_DEPENDENCIES};PYTHONDONTWRITEBYTECODE=1")
  # These plant waits of known length, and need the cores to themselves.
  if(name MATCHES "gpu_check|frameworks|ranks")
    set_tests_properties(${name} PROPERTIES RUN_SERIAL ON)
  endif()
endforeach()
set_tests_properties(live PROPERTIES RUN_SERIAL ON)
