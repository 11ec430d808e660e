#include "load.hpp"

#include "idlescope/model/derive.hpp"
#include "input_error.hpp"
#include "kineto.hpp"
#include "nsight.hpp"
#include "own_trace.hpp"
#include "saved_summary.hpp"
#include "tensorflow.hpp"

namespace idlescope::tools {
namespace {

bool ends_with(std::string_view text, std::string_view end) {
  return text.size() >= end.size() && text.substr(text.size() - end.size()) == end;
}

/// Names the way out for a format that cannot be read.
void refuse_known_formats(const std::string& path, std::string_view start) {
  const auto begins = [&](std::string_view magic) {
    return start.substr(0, magic.size()) == magic;
  };
  if (begins("NVIDIA Tegra Profiler Report") || ends_with(path, ".nsys-rep") ||
      ends_with(path, ".qdrep")) {
    throw input_error(
        "it is a raw Nsight Systems report. Convert it with: nsys export --type sqlite FILE");
  }
  if (ends_with(path, ".xplane.pb")) {
    throw input_error(
        "it is a raw TensorFlow profile. Convert it with: pip install xprof; python -c \"import "
        "sys; "
        "from xprof.convert.raw_to_tool_data import xspace_to_tool_data as f; "
        "print(f(sys.argv[1:], 'trace_viewer', {})[0])\" FILE > trace.json");
  }
  if (begins("\xFF\xFE") || begins("\xFE\xFF"))
    throw input_error("it is UTF-16. Convert it with: iconv -f UTF-16 -t UTF-8 FILE");
  if (begins("PK\x03\x04")) throw input_error("it is a zip archive. Unpack it with: unzip FILE");
  if (begins("\x28\xB5\x2F\xFD"))
    throw input_error("it is compressed with zstd. Unpack it with: zstd -d FILE");
  if (begins("\xFD"
             "7zXZ"))
    throw input_error("it is compressed with xz. Unpack it with: xz -d FILE");
}

loaded_run load_json(byte_source& source, const region_rules& rules) {
  recording run(rules);
  tensorflow_reader tensorflow;
  const json_document document = read_json(source, [&](const chrome_event& event) {
    if (!read_kineto_event(event, run) && !read_own_event(event, run)) tensorflow.read(event, run);
  });
  if (!document.has_events) {
    if (document.cut_off) throw input_error("it is cut off, and holds no events");
    if (!is_summary(document.root))
      throw input_error(
          "it is JSON, but neither a trace (\"traceEvents\") nor a summary (\"format\")");
    loaded_run saved{read_summary(document.root), read_job(document.root), {}};
    if (!rules.data.empty() || !rules.steps.empty())
      saved.warnings.emplace_back("it is a summary, so --data and --step do not apply");
    return saved;
  }
  tensorflow.finish(run);
  read_kineto_header(document.root, run);
  if (document.cut_off) {
    run.warnings.emplace_back("it is cut off; these are the figures of what it holds");
    run.ends_early = document.cut_in_events;
    detail::count_loss(run.known.lost, "truncated_file", document.cut_in_events ? 1 : 0);
  } else {
    read_own_ending(document.root, run);
  }
  return {run.analyse(), std::nullopt, run.warnings};
}

loaded_run load_any(const std::string& path, const region_rules& rules) {
  byte_source source(path);
  if (source.start().substr(0, 15) == "SQLite format 3") {
    recording run(rules);
    read_nsight(path, source, run);
    return {run.analyse(), std::nullopt, run.warnings};
  }
  if (source.start().substr(0, 1) != "{") refuse_known_formats(path, source.start());
  return load_json(source, rules);
}

}  // namespace

loaded_run load(const std::string& path, const region_rules& rules) {
  try {
    loaded_run run = load_any(path, rules);
    for (std::string& warning : run.warnings) warning.insert(0, path + ": ");
    return run;
  } catch (const input_error& error) {
    throw input_error(path + ": " + error.what());
  }
}

}  // namespace idlescope::tools
