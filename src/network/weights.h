#pragma once

#include <string>
#include <vector>

#include "core/pass.h"
#include "core/schedule.h"
#include "io/safetensors.h"
#include "network/network.h"
#include "tables/memory.h"

namespace din {

/// Every saved number of a network and, in training, of its optimizer.
class Weights {
 public:
  struct Dense {
    std::string name;
    std::vector<Index> shape;
    float* data;  // on the back end
  };

  /// Allocates what training needs. The tables have no values yet.
  Weights(const Network& network, Backends backends, const std::vector<bool>& on_host, const OptimizerSpec& optimizer)
      : Weights(network, backends, on_host, &optimizer, {}) {}
  /// For scoring. Only the tables that TableMemory borrows have values.
  Weights(const Network& network, Backends backends, const std::vector<bool>& on_host,
          const std::vector<const float*>& borrowed)
      : Weights(network, backends, on_host, nullptr, borrowed) {}

  static std::string tensor_name(const TableSpec& table) { return "tables." + table.name + ".weight"; }
  static std::string rows_name(const TableSpec& table) { return "tables." + table.name + ".rows"; }
  static std::string state_name(const TableSpec& table) { return "tables." + table.name + ".state"; }

  /// Views of the values as they are when read: the tables, then the graph's variables. With an `average`, as in
  /// OptimizerSpec, the model is the running average.
  std::vector<TensorSource> model_tensors() const;
  std::vector<TensorSource> state_tensors() const;
  /// All that training goes on from, bit for bit: each table's stored rows, the variables and the moments.
  std::vector<TensorSource> exact_tensors() const;
  /// Replace those, or the model's; the latter clears the tables' optimizer state.
  using FindTensor = std::function<TensorSource(const std::string& name, const std::vector<Index>& shape)>;
  void load_exact(const FindTensor& find);
  void load_model(const FindTensor& find);
  /// Makes every tensor read as that of `other` does now. Both are for training the same network, and these weights lie
  /// whole in the host's memory. Call it within other.lead().
  void copy_from(const Weights& other);
  /// Has rank 0 do `work`, which may read any of the tensors.
  void lead(const std::function<void()>& work) const;
  /// `source` has the tensor's shape.
  void set(const Dense& tensor, const TensorSource& source);

  /// The steps taken, or queued. Lazy decay goes by them.
  Index step() const { return step_; }
  Index begin_step() {
    ++edition_;
    return ++step_;
  }
  void set_step(Index step) { step_ = step; }
  /// Changes whenever a step or a load changes the weights.
  Index edition() const { return edition_; }

  const Network& network() const { return network_; }
  Backends backends() const { return backends_; }
  Backend& backend() const { return backends_.compute; }
  TableMemory& tables() { return tables_; }
  const TableMemory& tables() const { return tables_; }
  /// As Graph::variables().
  const std::vector<Dense>& variables() const { return variables_; }
  /// `NAME.momentI` for each parameter.
  const std::vector<Dense>& moments() const { return moments_; }
  /// Every dense parameter, as one matrix.
  Output parameters() const;
  float* parameter_state() const { return parameter_state_.as<float>(); }
  float* statistics() const { return statistics_.as<float>(); }
  /// With `gradients`, for training. Without, for scoring: the running averages, if there are any.
  VariableMemory memory(float* gradients) const;
  /// The updates of those.
  std::vector<Blend> blends(const Rates* rates) const;
  /// Sets them to the variables.
  void start_averages();
  /// With which scoring reads the tables. See GatherRows.
  float average_scale() const;
  const float* address_of(Value variable) const;

 private:
  Weights(const Network& network, Backends backends, const std::vector<bool>& on_host, const OptimizerSpec* optimizer,
          const std::vector<const float*>& borrowed);
  void append_sources(const std::vector<Dense>& tensors, std::vector<TensorSource>& sources,
                      const std::string& suffix = "") const;

  const Network& network_;
  Backends backends_;
  TableMemory tables_;
  Buffer parameters_;
  Buffer statistics_;
  Buffer constants_;
  Buffer parameter_state_;
  std::vector<Dense> variables_;
  std::vector<Dense> moments_;
  double average_;
  Buffer averaged_;              // the parameters, then the statistics
  std::vector<Dense> averages_;  // as the variables
  bool is_loaded_ = false;       // from a model, so the tables' weights are the average
  Index step_ = 0;
  Index edition_ = 0;
};

}  // namespace din
