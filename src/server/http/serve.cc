#include "server/http/serve.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <thread>

#include "core/log.h"
#include "dist/signals.h"
#include "server/redis/redis_stream.h"

namespace din {
namespace {

std::atomic<bool> is_reload_wanted = false;

/// Returns what changes when a path leads to another model, or nothing while one leads to none.
std::string identity_of(const std::vector<NamedModel>& models) {
  std::string identity;
  for (const NamedModel& model : models) {
    struct stat status {};
    if (stat((model.path + "/model/config.json").c_str(), &status) != 0 &&
        stat((model.path + "/config.json").c_str(), &status) != 0)
      return "";
    identity +=
        fmt::format("{} {} {} {} ", status.st_dev, status.st_ino, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
  }
  return identity;
}

bool lead_to_others(const std::vector<NamedModel>& models, const std::string& loaded) {
  const std::string now = identity_of(models);
  return !now.empty() && now != loaded;
}

Replica::Connect way_to_stream(const ServeOptions& options) {
  const std::optional<Time> retention = parse_duration(options.retention);
  if (!retention || *retention < kSecond)
    throw InputError(
        fmt::format("--stream-retention is {}, and must be a second or more.\n  Write it as 10m, 2h or 7d.",
                    quote(options.retention)));
  return [address = RedisAddress(options.routes.stream, options.password_file), retention] {
    return open_redis_stream(address, *retention);
  };
}

/// Tells the service manager that has started the process, if there is one, as sd_notify(3) describes.
void notify_readiness() {
  const char* variable = std::getenv("NOTIFY_SOCKET");
  const std::string_view name = variable != nullptr ? variable : "";
  if (name.empty()) return;
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t length = name.copy(address.sun_path, sizeof address.sun_path);
  if (name[0] == '@') address.sun_path[0] = '\0';  // That is an abstract address.
  constexpr std::string_view kReady = "READY=1";
  const int descriptor = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (descriptor < 0 || sendto(descriptor, kReady.data(), kReady.size(), 0, reinterpret_cast<const sockaddr*>(&address),
                               static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + length)) < 0)
    log_warning("cannot tell NOTIFY_SOCKET {} that the server is ready: {}.", quote(name), std::strerror(errno));
  if (descriptor >= 0) close(descriptor);
}

void check_options(const ServeOptions& options) {
  const ServedFiles& files = options.files;
  check_log_flags(files.log.events.empty() ? "the requests" : "", files.log, true);
  if (files.log.events.empty() &&
      !(files.journal.empty() && files.rules.block.empty() && files.rules.where.empty() && files.models.size() == 1))
    throw InputError("--journal, --block, --catalogue-where and an experiment need --events.");
  if (!options.routes.stream.empty() && files.journal.empty())
    throw InputError("--stream needs --journal, into which this replica copies it.");
  if (options.routes.stream.empty() &&
      (!options.password_file.empty() || options.retention != ServeOptions().retention))
    throw InputError("--stream-password-file and --stream-retention need --stream.");
  if (files.rules.allows_empty_block && files.rules.block.empty())
    throw InputError("--allow-empty-block needs --block.");
  for (const std::string& file :
       {files.log.events, files.log.items.path, files.log.users.path, files.log.earlier.path}) {
    if (file == "-" || std::filesystem::is_fifo(file))
      throw InputError(
          fmt::format("{}: each reload reads it again, so it cannot be a pipe.\n  Save it as a file.", file));
  }
  const std::string& name = options.routes.name;
  if (name.empty() || !std::ranges::all_of(name, [](unsigned char letter) {
        return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
      }))
    throw InputError(fmt::format(
        "--name {} cannot be part of a route.\n  Use letters, digits, dots, dashes and underscores.", quote(name)));
}

}  // namespace

void serve(ServeOptions options) {
  check_options(options);
  if (!options.routes.stream.empty()) options.routes.connect = way_to_stream(options);
  std::signal(SIGHUP, [](int) { is_reload_wanted = true; });
  // A client that has gone and a limit on the size of files give errors, and must not end the process.
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
  const int workers = options.files.device.threads > 0 ? options.files.device.threads : available_cores();
  options.files.device.threads = 1;

  std::optional<Routes> routes;
  std::optional<StopSignals> signals;
  Listener listener(options.listening);
  std::string loaded = identity_of(options.files.models);
  routes.emplace(options.files, options.routes, workers);
  signals.emplace();
  // Beside the workers, one thread may be waiting for the journal's disk, and one is always left for the sockets.
  const std::string url = listener.start({[&](Call call) { routes->handle(std::move(call)); },
                                          [&](const std::string& path, int status, double seconds) {
                                            routes->metrics().note_answer(path, status, seconds);
                                          }},
                                         workers + 2);
  log_info("serving {} at {}", describe(options.files.models), url);
  notify_readiness();

  for (Index turn = 1; StopSignals::received() == 0; ++turn) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    if (!is_reload_wanted && (turn % 10 != 0 || !lead_to_others(options.files.models, loaded))) continue;
    is_reload_wanted = false;
    loaded = identity_of(options.files.models);
    routes->reload();
  }
  log_info("stopping, once the requests under way have been answered");
}

}  // namespace din
