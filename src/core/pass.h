#pragma once

#include <map>
#include <vector>

#include "core/graph.h"
#include "core/precision.h"
#include "core/recorder.h"

namespace din {

enum class Mode {
  kTraining,
  kRecomputing,  // trains too, with the same bits, but saves no activation that a backward kernel can compute again
  kScoring,
};

/// What has been computed from one value of a graph once, for weights that no longer change. Either may be null.
struct PreparedValue {
  const float* data = nullptr;        // The value itself, which depends on variables alone.
  const float* transposed = nullptr;  // The value as TransposeWeight leaves it.
};

/// The flat buffers behind a graph's variables. Scoring has no gradients.
struct VariableMemory {
  float* parameters = nullptr;
  float* statistics = nullptr;
  float* gradients = nullptr;
  const std::byte* constants = nullptr;
  std::span<const PreparedValue> prepared;  // by value, or empty
};

/// Where a batch with groups says what each row has.
struct Sharing {
  struct History {
    const std::int32_t* offsets;  // [B + 1]
    const std::int32_t* sources;  // for each of those positions, the group's
  };

  const std::int32_t* groups = nullptr;  // [B]
  std::vector<History> histories;
};

/// Records a graph's forward pass and derives its backward pass, for one set of extents.
///
/// Each operation's forward and backward function is one stage, and asks here for the memory that it touches.
/// That is all that the arena knows of lifetimes: a value lives from its first request to its last.
class Pass {
 public:
  /// `offsets` holds, for each list of the batch, the address of its offsets: one more than its owners have room for.
  Pass(const Graph& graph, Recorder& recorder, Mode mode, Extents extents, std::vector<const std::int32_t*> offsets,
       const VariableMemory& variables, Link* link = nullptr, Sharing sharing = {});

  /// Says where an input, or a result, lies and, if it is wanted, where its gradient goes.
  void bind(Value input, Place data, Place gradient = {});

  /// Records the operations that `results` depend on.
  void forward(const std::vector<Value>& results);
  /// Records the gradients of all that led to the values whose gradient has been written, as by seed().
  void backward();
  /// Sets the gradient of `loss`, which is its weight in the total.
  void seed(Value loss, float weight);
  /// The same from the back end's memory, where it may change from step to step.
  void seed_from(Value loss, const float* weight) {
    storage_[loss.id] = {storage_[loss.id].data, Place::outside(weight), true};
  }

  /// Sets what the factors of matrix products are rounded to, in the kernels that are launched from now on.
  void use_precision(Precision precision);
  Precision precision() const { return precision_; }

  bool training() const { return mode_ != Mode::kScoring; }
  Index rows(Value value) const { return extents_.along(value.axis); }
  /// The rows that a statistic of the batch is taken over: this rank's, or those of all.
  Index statistic_rows() const { return extents_.team_rows > 0 ? extents_.team_rows : extents_.rows; }
  bool stands_in() const { return extents_.stands_in; }
  /// Turns sums over this rank's rows into sums over those.
  void complete_sums(double* sums, Index count);
  /// The lists that the rows of `packed` form.
  Segments segments(Value packed) const;
  /// Returns the same lists, with each position's list written out if the back end prefers that to searching the
  /// offsets. They are written once a step, for the first operation that asks.
  Segments indexed_segments(Value packed);
  /// See Extents::longest. 0 if the graph has not asked.
  Index longest(Value packed) const { return extents_.longest.empty() ? 0 : extents_.longest[packed.axis.number]; }

  /// An absent value gives an empty view, in all four.
  Input read(Value value);
  Output write(Value value);
  /// Returns a weight's transposed copy if scoring has prepared one, and otherwise null.
  const float* transposed(Value weight) const { return prepared_.empty() ? nullptr : prepared_[weight.id].transposed; }
  /// Spares a result of spread() its copy.
  Repeated read_repeated(Value value);
  /// What spread() does, forward and backward.
  void repeat(Value shared, Value own);
  void sum_repeats(Value shared, Value own);
  /// The gradient that has reached `value`: zero, if none has.
  Input read_gradient(Value value);
  Gradient write_gradient(Value value);
  /// What an operation keeps from its forward kernel for its backward one: empty, unless the mode is kTraining.
  Output saved(Value value) { return mode_ == Mode::kTraining ? write(value) : Output{}; }

  template <class T>
  const T* constant(std::size_t place) const {
    return reinterpret_cast<const T*>(constants_ + place);
  }

  template <class T>
  T* temporary(Index count) {
    return recorder_.temporary<T>(count);
  }
  /// Describes matrix products that take so many multiply-adds for each live row of `value`, for the profiler.
  Work work(Value value, Index multiply_adds) const { return {rows(value), live_rows(value), multiply_adds}; }
  template <class Args>
  void launch(const Args& args, const Work& work = {}) {
    recorder_.launch(args, work);
  }

 private:
  struct Storage {
    Place data;
    Place gradient;
    bool has_gradient = false;
    Value repeats;  // if so, `data` stays empty until somebody needs a copy
  };

  /// Without groups, a spread value is the shared one.
  Storage& storage_of(Value value);
  Output view(Value value, Place& place);
  /// Returns the address of the true count of a value's rows, or null if that is its capacity.
  const std::int32_t* live_rows(Value value) const;

  const Graph& graph_;
  Recorder& recorder_;
  Link* link_;
  const std::byte* constants_;
  std::span<const PreparedValue> prepared_;
  Mode mode_;
  Extents extents_;
  std::vector<const std::int32_t*> offsets_;
  Sharing sharing_;
  Precision precision_ = Precision::kFp32;
  std::map<const std::int32_t*, Place> owners_;  // by the address of the lists' offsets
  std::vector<Storage> storage_;                 // by value
  std::vector<Value> inputs_with_gradient_;
  std::vector<const Node*> recorded_;
};

}  // namespace din
