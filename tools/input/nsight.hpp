// Nsight Systems' SQLite exports.
#pragma once

#include "byte_source.hpp"
#include "recording.hpp"

namespace idlescope::tools {

/// Any of the tables may be missing. A gzipped or piped export is held in memory.
void read_nsight(const std::string& path, byte_source& source, recording& run);

}  // namespace idlescope::tools
