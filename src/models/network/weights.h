#pragma once

#include <string>
#include <vector>

#include "core/pass.h"
#include "core/schedule.h"
#include "io/safetensors.h"
#include "models/network/network.h"
#include "models/network/prepared_weights.h"
#include "tables/memory.h"

namespace din {

/// The numbers of a network: its tables, its dense variables and, in training, their moving averages (EMA). A table's
/// rows have their optimizer state beside them, so that an update touches one run of memory.
class Weights {
 public:
  struct Dense {
    std::string name;
    std::vector<Index> shape;
    float* data;  // on the back end
  };

  /// Allocates weights for training, whose moving average keeps that share of itself at each step, or 0 for none. The
  /// tables have no values yet.
  static Weights for_training(const Network& network, Backends backends, const std::vector<bool>& on_host,
                              double average) {
    return {network, backends, on_host, true, average, {}};
  }
  /// Allocates weights for scoring. Only the tables that TableMemory borrows have values.
  Weights(const Network& network, Backends backends, const std::vector<bool>& on_host,
          const std::vector<const float*>& borrowed)
      : Weights(network, backends, on_host, false, 0, borrowed) {}

  static std::string tensor_name(const TableSpec& table) { return "tables." + table.name + ".weight"; }
  static std::string rows_name(const TableSpec& table) { return "tables." + table.name + ".rows"; }
  static std::string state_name(const TableSpec& table) { return "tables." + table.name + ".state"; }

  // The tensors below are views, which give the values as they are when they are read.
  /// Returns the tables and then the graph's variables, as a model is saved: their moving averages, if there are any.
  std::vector<TensorSource> model_tensors() const;
  /// Returns the optimizer state of the tables' rows.
  std::vector<TensorSource> table_state_tensors() const;
  /// Returns all that training goes on from, bit for bit: each table's stored rows, the variables and their averages.
  std::vector<TensorSource> exact_tensors() const;
  /// Appends a view of each of `tensors`, which must outlive it.
  void append_sources(const std::vector<Dense>& tensors, std::vector<TensorSource>& sources,
                      const std::string& suffix = "") const;

  using FindTensor = std::function<TensorSource(const std::string& name, const std::vector<Index>& shape)>;
  void load_exact(const FindTensor& find);
  /// Replaces the model's tensors, and clears the tables' optimizer state.
  void load_model(const FindTensor& find);
  /// Folds and transposes the weights for scoring. They must not change afterwards.
  void prepare_for_scoring() {
    prepared_ = PreparedWeights(network_.graph(), memory(network_.graph(), nullptr), backend());
  }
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
    ++revision_;
    return ++step_;
  }
  void set_step(Index step) { step_ = step; }
  /// Changes whenever a step or a load changes the weights.
  Index revision() const { return revision_; }

  const Network& network() const { return network_; }
  Backends backends() const { return backends_; }
  /// Returns the precision that the device was opened with, or else the model's. A CPU has only float32.
  Precision scoring_precision() const {
    return backends_.are_one() ? Precision::kFp32 : backends_.scoring_precision.value_or(network_.scoring_precision());
  }
  Backend& backend() const { return backends_.compute; }
  TableMemory& tables() { return tables_; }
  const TableMemory& tables() const { return tables_; }
  /// As Graph::variables().
  const std::vector<Dense>& variables() const { return variables_; }
  /// Every dense parameter, as one matrix.
  Output parameters() const;
  float* statistics() const { return statistics_.as<float>(); }
  /// Returns the memory for training if there are `gradients`. Otherwise it is for scoring, which reads the moving
  /// averages if there are any. `graph` is the one that will run, and only the network's own has prepared values.
  VariableMemory memory(const Graph& graph, float* gradients) const;
  /// Returns the kernels that update the moving averages of the dense variables.
  std::vector<Blend> blends(const Rates* rates) const;
  /// Sets those averages to the variables.
  void start_averages();
  /// Returns the bias correction for the moving average of table rows, or 0 if scoring should read the plain weights.
  float average_scale() const;
  const float* address_of(Value variable) const;
  /// Returns the deviation of each task's transformed labels, which is the unit of its loss. It is 1 unless the task
  /// predicts a number.
  std::vector<double> label_deviations() const;

 private:
  Weights(const Network& network, Backends backends, const std::vector<bool>& on_host, bool trains, double average,
          const std::vector<const float*>& borrowed);

  const Network& network_;
  Backends backends_;
  TableMemory tables_;
  Buffer parameters_;
  Buffer statistics_;
  Buffer constants_;
  PreparedWeights prepared_;
  std::vector<Dense> variables_;
  double average_;
  Buffer averaged_;              // the parameters, then the statistics
  std::vector<Dense> averages_;  // as the variables
  bool is_loaded_ = false;       // from a model, so the tables' weights are the average
  Index step_ = 0;
  Index revision_ = 0;
};

}  // namespace din
