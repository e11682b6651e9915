#include "train/start_values.h"

#include <algorithm>
#include <numeric>

#include "core/log.h"
#include "core/random.h"
#include "data/rows/statistics.h"

namespace din {
namespace {

/// The parts of a sum share its variance. In a product, the ids that share a first row differ by their factors alone,
/// and learn apart only if those differ widely from the start: together the factors have mean 1 and variance 1.
double start_deviation(const TableIndex& table, Index row) {
  const TableSpec& spec = table.spec;
  if (spec.combine == Combine::kMul && row >= table.sizes[0])
    return std::sqrt(std::pow(2, 1 / static_cast<double>(spec.parts - 1)) - 1);
  return spec.init_std / (spec.combine == Combine::kAdd ? std::sqrt(spec.parts) : 1);
}

void draw_row(const TableSpec& spec, float deviation, Random random, float* row) {
  std::array<float, 2> pair{};
  for (Index column = 0; column < spec.width(); ++column) {
    if (column % 2 == 0) pair = random.normal_pair();
    row[column] = deviation * pair[column % 2];
  }
}

/// Returns which rows new ids will meet although training never changes them: those of the unknown id, or in a hashed
/// table any. They start as zeros, which add nothing to a sum, and as the stored factor of a product stand for 1.
std::vector<bool> untrained_rows_of_new_ids(const Job& job, std::size_t table) {
  const TableIndex& index = job.tables.indexes[table];
  const Index parts = index.spec.parts;
  const auto rows_of = [&](Index code) { return std::span(job.tables.maps[table]).subspan(code * parts, parts); };
  std::vector<bool> is_untrained(index.rows(), index.spec.hashed());
  const bool trains_unknown_id = index.spec.id_dropout > 0 || job.tables.trains_on_missing_ids[table];
  for (const std::uint32_t row : rows_of(0)) is_untrained[row] = !trains_unknown_id;
  for (Index code = 1; code <= job.splits.training_ids[table]; ++code) {
    for (const std::uint32_t row : rows_of(code)) is_untrained[row] = false;
  }
  return is_untrained;
}

/// The rows that an earlier run hands on. They come first in the new table, and keep their order.
class Inheritance {
 public:
  Inheritance(const Job& job, std::size_t table, Index state_floats) {
    const TableIndex& now = job.tables.indexes[table];
    const TableIndex* earlier = job.earlier ? job.earlier->model.table_named(now.spec.name) : nullptr;
    if (earlier == nullptr) return;
    const TableIndex& before = *earlier;
    for (Index row = 0; row < before.rows(); ++row) {
      const bool evicted =
          now.spec.type == TableType::kVocab && row > 0 && now.vocabulary.find(before.vocabulary.id(row)) == 0;
      if (!evicted) rows_.push_back(row);
    }
    weights_ =
        &checked_tensor(job.earlier->model.file, Weights::tensor_name(now.spec), {before.rows(), now.spec.width()});
    if (state_floats > 0 && !before.spec.training.frozen) {
      state_ = &checked_tensor(job.earlier->state, Weights::state_name(now.spec), {before.rows(), state_floats});
    }
  }

  Index rows() const { return std::ssize(rows_); }

  void copy_into(const TableRows& piece) const {
    if (weights_ != nullptr) copy(*weights_, piece, 0);
    if (state_ != nullptr) copy(*state_, piece, piece.state_column());
  }

 private:
  /// One read for each run of neighbouring rows.
  void copy(const TensorSource& source, const TableRows& piece, Index column) const {
    const Index width = source.shape.back();
    const Index end = std::min(rows(), piece.first_key + piece.rows);
    std::vector<float> values;
    for (Index first = piece.first_key, last = first; first < end; first = ++last) {
      while (last + 1 < end && rows_[last + 1] == rows_[last] + 1) ++last;
      values.resize((last + 1 - first) * width);
      source.read(rows_[first], values);
      for (Index row = first; row <= last; ++row)
        std::copy_n(&values[(row - first) * width], width, piece.of_key(row) + column);
    }
  }

  std::vector<std::uint32_t> rows_;
  const TensorSource* weights_ = nullptr;
  const TensorSource* state_ = nullptr;
};

void start_table(const Job& job, std::size_t table, TableMemory& memory) {
  const TableIndex& index = job.tables.indexes[table];
  const Vectors& vectors = job.tables.pretrained[table];
  const Inheritance inheritance(job, table, memory.rows_of(table).state_floats);
  const Random random(job.config.train.seed, "tables." + index.spec.name);
  std::vector<bool> is_named(vectors.ids.size() > 0 ? index.rows() : 0);
  for (Index code = 1; !is_named.empty() && code <= job.splits.training_ids[table]; ++code)
    is_named[job.tables.maps[table][code]] = true;
  const std::vector<bool> is_untrained = untrained_rows_of_new_ids(job, table);
  memory.write(table, [&](const TableRows& piece) {
    inheritance.copy_into(piece);
    job.device.pool->run_ranges(piece.rows, 1024, [&](Index begin, Index end, int) {
      for (Index row = piece.first_key + begin; row < piece.first_key + end; ++row) {
        float* values = piece.of_key(row);
        if (piece.penalised) values[piece.penalty_column()] = job.tables.penalties[table][row];
        const Index vector = row > 0 && vectors.ids.size() > 0 ? vectors.ids.find(index.vocabulary.id(row)) : 0;
        const float* given = vector > 0 ? &vectors.values[(vector - 1) * piece.width] : nullptr;
        if (row >= inheritance.rows() && given != nullptr) {
          std::copy_n(given, piece.width, values);
        } else if (row >= inheritance.rows() && is_untrained[row]) {
          std::fill_n(values, piece.width, 0.0F);
        } else if (row >= inheritance.rows()) {
          draw_row(index.spec, static_cast<float>(start_deviation(index, row)), random.stream(row), values);
        }
        // An earlier run has saved a vector that it never named with the rounding of its average.
        const auto is_unchanged = [](float start, float now) {
          return std::abs(now - start) <= 1e-4F * std::abs(start);
        };
        if (given != nullptr && piece.decays() && !is_named[row] &&
            std::equal(given, given + piece.width, values, is_unchanged))
          piece.stamp(values, TableRows::kNeverNamed);
      }
    });
  });
}

/// The most clicked item's correction is 0, so that no score comes nearer to 1 and loses digits. The unknown id has no
/// clicks.
std::vector<float> sampling_correction(const Job& job) {
  const auto [column, table] = *job.network.correction();
  const TableIndex& index = job.tables.indexes[table];
  const Dataset& rows = job.splits.train();
  std::vector<double> clicks(index.rows());
  rows.for_rows([&, item = column, &map = job.tables.maps[table]](Index row) {
    clicks[map[rows.row_features_of(row)[item]]] += rows.is_click(row) ? 1 : 0;
  });
  if (!index.spec.hashed()) clicks[0] = 0;
  const double most = *std::max_element(clicks.begin(), clicks.end());
  std::vector<float> corrections;
  for (const double own : clicks)
    corrections.push_back(static_cast<float>(job.config.model.sampling_correction * std::log((own + 1) / (most + 1))));
  return corrections;
}

std::vector<float> draw_variable(const Variable& variable, std::uint64_t seed) {
  std::vector<float> values(variable.value.axis.number * variable.value.width, variable.start.constant);
  Random random(seed, variable.name);
  const double bound = variable.start.uniform_bound;
  for (float& value : values) {
    if (bound > 0) value = static_cast<float>(bound * (2 * random.uniform() - 1));
    if (variable.start.is_normal) value = random.normal_pair()[0];
    const Index row = (&value - values.data()) / variable.value.width;
    if (variable.start.falls) value = -std::log(static_cast<float>(1 + 2 * row));
  }
  return values;
}

}  // namespace

void set_start_values(const Job& job, TrainingState& state) {
  Weights& weights = state.weights;
  for (std::size_t table = 0; table < job.tables.indexes.size(); ++table) start_table(job, table, weights.tables());
  const auto upload = [&](const Weights::Dense& tensor, const std::vector<float>& values) {
    weights.backend().upload(tensor.data, values.data(), float_bytes(std::ssize(values)));
  };
  const EarlierRun* earlier = job.earlier.get();
  const Graph& graph = job.network.graph();
  const auto of_numbers = number_statistics(job.config.schema, job.splits.train(), *job.device.pool);
  for (const Weights::Dense& tensor : weights.variables()) {
    const Variable& variable = graph.variable_named(tensor.name);
    std::optional<std::vector<float>> values;
    if (earlier != nullptr) values = earlier->warm_start.inherited(variable, "", earlier->model.file);
    if (!values && of_numbers.contains(tensor.name)) values = of_numbers.at(tensor.name);
    if (tensor.name == Network::Correction::kName) values = sampling_correction(job);
    upload(tensor, values ? *values : draw_variable(variable, job.config.train.seed));
  }
  weights.start_averages();
  if (earlier == nullptr) return;
  for (const Weights::Dense& moment : state.optimizer.moments()) {
    const std::size_t suffix = moment.name.rfind('.');
    const Variable& variable = graph.variable_named(moment.name.substr(0, suffix));
    if (const auto values = earlier->warm_start.inherited(variable, moment.name.substr(suffix), earlier->state))
      upload(moment, *values);
  }
}

}  // namespace din
