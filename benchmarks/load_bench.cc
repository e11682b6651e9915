// Times a ranking server on loopback, or the library's rank() on the same request. serving.py runs it.
//
//   din_load_bench server PORT BODY_FILE CONNECTIONS REQUESTS [REQUESTS_A_SECOND]
//   din_load_bench library MODEL REQUESTS
#include <arpa/inet.h>
#include <din/model.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <thread>

namespace {

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

/// `times` has those of the answered requests, and -1 for the others.
void report(std::vector<double> times, Clock::time_point began) {
  const double seconds = Milliseconds(Clock::now() - began).count() / 1000;
  const std::size_t refused = std::erase(times, -1);
  if (times.empty()) throw std::runtime_error("no request was answered");
  std::sort(times.begin(), times.end());
  std::printf(R"({"rate": %.1f, "median": %.3f, "p99": %.3f, "refused": %zu})"
              "\n",
              static_cast<double>(times.size()) / seconds, times[times.size() / 2], times[times.size() * 99 / 100],
              refused);
}

/// Returns whether the answer has the status 200.
bool exchange(int connection, const std::string& request) {
  if (send(connection, request.data(), request.size(), MSG_NOSIGNAL) != std::ssize(request))
    throw std::runtime_error("sending failed");
  std::string answer;
  for (std::size_t end = std::string::npos; answer.size() < end;) {
    char piece[4096];
    const ssize_t count = read(connection, piece, sizeof piece);
    if (count <= 0) throw std::runtime_error("the server has gone");
    answer.append(piece, count);
    if (const std::size_t body = answer.find("\r\n\r\n"); body != std::string::npos)
      end = body + 4 + std::stoul(answer.substr(answer.find("ength: ") + 7));
  }
  return answer.starts_with("HTTP/1.1 200");
}

/// With a `rate`, requests are due at even intervals, and each one's time counts from then.
void load_server(int port, const std::string& body, int connections, int requests, double rate) {
  const std::string request =
      "POST /rank HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: " +
      std::to_string(body.size()) + "\r\n\r\n" + body;
  const sockaddr_in address{AF_INET, htons(static_cast<std::uint16_t>(port)), {htonl(INADDR_LOOPBACK)}};
  std::vector<double> times(requests);
  std::atomic<int> next = 0;
  const Clock::time_point began = Clock::now() + std::chrono::milliseconds(rate > 0 ? 100 : 0);
  const auto call = [&] {
    const int connection = socket(AF_INET, SOCK_STREAM, 0);
    const int yes = 1;
    setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
    if (connect(connection, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
      throw std::runtime_error("there is no server");
    for (int turn = next++; turn < requests; turn = next++) {
      const Clock::time_point due =
          rate > 0 ? began + std::chrono::duration_cast<Clock::duration>(Milliseconds(1000 * turn / rate))
                   : Clock::now();
      std::this_thread::sleep_until(due);
      times[turn] = exchange(connection, request) ? Milliseconds(Clock::now() - due).count() : -1;
    }
    close(connection);
  };
  std::vector<std::jthread> callers(connections);
  for (std::jthread& caller : callers) caller = std::jthread(call);
  callers.clear();
  report(times, began);
}

void call_library(const std::string& path, int requests) {
  using Ids = std::vector<std::string>;
  const auto ids = [](const char* prefix, int first, int count, int kinds) {
    Ids all;
    for (int item = first; item < first + count; ++item) all.push_back(prefix + std::to_string(item % kinds));
    return all;
  };
  const din::Model model(path, {"cpu", 1});
  const din::Rows user = din::Rows()
                             .add("user", Ids{"u0"})
                             .add("clicks.item", std::vector<Ids>{ids("i", 0, 100, 1000)})
                             .add("clicks.category", std::vector<Ids>{ids("c", 0, 100, 50)});
  const din::Rows candidates =
      din::Rows().add("item", ids("i", 100, 500, 1000)).add("category", ids("c", 100, 500, 50));
  std::vector<double> times(requests);
  const Clock::time_point began = Clock::now();
  for (double& time : times) {
    const Clock::time_point start = Clock::now();
    model.rank(user, candidates, 10);
    time = Milliseconds(Clock::now() - start).count();
  }
  report(times, began);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.at(0) == "library") {
    call_library(words.at(1), std::stoi(words.at(2)));
    return 0;
  }
  std::string body;
  std::getline(std::ifstream(words.at(2)), body);
  load_server(std::stoi(words.at(1)), body, std::stoi(words.at(3)), std::stoi(words.at(4)),
              words.size() > 5 ? std::stod(words[5]) : 0);
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
