#pragma once

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

#include "core/errors.h"
#include "dist/wire.h"

namespace din {

/// A wire over connected stream sockets, one for each other rank, which it owns.
class SocketWire : public Wire {
 public:
  SocketWire(int own_rank, std::vector<int> sockets) : sockets_(std::move(sockets)) {
    rank = own_rank;
    ranks = static_cast<int>(sockets_.size());
  }
  ~SocketWire() override {
    for (const int socket : sockets_) ::close(socket);
  }

  void start(const Transfers& transfers) override { waiting_ = transfers; }

  void finish() override {
    for (std::vector<pollfd> blocked; !waiting_.empty(); blocked.clear()) {
      std::vector<bool> lane_is_blocked(2 * sockets_.size());  // each direction of a socket keeps its order
      for (Transfer& transfer : waiting_) {
        const std::size_t lane = 2 * transfer.peer + (transfer.sends ? 1 : 0);
        if (lane_is_blocked[lane] || advance(transfer)) continue;
        lane_is_blocked[lane] = true;
        blocked.push_back({sockets_[transfer.peer], static_cast<short>(transfer.sends ? POLLOUT : POLLIN), 0});
      }
      std::erase_if(waiting_, [](const Transfer& transfer) { return transfer.bytes == 0; });
      if (!blocked.empty()) poll(blocked.data(), blocked.size(), -1);
    }
  }

 private:
  /// True once it is complete.
  bool advance(Transfer& transfer) const {
    const int socket = sockets_[transfer.peer];
    const ssize_t count = transfer.sends ? send(socket, transfer.data, transfer.bytes, MSG_DONTWAIT | MSG_NOSIGNAL)
                                         : recv(socket, transfer.data, transfer.bytes, MSG_DONTWAIT);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return false;
    if (count <= 0) throw RunError("rank " + std::to_string(transfer.peer) + " has gone");
    transfer.data = static_cast<char*>(transfer.data) + count;
    return (transfer.bytes -= count) == 0;
  }

  std::vector<int> sockets_;
  Transfers waiting_;
};

}  // namespace din
