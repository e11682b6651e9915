#include "core/pass.h"

#include <algorithm>

#include "core/copy.h"

namespace din {
namespace {

Input read_only(const Output& matrix) { return {matrix.data, matrix.rows, matrix.width, matrix.live}; }

}  // namespace

Pass::Pass(const Graph& graph, Recorder& recorder, Mode mode, Extents extents, std::vector<const std::int32_t*> offsets,
           const VariableMemory& variables)
    : graph_(graph),
      recorder_(recorder),
      mode_(mode),
      extents_(std::move(extents)),
      offsets_(std::move(offsets)),
      storage_(graph.value_count()) {
  for (const Variable& variable : graph.variables()) {
    const bool learned = variable.role == Variable::kParameter;
    const std::size_t offset = float_bytes(variable.offset);
    Storage& storage = storage_[variable.value.id];
    storage.data = Place::outside(learned ? variables.parameters : variables.statistics).after(offset);
    if (learned && training()) storage.gradient = Place::outside(variables.gradients).after(offset);
  }
}

void Pass::bind(Value input, Place data, Place gradient) {
  storage_[input.id] = {data, gradient};
  if (!gradient.empty()) inputs_with_gradient_.push_back(input);
}

void Pass::forward(const std::vector<Value>& results) {
  std::vector<bool> needed(storage_.size());
  const auto mark = [&](const std::vector<Value>& values) {
    for (const Value& value : values) {
      if (value) needed[value.id] = true;
    }
  };
  mark(results);
  const std::vector<Operation>& operations = graph_.operations();
  for (auto operation = operations.rbegin(); operation != operations.rend(); ++operation) {
    if (std::none_of(operation->results.begin(), operation->results.end(), [&](Value v) { return needed[v.id]; })) {
      continue;
    }
    mark(operation->inputs);
    recorded_.insert(recorded_.begin(), &*operation);
  }
  for (const Operation* operation : recorded_) {
    operation->forward(*this);
    recorder_.end_stage();
  }
}

void Pass::seed(Value loss, float weight) { launch(Fill{write_gradient(loss), weight}); }

void Pass::backward() {
  for (auto operation = recorded_.rbegin(); operation != recorded_.rend(); ++operation) {
    const std::vector<Value>& results = (*operation)->results;
    if (std::none_of(results.begin(), results.end(), [&](Value v) { return storage_[v.id].has_gradient; })) continue;
    recorder_.end_stage();
    (*operation)->backward(*this);
  }
  for (const Value& input : inputs_with_gradient_) read_gradient(input);
  recorder_.end_stage();
}

Segments Pass::segments(Value packed) const { return {offsets_.at(packed.axis.number), extents_.rows}; }

Output Pass::view(Value value, Place& place) {
  if (place.empty()) place = recorder_.reserve(float_bytes(rows(value) * value.width));
  const bool ragged = value.axis.kind == Axis::kPositions;
  return {recorder_.use<float>(place), rows(value), value.width,
          ragged ? segments(value).offsets + extents_.rows : nullptr};
}

Input Pass::read(Value value) { return read_only(write(value)); }

Output Pass::write(Value value) { return value ? view(value, storage_[value.id].data) : Output{}; }

Input Pass::read_gradient(Value value) {
  if (!value) return {};
  if (!storage_[value.id].has_gradient) seed(value, 0);
  return read_only(view(value, storage_[value.id].gradient));
}

Gradient Pass::write_gradient(Value value) {
  if (!value) return {};
  Storage& storage = storage_[value.id];
  return {view(value, storage.gradient), std::exchange(storage.has_gradient, true)};
}

}  // namespace din
