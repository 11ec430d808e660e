#include <filesystem>

#include "../input/input_error.hpp"
#include "commands.hpp"
#include "idlescope/platform/files.hpp"
#include "idlescope/report/unicode.hpp"

namespace idlescope::tools {

void warn(const std::string& message) {
  detail::write_all(STDERR_FILENO, "idlescope: " + detail::printable(message) + "\n");
}

loaded_run load_aloud(const std::string& path, const region_rules& rules) {
  loaded_run run = load(path, rules);
  for (const std::string& warning : run.warnings) warn(warning);
  return run;
}

void write_output(const std::string& path, const std::string& text) {
  const int error =
      path == "-" ? detail::write_all(STDOUT_FILENO, text) : detail::replace_file(path, text);
  if (error != 0)
    throw input_error("cannot write " + (path == "-" ? "to standard output" : path) + ": " +
                      std::strerror(error));
}

void protect_inputs(const std::string& output, const std::vector<std::string>& inputs) {
  std::error_code missing;
  if (!std::filesystem::exists(output, missing)) return;
  for (const std::string& input : inputs) {
    if (std::filesystem::equivalent(output, input, missing))
      throw input_error(output + " is an input, and would be overwritten");
  }
}

}  // namespace idlescope::tools
