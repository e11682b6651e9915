#include "models/weights.h"

#include "core/random.h"

namespace din {

Weights::Weights(const Network& network, Backend& backend)
    : network_(network),
      backend_(backend),
      parameters_(Buffer::zeros(backend, float_bytes(network.graph().flat_size(Variable::kParameter)))),
      statistics_(Buffer::zeros(backend, float_bytes(network.graph().flat_size(Variable::kStatistic)))) {
  for (const TableLayout::Bank& bank : network.tables().banks)
    banks_.emplace_back(backend, float_bytes(bank.rows * bank.dim));
  for (const TableLayout::Table& table : network.tables().tables) {
    tensors_.push_back(
        {"tables." + table.spec.name + ".weight", {table.rows, table.spec.dim}, bank(table.bank).row(table.first_key)});
  }
  for (const Variable& variable : network.graph().variables()) {
    const Buffer& flat = variable.role == Variable::kParameter ? parameters_ : statistics_;
    tensors_.push_back({variable.name, variable.shape, flat.as<float>() + variable.offset});
  }
}

Output Weights::parameters() const {
  return {parameters_.as<float>(), network_.graph().flat_size(Variable::kParameter) / Graph::kFlatWidth,
          Graph::kFlatWidth};
}

Output Weights::bank(std::size_t index) const {
  const TableLayout::Bank& bank = network_.tables().banks[index];
  return {banks_[index].as<float>(), bank.rows, bank.dim};
}

void Weights::initialise(std::uint64_t seed, ThreadPool& pool) {
  constexpr Index kFloatsAtATime = Index{1} << 20;
  auto tensor = tensors_.begin();
  std::vector<float> values;
  for (const TableLayout::Table& table : network_.tables().tables) {
    const Index dim = table.spec.dim;
    const Index rows_at_a_time = ceil_div(kFloatsAtATime, dim);
    for (Index row = 0; row < table.rows; row += rows_at_a_time) {
      values.resize(std::min(rows_at_a_time, table.rows - row) * dim);
      draw_table_rows(table.spec, seed, row, values, pool);
      backend_.upload(tensor->data + row * dim, values.data(), float_bytes(std::ssize(values)));
    }
    ++tensor;
  }
  for (const Variable& variable : network_.graph().variables()) {
    values.assign(tensor->size(), variable.start.constant);
    if (const double bound = variable.start.uniform_bound; bound > 0) {
      Random random(seed, variable.name);
      for (float& value : values) value = static_cast<float>(bound * (2 * random.uniform() - 1));
    }
    backend_.upload(tensor->data, values.data(), float_bytes(tensor->size()));
    ++tensor;
  }
}

void Weights::snapshot(std::vector<HostTensor>& copy) const {
  copy.resize(tensors_.size());
  for (std::size_t index = 0; index < copy.size(); ++index) {
    const Tensor& tensor = tensors_[index];
    copy[index].name = tensor.name;
    copy[index].shape = tensor.shape;
    copy[index].values.resize(tensor.size());
    backend_.download(copy[index].values.data(), tensor.data, float_bytes(tensor.size()));
  }
}

void Weights::restore(const std::vector<HostTensor>& copy) {
  for (std::size_t index = 0; index < tensors_.size(); ++index) {
    backend_.upload(tensors_[index].data, copy.at(index).values.data(), float_bytes(tensors_[index].size()));
  }
}

}  // namespace din
