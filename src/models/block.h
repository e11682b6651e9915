// Blocks stand between a model's joined inputs and its heads. Each file NAME.cc of models/blocks/ is one block: it
// defines read_NAME_block(), which the build finds, and which is called if a config has the key model.NAME.
#pragma once

#include <functional>

#include "core/task.h"
#include "layers/mlp.h"

namespace din {

class Section;

/// What a block may use besides its input.
struct BlockContext {
  const Tasks& tasks;
  const MlpSpec& head;        // Its activation and dropout suit a block's hidden layers too.
  Value seeds;                // [B, 1], for dropout
  ColumnRanges user_columns;  // of the input, as dense() takes them
};

/// A block has one of these two functions. Both take the whole model's scope, and `x` [B, W].
struct ModelBlock {
  /// Returns a value [B, any width] for all tasks. Such blocks run first, in the order of their names.
  std::function<Value(const Scope& model, Value x, const BlockContext& context)> shared;
  /// Returns one such value for each task. Such a block runs last.
  std::function<Values(const Scope& model, Value x, const BlockContext& context)> by_task;
};

/// Returns the scope of the tensors that belong to one task alone.
inline Scope scope_of(const Scope& model, const Task& task) {
  return task.name.empty() ? model : model / "tasks" / task.name;
}

}  // namespace din
