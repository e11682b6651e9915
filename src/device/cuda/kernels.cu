// The two kernels that run jobs, and so must see every kind of job.
#include "device/cuda/kernels.h"

#include <stdexcept>

#include "core/cuda/copy.h"
#include "core/cuda/optimizer.h"
#include "device/kernel_list.h"
#include "layers/cuda/activation.h"
#include "layers/cuda/attention_jobs.h"
#include "layers/cuda/combine.h"
#include "layers/cuda/cosine.h"
#include "layers/cuda/dense.h"
#include "layers/cuda/dice.h"
#include "layers/cuda/dropout.h"
#include "layers/cuda/fused_catalogue_loss.h"
#include "layers/cuda/last_states.h"
#include "layers/cuda/loss.h"
#include "layers/cuda/mixture.h"
#include "layers/cuda/numbers.h"
#include "layers/cuda/places.h"
#include "layers/cuda/pooling.h"
#include "tables/cuda/rows.h"

namespace din::cuda {

// The files of jobs have defined theirs above, and the others are units of their own.
#define DIN_DECLARE(name)       \
  namespace name##_kernels {    \
    void add(Kernels& kernels); \
  }
DIN_FOR_EACH_KERNEL_FILE(DIN_DECLARE)
#undef DIN_DECLARE

namespace job_kernels {
namespace {

template <class... First, class... Second>
JobTypes<First..., Second...> operator+(JobTypes<First...> /*first*/, JobTypes<Second...> /*second*/) {
  return {};
}

template <class... Lists>
using Joined = decltype((Lists() + ...));

using SmallJobs =
    Joined<copy_kernels::Jobs, optimizer_kernels::Jobs, activation_kernels::Jobs, attention_kernels::Jobs,
           combine_kernels::Jobs, cosine_kernels::Jobs, dense_kernels::Jobs, dice_kernels::Jobs, dropout_kernels::Jobs,
           fused_catalogue_loss_kernels::Jobs, last_state_kernels::Jobs, loss_kernels::Jobs, mixture_kernels::Jobs,
           number_kernels::Jobs, place_kernels::Jobs, pooling_kernels::Jobs, row_kernels::Jobs, sort_kernels::Jobs>;
using ProductJobs = Joined<dense_kernels::ProductJobs, activation_kernels::ProductJobs, dice_kernels::ProductJobs>;

template <class... Jobs>
std::uint16_t kind_of(std::type_index type, JobTypes<Jobs...> /*family*/) {
  const std::type_index types[] = {typeid(Jobs)...};
  const auto* found = std::find(std::begin(types), std::end(types), type);
  if (found == std::end(types)) throw std::logic_error(std::string("no kernel runs the job ") + type.name());
  return static_cast<std::uint16_t>(found - types);
}

/// The job that a block belongs to.
struct OwnJob {
  int kind;
  const std::byte* bytes;
  JobBlock block;

  DIN_MATH explicit OwnJob(const JobBatch& batch) {
    int job = 0;
    unsigned first_block = 0;
    while (blockIdx.x >= batch.entries[job].end_block) first_block = batch.entries[job++].end_block;
    const JobBatch::Entry entry = batch.entries[job];
    kind = entry.kind;
    bytes = batch.bytes + entry.offset;
    block = {static_cast<int>(blockIdx.x - first_block), static_cast<int>(entry.end_block - first_block),
             batch.counters + first_block};
  }

  template <class Job>
  DIN_MATH const Job& as() const {
    return *reinterpret_cast<const Job*>(bytes);
  }

  template <class... Jobs>
  DIN_MATH void run(JobTypes<Jobs...> /*family*/) const {
    int place = 0;
    static_cast<void>(((kind == place++ && (as<Jobs>().run(block), true)) || ...));
  }
};

__global__ void __launch_bounds__(kBlockThreads, 3) small_jobs(__grid_constant__ LargeParameter<JobBatch> batch) {
  OwnJob(batch).run(SmallJobs());
}

__global__ void __launch_bounds__(kBlockThreads, 2)
    tensor_core_products(__grid_constant__ LargeParameter<JobBatch> batch) {
  const OwnJob job(batch);
  job.as<Product>().multiply(job.block);
  job.run(ProductJobs());
}

}  // namespace
}  // namespace job_kernels

void launch_jobs(std::span<const QueuedJob* const> jobs, unsigned* counters, const Stream& stream) {
  using namespace job_kernels;
  const bool are_products = jobs[0]->family == JobFamily::kProducts;
  JobBatch batch{counters};
  JobBatch::Entry* entry = batch.entries;
  Index blocks = 0;
  std::size_t offset = 0;
  for (const QueuedJob* job : jobs) {
    blocks += job->blocks;
    *entry++ = {static_cast<std::uint32_t>(blocks),
                are_products ? kind_of(job->type, ProductJobs()) : kind_of(job->type, SmallJobs()),
                static_cast<std::uint16_t>(offset)};
    std::memcpy(batch.bytes + offset, job->bytes.data(), job->bytes.size());
    offset += job->bytes.size();
  }
  if (are_products) return launch(tensor_core_products, stream, blocks, kProductSharedBytes, batch);
  launch(small_jobs, stream, blocks, kSmallJobSharedBytes, batch);
}

void add_kernels(KernelTable& at_once, Stream& stream, KernelTable& queued, JobQueue& queue) {
  Kernels kernels(at_once, stream, queued, queue);
#define DIN_ADD(name) name##_kernels::add(kernels);
  DIN_FOR_EACH_KERNEL_FILE(DIN_ADD)
#undef DIN_ADD
  fused_catalogue_loss_kernels::add(kernels);
}

}  // namespace din::cuda
