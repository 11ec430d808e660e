// A summary as one self-contained page, with no script and no request to the network.
#pragma once

#include <string>

#include "idlescope/model/job.hpp"

namespace idlescope::tools {

/// `job` is null for a single process; otherwise `run` is its focus.
std::string render_html(const summary& run, const job_summary* job);

}  // namespace idlescope::tools
