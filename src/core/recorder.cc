#include "core/recorder.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

namespace din {

Place Recorder::reserve(std::size_t bytes) {
  if (planning()) blocks_.push_back({.bytes = bytes});
  return {reserved_++, 0};
}

std::uintptr_t Recorder::address_of(Place place) {
  if (place.block == Place::kOutside) return place.offset;
  Block& block = blocks_.at(place.block);
  if (!planning()) return arena_ + block.offset + place.offset;
  block.first_stage = std::min(block.first_stage, stage_);
  block.last_stage = stage_;
  return kUnplaced + place.offset;
}

void Recorder::launch(std::type_index type, const void* args, const Work& work) {
  const auto found = backend_.kernels().find(type);
  if (found == backend_.kernels().end()) {
    throw std::logic_error(fmt::format("the {} back end has no kernel for {}", backend_.name(), kernel_name(type)));
  }
  const Kernel& kernel = found->second;
  ScratchAllocator sizing(kUnplaced, backend_.workers());
  kernel(args, sizing);
  ScratchAllocator scratch(sizing.used() > 0 ? address_of(reserve(sizing.used())) : kUnplaced, backend_.workers());
  if (!planning()) launches_.push_back(backend_.observe(type, work, kernel(args, scratch)));
}

Plan::Plan(Backend& backend, Script script) : backend_(backend), script_(std::move(script)) {
  Recorder recorder(backend_, blocks_, 0);
  script_(recorder);
  arena_bytes_ = plan_arena(blocks_, backend_.unshared_arena_bytes());
}

Launch Plan::compile(const Buffer& arena) { return backend_.compile(launches_in(arena)); }

std::vector<Launch> Plan::launches_in(const Buffer& arena) {
  Recorder recorder(backend_, blocks_, reinterpret_cast<std::uintptr_t>(arena.as<std::byte>()));
  script_(recorder);
  return std::move(recorder.launches_);
}

Plan EagerRunner::reserve(Script script) {
  Plan plan(backend_, std::move(script));
  if (plan.arena_bytes() >= arena_.bytes()) {
    arena_ = {};
    arena_ = Buffer(backend_, footprint(plan.arena_bytes() + plan.arena_bytes() / 4));
  }
  return plan;
}

}  // namespace din
