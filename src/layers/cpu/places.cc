#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/cpu/places.cc"
#include <hwy/foreach_target.h>

#include "core/cpu/simd.h"
#include "layers/places.h"

HWY_BEFORE_NAMESPACE();
namespace din::cpu::HWY_NAMESPACE {
namespace {

void forward(const EmbedPlacesForward& args, ThreadPool& pool) {
  for_rows(pool, args.y.live_rows(), [=](Index position) {
    put_row(args.weight.row(args.places[position]), args.y.width, args.y.row(position));
  });
}

// One addition for each event is too little to share out among threads.
void backward(const EmbedPlacesBackward& args, ThreadPool&) {
  if (!args.dweight.add) std::fill_n(args.dweight.data, args.dweight.size(), 0.0F);
  for (Index position = 0; position < args.dy.live_rows(); ++position)
    put_row(args.dy.row(position), args.dy.width, args.dweight.row(args.places[position]), true);
}

}  // namespace

void add_place_kernels(Kernels& kernels) {
  kernels.add(forward);
  kernels.add(backward);
}

}  // namespace din::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

DIN_EXPORT_CPU_KERNELS(add_place_kernels)
