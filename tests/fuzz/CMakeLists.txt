# With the fuzz preset these are libFuzzer programs. Otherwise they are only there to be linted.
foreach(name analyser decoder traces)
  add_executable(fuzz-${name} EXCLUDE_FROM_ALL ${name}.cpp)
  target_link_libraries(fuzz-${name} PRIVATE idlescope-tools -fsanitize=fuzzer)
  set_target_properties(fuzz-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()
