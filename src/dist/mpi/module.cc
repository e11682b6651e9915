// The only file that knows MPI. It is loaded when a launcher has started the process.
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "core/errors.h"
#include "dist/wire.h"

namespace din {
namespace {

void check_mpi(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> reason{};
  int length = 0;
  MPI_Error_string(status, reason.data(), &length);
  throw RunError(std::string("MPI failed: ") + reason.data());
}

class MpiWire : public Wire {
 public:
  MpiWire() {
    int granted = 0;
    check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &granted));
    if (granted < MPI_THREAD_SERIALIZED) throw RunError("this MPI lacks MPI_THREAD_SERIALIZED");
    check_mpi(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    check_mpi(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
    check_mpi(MPI_Comm_size(MPI_COMM_WORLD, &ranks));
  }

  void start(const Transfers& transfers) override {
    constexpr std::size_t kLongest = 1 << 30;  // counts are ints
    for (const Transfer& transfer : transfers) {
      for (std::size_t first = 0; first < transfer.bytes; first += kLongest) {
        char* data = static_cast<char*>(transfer.data) + first;
        const auto count = static_cast<int>(std::min(kLongest, transfer.bytes - first));
        MPI_Request* request = &requests_.emplace_back();
        check_mpi(transfer.sends ? MPI_Isend(data, count, MPI_BYTE, transfer.peer, 0, MPI_COMM_WORLD, request)
                                 : MPI_Irecv(data, count, MPI_BYTE, transfer.peer, 0, MPI_COMM_WORLD, request));
      }
    }
  }

  void finish() override {
    check_mpi(MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE));
    requests_.clear();
  }

  void close() override { check_mpi(MPI_Finalize()); }

 private:
  std::vector<MPI_Request> requests_;
};

}  // namespace
}  // namespace din

din::Wire* din_open_mpi_v1(char* error, std::size_t error_size) noexcept {
  try {
    return new din::MpiWire();
  } catch (const std::exception& failure) {
    std::snprintf(error, error_size, "%s", failure.what());
    return nullptr;
  }
}
