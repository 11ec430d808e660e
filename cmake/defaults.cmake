# How this project's own programs are built. None of it reaches a user's targets.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Users build the header with -O2, so that is what is tested and timed.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

set(IDLESCOPE_WARNINGS -Wall -Wextra -Wpedantic -Wshadow -Wconversion)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${IDLESCOPE_WARNINGS}>")

set(IDLESCOPE_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")
if(IDLESCOPE_SANITIZE)
  add_compile_options(-fsanitize=${IDLESCOPE_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${IDLESCOPE_SANITIZE})
endif()
