#include "core/pass.h"

#include <algorithm>
#include <utility>

#include "core/copy.h"

namespace din {
namespace {

Input read_only(const Output& matrix) { return {matrix.data, matrix.rows, matrix.width, matrix.live}; }

}  // namespace

Pass::Pass(const Graph& graph, Recorder& recorder, Mode mode, Extents extents, std::vector<const std::int32_t*> offsets,
           const VariableMemory& variables, Link* link, Sharing sharing)
    : graph_(graph),
      recorder_(recorder),
      link_(link),
      constants_(variables.constants),
      prepared_(variables.prepared),
      mode_(mode),
      extents_(std::move(extents)),
      offsets_(std::move(offsets)),
      sharing_(std::move(sharing)),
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
  std::vector<bool> is_prepared;
  for (const PreparedValue& value : prepared_) {
    if (value.data != nullptr) storage_[is_prepared.size()].data = Place::outside(value.data);
    is_prepared.push_back(value.data != nullptr);
  }
  recorded_ = graph_.nodes_for(results, is_prepared);
  for (const Node* node : recorded_) {
    node->forward(*this);
    recorder_.end_stage();
  }
}

void Pass::seed(Value loss, float weight) { launch(Fill{write_gradient(loss), weight}); }

void Pass::complete_sums(double* sums, Index count) {
  if (extents_.team_rows == 0) return;
  if (stands_in()) launch(Fill{{reinterpret_cast<float*>(sums), 2, count}, 0});
  recorder_.call([link = link_, sums, count] { link->sum(std::span(sums, count)); });
}

void Pass::backward() {
  for (auto node = recorded_.rbegin(); node != recorded_.rend(); ++node) {
    const std::vector<Value>& results = (*node)->results;
    if (std::none_of(results.begin(), results.end(), [&](Value v) { return storage_[v.id].has_gradient; })) continue;
    recorder_.end_stage();
    (*node)->backward(*this);
  }
  for (const Value& input : inputs_with_gradient_) read_gradient(input);
  recorder_.end_stage();
}

Segments Pass::segments(Value packed) const {
  if (extents_.is_spread(packed.axis)) return {sharing_.histories[packed.axis.number].offsets, extents_.rows};
  return {offsets_.at(packed.axis.number), extents_.along(packed.axis.owners())};
}

Segments Pass::indexed_segments(Value packed) {
  Segments lists = segments(packed);
  if (!recorder_.has_kernel<WriteOwners>()) return lists;
  const auto [found, is_new] = owners_.try_emplace(lists.offsets);
  if (is_new) found->second = recorder_.reserve(static_cast<std::size_t>(rows(packed)) * sizeof(std::int32_t));
  auto* owners = recorder_.use<std::int32_t>(found->second);
  if (is_new) launch(WriteOwners{lists, owners, rows(packed)});
  lists.owners = owners;
  return lists;
}

void Pass::use_precision(Precision precision) {
  if (std::exchange(precision_, precision) != precision) launch(UsePrecision{precision});
}

Output Pass::view(Value value, Place& place) {
  if (place.empty()) place = recorder_.reserve(float_bytes(rows(value) * value.width));
  return {recorder_.use<float>(place), rows(value), value.width, live_rows(value)};
}

const std::int32_t* Pass::live_rows(Value value) const {
  return value.axis.kind == Axis::kPositions ? segments(value).offsets + segments(value).count : nullptr;
}

Pass::Storage& Pass::storage_of(Value value) {
  Storage& own = storage_[value.id];
  return own.repeats && extents_.groups == 0 ? storage_[own.repeats.id] : own;
}

void Pass::repeat(Value shared, Value own) { storage_[own.id].repeats = shared; }

void Pass::sum_repeats(Value shared, Value own) {
  const auto lists = [&](Value value) {
    return value.axis.kind == Axis::kRows ? Segments{nullptr, rows(value)} : segments(value);
  };
  launch(SumRepeats{sharing_.groups, extents_.rows, lists(own), lists(shared), read_gradient(own),
                    write_gradient(shared)});
}

Repeated Pass::read_repeated(Value value) {
  if (!value || !storage_of(value).repeats) return {read(value)};
  const Input distinct = read(storage_of(value).repeats);
  if (value.axis.kind == Axis::kRows) return {{distinct.data, rows(value), value.width}, sharing_.groups, distinct};
  const Sharing::History& history = sharing_.histories[value.axis.number];
  return {{distinct.data, rows(value), value.width, history.offsets + extents_.rows}, history.sources, distinct};
}

Input Pass::read(Value value) {
  if (value && storage_of(value).repeats && storage_of(value).data.empty())
    launch(WriteOut{read_repeated(value), write(value)});
  return read_only(write(value));
}

Output Pass::write(Value value) { return value ? view(value, storage_of(value).data) : Output{}; }

Input Pass::read_gradient(Value value) {
  if (!value) return {};
  if (!storage_of(value).has_gradient) seed(value, 0);
  return read_only(view(value, storage_of(value).gradient));
}

Gradient Pass::write_gradient(Value value) {
  if (!value) return {};
  Storage& storage = storage_of(value);
  return {view(value, storage.gradient), std::exchange(storage.has_gradient, true)};
}

}  // namespace din
