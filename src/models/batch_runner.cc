#include "models/batch_runner.h"

#include <cstring>

namespace din {

Plan BatchRunner::make_room(const BatchLayout& layout) {
  if (layout.bytes > feed_bytes_) {
    forget_steps();
    feed_bytes_ = 0;
    feed_.reset();
    feed_ = backend_.make_feed(layout.bytes);
    feed_bytes_ = layout.bytes;
  }
  Plan plan(backend_, [this, &layout](Recorder& recorder) { script_(recorder, {layout, feed_->address()}); });
  if (plan.arena_bytes() > arena_.bytes()) {
    forget_steps();
    arena_ = {};  // never both at once
    arena_ = Buffer(backend_, plan.arena_bytes());
  }
  return plan;
}

const BatchRunner::Step& BatchRunner::step_for(const Extents& extents) {
  if (const auto found = steps_.find(extents); found != steps_.end()) return found->second;
  constexpr std::size_t kMostSteps = 512;  // several histories multiply the buckets
  if (steps_.size() >= kMostSteps) forget_steps();
  const BatchLayout layout(network_, mode_, extents);
  Launch launch = make_room(layout).compile(arena_);
  return steps_.emplace(extents, Step{layout, std::move(launch)}).first->second;
}

void BatchRunner::run(const BatchRows& source, const BatchHeader& header) {
  const Step& step = step_for(extents_of(network_, source.data, source.rows));
  std::byte* batch = feed_->next();
  std::memcpy(batch, &header, sizeof header);
  pack_batch(network_, step.layout, source, batch, pool_);
  feed_->send(step.layout.bytes);
  step.launch();
}

}  // namespace din
