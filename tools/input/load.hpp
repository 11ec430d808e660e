// Any file that the command reads, as a summary.
#pragma once

#include <string>
#include <vector>

#include "idlescope/model/job.hpp"
#include "recording.hpp"

namespace idlescope::tools {

struct loaded_run {
  summary figures;
  std::optional<job_summary> job;  ///< If the file is the summary of a whole job.
  std::vector<std::string> warnings;
};

/// The format is told from the contents. Throws `input_error` with the file's name and the cause.
loaded_run load(const std::string& path, const region_rules& rules = {});

}  // namespace idlescope::tools
