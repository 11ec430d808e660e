// idlescope report: one file is a run, and several are the ranks of a job.
#include <map>

#include "../html/page.hpp"
#include "../input/input_error.hpp"
#include "commands.hpp"
#include "idlescope/diagnosis/straggler.hpp"
#include "idlescope/platform/files.hpp"
#include "idlescope/report/job.hpp"

namespace idlescope::tools {
namespace {

using namespace detail;

constexpr int64_t most_ranks = 1 << 20;

/// Keeps only a few figures of each rank, and reads the straggler's file again for the rest.
job_summary merge_ranks(const report_options& options) {
  std::map<int64_t, const std::string*> files;
  std::vector<rank_summary> ranks;
  int64_t world_size = 0;
  for (const std::string& path : options.files) {
    if (path == "-") throw input_error("standard input cannot be one of several files");
    const loaded_run run = load_aloud(path, options.rules);
    if (run.job) throw input_error(path + " is a whole job already; give it alone");
    const int64_t rank = run.figures.rank.value_or(static_cast<int64_t>(ranks.size()));
    world_size = std::max(world_size, run.figures.world_size.value_or(0));
    if (rank < 0 || rank >= most_ranks || world_size > most_ranks)
      throw input_error(say("{}: a job may have at most {} ranks", {path, counted(most_ranks)}));
    const auto [known, is_new] = files.emplace(rank, &path);
    if (!is_new)
      throw input_error(say("{} and {} are both rank {}. For two runs, use: idlescope compare",
                            {*known->second, path, digits(rank)}));
    ranks.push_back(summarise_rank(run.figures, rank));
  }
  job_summary job = judge_job(std::move(ranks), world_size);
  const int64_t focus = job.straggler.value_or(job.ranks[0].rank);
  job.focus = load(*files[focus], options.rules).figures;
  job.focus.rank = focus;
  return job;
}

}  // namespace

int report(const report_options& options) {
  if (!options.json_path.empty() && options.json_path == options.html_path)
    throw input_error("--json and --html name the same place");
  for (const std::string& output : {options.json_path, options.html_path})
    protect_inputs(output, options.files);
  loaded_run run;
  if (options.files.size() == 1) {
    run = load_aloud(options.files[0], options.rules);
  } else {
    run.job = merge_ranks(options);
  }
  const summary& focus = run.job ? run.job->focus : run.figures;
  if (options.json_path != "-" && options.html_path != "-") {
    const bool styled = wants_colour(STDOUT_FILENO);
    write_output(
        "-", run.job ? detail::render_text(*run.job, styled) : detail::render_text(focus, styled));
  }
  if (!options.json_path.empty())
    write_output(options.json_path,
                 run.job ? detail::render_json(*run.job) : detail::render_json(focus));
  if (!options.html_path.empty())
    write_output(options.html_path, render_html(focus, run.job ? &*run.job : nullptr));
  return 0;
}

}  // namespace idlescope::tools
