#include "models/network/weights.h"

#include <cmath>
#include <cstring>

#include "dist/team.h"

namespace din {

Weights::Weights(const Network& network, Backends backends, const std::vector<bool>& on_host, bool trains,
                 double average, const std::vector<const float*>& borrowed)
    : network_(network),
      backends_(backends),
      tables_(network.tables(), backends, on_host, trains, borrowed),
      parameters_(Buffer::zeros(backend(), float_bytes(network.graph().flat_size(Variable::kParameter)))),
      statistics_(Buffer::zeros(backend(), float_bytes(network.graph().flat_size(Variable::kStatistic)))),
      average_(average) {
  if (average_ > 0) averaged_ = Buffer::zeros(backend(), parameters_.bytes() + statistics_.bytes());
  if (const std::vector<std::byte>& constants = network.graph().constants(); !constants.empty()) {
    constants_ = Buffer(backend(), constants.size());
    backend().upload(constants_.as<void>(), constants.data(), constants.size());
  }
  for (const Variable& variable : network.graph().variables()) {
    const bool learned = variable.role == Variable::kParameter;
    variables_.push_back(
        {variable.name, variable.shape, (learned ? parameters_ : statistics_).as<float>() + variable.offset});
    if (average_ > 0)
      averages_.push_back({variable.name, variable.shape,
                           averaged_.as<float>() + (learned ? 0 : parameters().size()) + variable.offset});
  }
}

VariableMemory Weights::memory(const Graph& graph, float* gradients) const {
  if (gradients != nullptr || average_ == 0) {
    return {parameters().data, statistics(), gradients, constants_.as<std::byte>(),
            &graph == &network_.graph() ? prepared_.values() : std::span<const PreparedValue>()};
  }
  return {averaged_.as<float>(), averaged_.as<float>() + parameters().size(), nullptr, constants_.as<std::byte>()};
}

std::vector<Blend> Weights::blends(const Rates* rates) const {
  std::vector<Blend> blends;
  float* target = averaged_.as<float>();
  for (const Buffer* values : {&parameters_, &statistics_}) {
    const auto rows = static_cast<Index>(values->bytes() / float_bytes(Graph::kFlatWidth));
    if (average_ == 0 || rows == 0) continue;
    blends.push_back({rates, {values->as<float>(), rows, Graph::kFlatWidth}, {target, rows, Graph::kFlatWidth}});
    target += rows * Graph::kFlatWidth;
  }
  return blends;
}

void Weights::start_averages() {
  for (const Blend& blend : blends(nullptr))
    backend().copy(blend.average.data, blend.values.data, float_bytes(blend.values.size()));
}

float Weights::average_scale() const {
  if (average_ == 0 || step_ == 0 || is_loaded_) return 0;
  return static_cast<float>(1 / (1 - std::pow(average_, step_)));
}

const float* Weights::address_of(Value variable) const {
  const std::vector<Variable>& all = network_.graph().variables();
  const auto found =
      std::find_if(all.begin(), all.end(), [&](const Variable& one) { return one.value.id == variable.id; });
  return variables_.at(found - all.begin()).data;
}

std::vector<double> Weights::label_deviations() const {
  std::vector<double> deviations;
  for (const Task& task : network_.tasks()) {
    float deviation = 1;
    if (task.predicts_number())
      backend().download(&deviation, address_of(network_.graph().variable_named(task.scope() + "deviation").value),
                         sizeof deviation);
    deviations.push_back(deviation);
  }
  return deviations;
}

Output Weights::parameters() const {
  return {parameters_.as<float>(), network_.graph().flat_size(Variable::kParameter) / Graph::kFlatWidth,
          Graph::kFlatWidth};
}

void Weights::append_sources(const std::vector<Dense>& tensors, std::vector<TensorSource>& sources,
                             const std::string& suffix) const {
  for (const Dense& tensor : tensors) {
    sources.push_back({tensor.name + suffix, tensor.shape, [this, &tensor](Index first_row, std::span<float> rows) {
                         backend().download(rows.data(), tensor.data + first_row * tensor.shape.back(),
                                            rows.size_bytes());
                       }});
  }
}

std::vector<TensorSource> Weights::model_tensors() const {
  std::vector<TensorSource> sources;
  for (const TableLayout::Table& table : network_.tables().tables) {
    const auto read = [this, index = sources.size()](Index first_row, std::span<float> rows) {
      tables_.read_weights(index, first_row, step_, average_scale(), rows);
    };
    sources.push_back({tensor_name(table.spec), {table.rows, table.spec.width()}, read});
  }
  append_sources(average_ > 0 ? averages_ : variables_, sources);
  return sources;
}

std::vector<TensorSource> Weights::table_state_tensors() const {
  std::vector<TensorSource> sources;
  for (std::size_t index = 0; index < network_.tables().tables.size(); ++index) {
    const TableRows table = tables_.rows_of(index);
    if (table.state_floats == 0) continue;
    const auto read = [this, index](Index first_row, std::span<float> rows) {
      tables_.read_state(index, first_row, rows);
    };
    sources.push_back({state_name(network_.tables().tables[index].spec), {table.rows, table.state_floats}, read});
  }
  return sources;
}

std::vector<TensorSource> Weights::exact_tensors() const {
  std::vector<TensorSource> sources;
  for (const TableLayout::Table& table : network_.tables().tables) {
    const Index stride = tables_.rows_of(sources.size()).stride();
    const auto read = [this, stride, index = sources.size()](Index first_row, std::span<float> rows) {
      std::memcpy(rows.data(), tables_.download(index, first_row, std::ssize(rows) / stride).data(), rows.size_bytes());
    };
    sources.push_back({rows_name(table.spec), {table.rows, stride}, read});
  }
  append_sources(variables_, sources);
  append_sources(averages_, sources, ".average");
  return sources;
}

void Weights::load_exact(const FindTensor& find) {
  ++revision_;
  const std::vector<TableLayout::Table>& tables = network_.tables().tables;
  for (std::size_t index = 0; index < tables.size(); ++index) {
    const TensorSource source =
        find(rows_name(tables[index].spec), {tables[index].rows, tables_.rows_of(index).stride()});
    tables_.write(index, [&](const TableRows& piece) {
      source.read(piece.first_key, std::span(piece.data, piece.rows * piece.stride()));
    });
  }
  for (const Dense& tensor : variables_) set(tensor, find(tensor.name, tensor.shape));
  for (const Dense& tensor : averages_) set(tensor, find(tensor.name + ".average", tensor.shape));
}

void Weights::load_model(const FindTensor& find) {
  ++revision_;
  const std::vector<TableLayout::Table>& tables = network_.tables().tables;
  for (std::size_t index = 0; index < tables.size(); ++index) {
    if (tables_.is_borrowed(index)) continue;
    const TensorSource source = find(tensor_name(tables[index].spec), {tables[index].rows, tables[index].spec.width()});
    tables_.write(index, [&](const TableRows& piece) {
      if (piece.bits != kFloatBits)
        return source.read_packed(piece.first_key, std::span(piece.data, piece.rows * piece.stride()));
      std::vector<float> values(piece.rows * piece.width);
      source.read(piece.first_key, values);
      for (Index row = 0; row < piece.rows; ++row) {
        std::copy_n(&values[row * piece.width], piece.width, piece.data + row * piece.stride());
        piece.stamp(piece.data + row * piece.stride(), step_);
      }
    });
  }
  for (const Dense& tensor : variables_) set(tensor, find(tensor.name, tensor.shape));
  start_averages();
  is_loaded_ = true;
}

void Weights::copy_from(const Weights& other) {
  ++revision_;
  tables_.copy_from(other.tables_);
  for (const auto dense : {&Weights::parameters_, &Weights::statistics_, &Weights::averaged_}) {
    const Buffer& source = other.*dense;
    if (source.bytes() > 0) other.backend().download((this->*dense).as<void>(), source.as<void>(), source.bytes());
  }
  step_ = other.step_;
  is_loaded_ = other.is_loaded_;
}

void Weights::lead(const std::function<void()>& work) const {
  backends_.team.lead(work, [this](const std::string& question) { return tables_.answer(question); });
}

void Weights::set(const Dense& tensor, const TensorSource& source) {
  float* target = tensor.data;
  source.for_pieces([&](std::span<const float> piece) {
    backend().upload(std::exchange(target, target + piece.size()), piece.data(), piece.size_bytes());
  });
}

}  // namespace din
