// Ranks that wait for each other at every step, as in data-parallel training. Rank SLOW has a slow
// loader, and the job's summary names it:
//   mpirun -n 4 mpi_training SLOW
#include <chrono>
#include <idlescope/mpi.hpp>
#include <thread>

#include "toy_model.hpp"

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const bool is_slow = argc > 1 && std::to_string(rank) == argv[1];

  toy::loader loader(/*batches=*/25);
  toy::classifier model;
  for (const toy::batch& batch : idlescope::batches(loader)) {
    if (is_slow) {
      IDLESCOPE_DATA("slow_disk");
      std::this_thread::sleep_for(std::chrono::milliseconds(30));
    }
    model.forward(batch);
    model.backward(batch);
    IDLESCOPE("wait_for_ranks");
    MPI_Barrier(MPI_COMM_WORLD);
  }

  if (const auto job = idlescope::gather(MPI_COMM_WORLD))
    std::fputs(idlescope::to_text(*job).c_str(), stdout);
  MPI_Finalize();
}
