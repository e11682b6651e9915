// The training loop, on the CPU.
#include "support/training.h"

#include <cmath>
#include <set>

#include "support/backends.h"
#include "train/job.h"

namespace din::test {
namespace {

using testing::ElementsAre;
using testing::Field;

class Training : public testing::Test {
 protected:
  std::string weights(const Settings& settings) { return bytes_of(project_.train(cpu_, settings).weights); }

  /// Validation rows with the opposite labels: the more is learned, the worse they score.
  Settings with_contrary_validation() const {
    std::string rows = read_file(project_.folder() / "train.tsv");
    for (std::size_t at = 0; at < rows.size(); at = rows.find('\n', at) + 1) rows[at] ^= 1;
    project_.folder().write("contrary.tsv", rows);
    return {"data.valid=contrary.tsv", "optimizer.lr=0.02", "train.epochs=6"};
  }

  TinyProject project_;
  Device cpu_ = cpu_device();
};

TEST_F(Training, WeightsAreByteIdenticalAtAnyThreadCount) {
  const TinyProject large(3000);
  std::vector<ModelCase> models = model_cases();
  models.push_back({"dien_sampled", tiny_dien(false)});
  for (const ModelCase& model : models) {
    const Settings settings =
        model.settings + Settings{"train.batch_size=700", "train.shuffle=true", "optimizer.clip_norm=0.1"};
    std::set<std::string> results;
    for (const int threads : {1, 2, 5}) {
      Device device = cpu_device(threads);
      results.insert(bytes_of(large.train(device, settings).weights));
    }
    EXPECT_EQ(results.size(), 1) << model.name;
  }
}

TEST_F(Training, OptimizerStateCarriesAcrossAnEpochsEnd) {
  const std::string rows = read_file(project_.folder() / "train.tsv");
  project_.folder().write("twice.tsv", rows + rows);
  for (const std::string type : {"adam", "adagrad"}) {
    const Settings common{"train.batch_size=25", "optimizer.type=" + type};

    EXPECT_TRUE(weights(common + Settings{"train.epochs=2"}) == weights(common + Settings{"data.train=twice.tsv"}))
        << type;
  }
}

TEST_F(Training, EveryOptimizerKeyChangesTheWeights) {
  const Settings choices{"train.epochs=2",
                         "train.seed=2",
                         "train.shuffle=true",
                         "optimizer.lr=0.002",
                         "optimizer.table_lr=0.002",
                         "optimizer.beta1=0.5",
                         "optimizer.beta2=0.5",
                         "optimizer.epsilon=0.1",
                         "optimizer.weight_decay=0.1",
                         "optimizer.clip_norm=0.01",
                         "optimizer.schedule.warmup_steps=3",
                         "optimizer.schedule.type=epoch",
                         "optimizer.schedule.type=cosine"};
  std::set<std::string> results;
  for (const std::string& choice : choices)
    EXPECT_TRUE(results.insert(weights({"train.epochs=2", choice})).second) << choice;
}

TEST_F(Training, TablesHaveARateOfTheirOwn) {
  const std::vector<HostTensor> start = project_.train(cpu_, {"train.steps=0"}).weights;

  const std::vector<HostTensor> end = project_.train(cpu_, {"optimizer.table_lr=0"}).weights;

  for (std::size_t at = 0; at < start.size(); ++at) {
    if (start[at].name.ends_with("attention.layers.2.bias")) continue;
    EXPECT_EQ(start[at].values == end[at].values, start[at].name.starts_with("tables.")) << start[at].name;
  }
}

TEST_F(Training, ClippingBoundsTheWholeStep) {
  const Settings settings{"model.activation=relu", "optimizer.type=sgd", "optimizer.lr=10", "optimizer.clip_norm=0.01"};
  const plain::Tensors start = plain::tensors_of(project_.train(cpu_, settings + Settings{"train.steps=0"}).weights);

  const plain::Tensors end = plain::tensors_of(project_.train(cpu_, settings + Settings{"train.steps=1"}).weights);

  double squares = 0;
  for (const auto& [name, tensor] : end) {
    for (std::size_t at = 0; at < tensor.values.size(); ++at)
      squares += std::pow(tensor.values[at] - start.at(name).values[at], 2);
  }
  EXPECT_NEAR(std::sqrt(squares), 10 * 0.01, 1e-5);
}

TEST_F(Training, LastShortBatchAndBatchesOfOneAreTrained) {
  EXPECT_EQ(project_.train(cpu_, {"train.batch_size=33"}).report.steps, 4);
  EXPECT_EQ(project_.train(cpu_, {"train.batch_size=1000"}).report.steps, 1);
  const Report singly = project_.train(cpu_, {"train.batch_size=1"}).report;
  EXPECT_EQ(singly.steps, 100);
  EXPECT_TRUE(std::isfinite(singly.epochs.at(0).losses.total));
}

TEST_F(Training, EachEpochIsAnotherPermutation) {
  const Config config = project_.config({"train.shuffle=true"});
  const Job job(config, cpu_);
  const std::vector<std::uint32_t> first = job.epoch_order(1);

  EXPECT_EQ(std::set(first.begin(), first.end()).size(), 100);
  EXPECT_EQ(first, job.epoch_order(1));
  EXPECT_NE(first, job.epoch_order(2));
}

TEST_F(Training, KeepsAndTestsTheBestModelRatherThanTheLast) {
  const Settings settings = with_contrary_validation() + Settings{"data.test=contrary.tsv"};

  const TinyProject::Trained trained = project_.train(cpu_, settings);

  EXPECT_EQ(trained.report.best_epoch, 1);
  EXPECT_EQ(trained.report.epochs.size(), 6);
  EXPECT_EQ(trained.report.test->auc, trained.report.epochs[0].valid->auc);
  EXPECT_TRUE(bytes_of(trained.weights) == weights({"optimizer.lr=0.02"}));
}

TEST_F(Training, StopsAfterSoManyValidationsWithoutAGain) {
  const Report report = project_.train(cpu_, with_contrary_validation() + Settings{"train.patience=2"}).report;

  EXPECT_TRUE(report.stopped_early);
  EXPECT_EQ(report.epochs.size(), 3);
}

TEST_F(Training, PlateauLowersTheRate) {
  const Settings plateau{R"(optimizer.schedule={"type": "plateau", "patience": 2, "factor": 0.1})"};

  const Report report = project_.train(cpu_, with_contrary_validation() + plateau).report;

  std::vector<float> rates;
  for (const Report::Epoch& epoch : report.epochs) rates.push_back(static_cast<float>(epoch.lr));
  EXPECT_THAT(rates, ElementsAre(0.02F, 0.02F, 0.02F, 0.002F, 0.002F, 0.0002F));
}

TEST_F(Training, ValidatesByStepsAtEachEpochsEndAndAtTheLastStep) {
  const Report report =
      project_.train(cpu_, {"data.valid=train.tsv", "train.epochs=9", "train.eval_steps=3", "train.steps=11"}).report;

  const auto at = [](Index step) { return Field(&Report::Validation::step, step); };
  EXPECT_THAT(report.validations, ElementsAre(at(3), at(5), at(6), at(9), at(10), at(11)));
  EXPECT_EQ(report.steps, 11);
}

TEST_F(Training, ValidatingDoesNotDisturbTraining) {
  const Settings learning{"optimizer.lr=0.02", "train.epochs=3"};

  const Report with = project_.train(cpu_, learning + Settings{"data.valid=train.tsv", "train.eval_steps=2"}).report;

  EXPECT_EQ(with.epochs.at(2).losses.total, project_.train(cpu_, learning).report.epochs.at(2).losses.total);
}

TEST_F(Training, LoglossPicksTheModelWhereAucIsUndefined) {
  project_.folder().write("clicks.tsv", dien_rows("1 u1 i1 c1 i2 c2\n1 u2 i3 c3  \n"));

  const Report report = project_.train(cpu_, {"data.valid=clicks.tsv", "train.epochs=4", "optimizer.lr=0.05"}).report;

  EXPECT_FALSE(report.valid->auc);
  for (const Report::Epoch& epoch : report.epochs) EXPECT_LE(*report.valid->logloss, *epoch.valid->logloss);
}

TEST_F(Training, TestRowsNeverReachTheWeights) {
  project_.folder().write("new.tsv", dien_rows("1 new1 new2 new3 new4 new5\n0 u1 i1 c1  \n"));

  EXPECT_TRUE(weights({"data.test=new.tsv"}) == weights({}));
}

}  // namespace
}  // namespace din::test
