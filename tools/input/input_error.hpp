// A problem with what the user gave the command. Its message names the cause.
#pragma once

#include <stdexcept>

namespace idlescope::tools {

struct input_error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace idlescope::tools
