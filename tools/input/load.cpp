#include "load.hpp"

#include "idlescope/model/derive.hpp"
#include "input_error.hpp"
#include "kineto.hpp"

namespace idlescope::tools {
namespace {

loaded_run load_json(byte_source& source, const region_rules& rules) {
  recording run(rules);
  const json_document document =
      read_json(source, [&](const chrome_event& event) { read_kineto_event(event, run); });
  if (!document.has_events) {
    throw input_error(document.cut_off ? "it is cut off before its first event"
                                       : "it is JSON, but has no \"traceEvents\"");
  }
  read_kineto_header(document.root, run);
  if (document.cut_off)
    run.warnings.emplace_back("it is cut off; these are the figures of what it holds");
  run.ends_early = document.cut_in_events;
  detail::count_loss(run.known.lost, "truncated_file", document.cut_in_events ? 1 : 0);
  return {run.analyse(), run.warnings};
}

}  // namespace

loaded_run load(const std::string& path, const region_rules& rules) {
  try {
    byte_source source(path);
    loaded_run run = load_json(source, rules);
    for (std::string& warning : run.warnings) warning.insert(0, path + ": ");
    return run;
  } catch (const input_error& error) {
    throw input_error(path + ": " + error.what());
  }
}

}  // namespace idlescope::tools
