#include "dist/launch.h"

#include <dlfcn.h>
#include <sys/prctl.h>

#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>
#include <map>
#include <optional>
#include <set>

#include "core/log.h"
#include "dist/signals.h"
#include "dist/sockets.h"
#include "io/files.h"

namespace din {
namespace {

struct RankPlace {
  int rank = 0;
  int ranks = 1;
};

std::optional<RankPlace> place_from(const char* rank_variable, const char* ranks_variable) {
  const char* rank = std::getenv(rank_variable);
  const char* ranks = std::getenv(ranks_variable);
  if (rank == nullptr || ranks == nullptr) return std::nullopt;
  return RankPlace{std::atoi(rank), std::atoi(ranks)};
}

/// Returns what mpirun or srun has said. A batch script's own process has no SLURM_STEP_NUM_TASKS. The shell of
/// `srun --pty` has it, but no other task will run what is typed there; and without PMIx, tasks cannot find each other.
RankPlace place_from_launcher() {
  if (const std::optional<RankPlace> place = place_from("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")) return *place;
  const bool is_shell = std::getenv("SLURM_PTY_PORT") != nullptr;
  if (const std::optional<RankPlace> place = place_from("PMI_RANK", "PMI_SIZE"); place && !is_shell) return *place;
  const RankPlace task = place_from("SLURM_PROCID", "SLURM_STEP_NUM_TASKS").value_or(RankPlace{});
  if (task.ranks <= 1 || (!is_shell && std::getenv("PMIX_RANK") != nullptr)) return task;
  const char* way_out = "For several ranks, start din with srun --mpi=pmix or with mpirun.";
  if (task.rank > 0)
    throw InputError(
        fmt::format("Slurm has started {} tasks without PMIx, so they cannot join.\n  {}", task.ranks, way_out));
  log_warning("this Slurm step has {} tasks, but din runs in it as a single process.\n  {}", task.ranks, way_out);
  return {};
}

std::unique_ptr<Wire> open_mpi(int ranks) {
  // Global, because Open MPI's plug-ins look for its symbols there.
  void* library = dlopen(module_path("libdin_mpi.so").c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* entry = library != nullptr ? dlsym(library, "din_open_mpi_v1") : nullptr;
  if (entry == nullptr)
    throw RunError(fmt::format(
        "a launcher has started {} ranks, and din cannot load MPI: {}.\n  Run scripts/build.sh, which installs it.",
        ranks, dlerror()));
  std::array<char, 1024> error{};
  std::unique_ptr<Wire> wire(reinterpret_cast<decltype(&din_open_mpi_v1)>(entry)(error.data(), error.size()));
  if (!wire) throw RunError(error.data());
  if (wire->ranks == ranks) return wire;
  wire->close();
  throw InputError(
      fmt::format("the launcher has started {} ranks, but MPI sees {}.\n  Use the mpirun of the MPI that din was built "
                  "with, or srun --mpi=pmix.",
                  ranks, wire->ranks));
}

/// Returns the job's exit status: that of the first rank to fail.
int watch_ranks(std::map<pid_t, int> ranks) {
  constexpr int kTurnsOfGrace = 700;  // of 10 ms: the others get time to say why they end, and to abort
  int result = 0;
  int turns_since_end = 0;
  bool signalled = false;
  std::set<pid_t> stopped;  // these need no grace
  while (!ranks.empty()) {
    const int signal = signalled ? 0 : StopSignals::received();
    signalled |= signal != 0;
    for (const auto& [process, rank] : ranks) {
      if (signal != 0) kill(process, signal);
      if (result != 0 && (turns_since_end >= kTurnsOfGrace || stopped.contains(process))) kill(process, SIGKILL);
    }
    int status = 0;
    const pid_t process = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED);
    if (!ranks.contains(process)) {
      turns_since_end += result != 0 ? 1 : 0;
      usleep(10'000);
    } else if (WIFSTOPPED(status)) {
      stopped.insert(process);
    } else if (WIFCONTINUED(status)) {
      stopped.erase(process);
    } else {
      const bool died = WIFSIGNALED(status) && WTERMSIG(status) != StopSignals::received();
      if (died)
        log_line(LogLevel::kError, fmt::format("rank {} has died: {}.", ranks[process], strsignal(WTERMSIG(status))));
      if (result == 0) result = died ? 1 : WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
      ranks.erase(process);
    }
  }
  return result;
}

/// Returns in each new process.
std::unique_ptr<Wire> fork_ranks(int count) {
  const auto require = [](bool holds) {
    if (!holds) throw RunError(fmt::format("--gpus: cannot start the ranks: {}.", std::strerror(errno)));
  };
  std::vector sockets(count, std::vector(count, -1));
  for (int rank = 0; rank < count; ++rank) {
    for (int peer = 0; peer < rank; ++peer) {
      std::array<int, 2> ends{};
      require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
      sockets[rank][peer] = ends[0];
      sockets[peer][rank] = ends[1];
    }
  }
  std::vector<std::unique_ptr<Wire>> wires;
  for (int rank = 0; rank < count; ++rank) wires.push_back(std::make_unique<SocketWire>(rank, sockets[rank]));
  const pid_t parent = getpid();
  std::map<pid_t, int> ranks;
  for (int rank = 0; rank < count; ++rank) {
    const pid_t process = fork();
    require(process >= 0);
    ranks[process] = rank;
    if (process > 0) continue;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) std::_Exit(1);
    return std::move(wires[rank]);
  }
  wires.clear();
  const StopSignals signals;
  throw Exit{watch_ranks(ranks)};
}

}  // namespace

std::string run_on_team(const LaunchOptions& options,
                        const std::function<std::string(const std::shared_ptr<Team>&)>& work) {
  const RankPlace place = place_from_launcher();
  if (place.ranks > 1 && options.processes > 0)
    throw InputError(
        "--gpus starts its own ranks, and so does the launcher.\n  Leave it out: each of the launcher's ranks takes "
        "one GPU.");
  if (options.processes > 64) throw InputError("--gpus is at most 64.\n  Across hosts, use mpirun or srun.");
  if (place.ranks <= 1 && options.processes <= 1) return work(std::make_shared<Team>());
  std::unique_ptr<Wire> forked = place.ranks > 1 ? nullptr : fork_ranks(static_cast<int>(options.processes));
  const int rank = forked ? forked->rank : place.rank;
  const auto team =
      std::make_shared<Team>(rank, options.timeout, [&] { return forked ? std::move(forked) : open_mpi(place.ranks); });
  if (!team->leads()) mute_log();
  try {
    std::string result = work(team);
    team->close();
    return team->leads() ? result : "";
  } catch (...) {
    const Failure failure = current_failure();
    const bool is_shared = team->has_failed() || failure.message.empty();
    if (!is_shared) log_line(LogLevel::kError, fmt::format("rank {}: {}", team->rank(), failure.message));
    if (team->has_failed() && team->leads()) log_line(LogLevel::kError, failure.message);
    if (is_shared) team->close();
    throw Exit{failure.status};
  }
}

}  // namespace din
