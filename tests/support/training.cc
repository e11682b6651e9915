#include "support/training.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/random.h"
#include "support/operation.h"
#include "train/trainer.h"

namespace din::test {
namespace {

constexpr const char* kConfig = R"({
  "version": 1,
  "data": {"dir": ".", "train": "train.tsv"},
  "tables": {
    "user": {"dim": 3, "init_std": 0.5}, "item": {"dim": 3, "init_std": 0.5}, "category": {"dim": 3, "init_std": 0.5}
  },
  "features": [{"column": "user", "table": "user"}],
  "histories": [{"name": "clicks", "max_length": 12, "fields": [
    {"target": "item", "history": "item_history", "table": "item"},
    {"target": "category", "history": "category_history", "table": "category"}
  ]}],
  "model": {"type": "din", "attention": [7, 4], "head": [9, 5]},
  "train": {"epochs": 1, "batch_size": 24, "shuffle": false}
})";

/// With lists, numbers and a weight, in the row and in its history. Some of each are empty or missing.
std::string random_json_row(Index number) {
  Random random = Random(1, "tiny json rows").stream(number);
  const auto genres_of = [](Index item) {
    nlohmann::json genres = nlohmann::json::array();
    for (Index at = 0; at < item % 4; ++at) genres.push_back(fmt::format("g{}", (item + 3 * at) % 7));
    return genres;
  };
  const auto amount = [&] {
    return random.below(5) == 0 ? nlohmann::json() : nlohmann::json(50 * random.uniform() - 9);
  };
  const Index target = random.below(40);
  nlohmann::json row{{"label", number % 2},         {"user", random.below(15)}, {"item", target},
                     {"genres", genres_of(target)}, {"price", amount()},        {"weight", 1 + number % 3}};
  for (const char* list : {"items", "all_genres", "other_items", "other_genres", "actions", "ages", "tags"})
    row[list] = nlohmann::json::array();
  for (Index event = number % 11 == 3 ? 20 : random.below(7); event > 0; --event) {
    row["all_genres"].push_back(genres_of(row["items"].emplace_back(random.below(40))));
    row["other_genres"].push_back(genres_of(row["other_items"].emplace_back(random.below(40))));
    row["actions"].push_back(random.below(3));
    row["ages"].push_back(amount());
    row["tags"].push_back(genres_of(random.below(40)));
  }
  row["like"] = number % 5 == 0 ? nlohmann::json() : nlohmann::json(target % 2);
  row["buy"] = number % 4 == 1 ? 1 : 0;
  row["watch"] = number % 7 == 0 ? nlohmann::json() : nlohmann::json(target * target % 31);
  row["request"] = number / 12 * 3 + number % 3;  // The four rows of a request lie apart.
  return row.dump() + "\n";
}

/// In din's own format, over price, user and item. It has more trees than a warp has lanes, and one is a leaf.
std::string random_forest() {
  Random random(1, "tiny forest");
  nlohmann::json forest = nlohmann::json::parse(R"({"din_forest": 1, "base": -0.25, "columns": [
      {"name": "price"}, {"name": "user", "categories": {"3": 0, "5": 1, "8": 35}}, {"name": "item"}]})");
  for (Index tree = 0; tree < 35; ++tree) {
    nlohmann::json& nodes = forest["trees"].emplace_back();
    for (std::size_t next = 1; nodes.size() < next;) {
      if (static_cast<Index>(next) > 2 * (tree % 6)) {
        nodes.push_back(static_cast<float>(0.4 * random.uniform() - 0.2));
        continue;
      }
      const Index column = random.below(3);
      const nlohmann::json set{random.below(2), 30 + random.below(10), 35};
      const bool has_set = column == 1 || (column == 2 && tree % 2 == 0);
      nodes.push_back({column, has_set ? set : nlohmann::json(random.below(40)), next, next + 1, random.below(2) == 0,
                       !has_set && random.below(2) == 0});
      next += 2;
    }
  }
  return forest.dump();
}

std::string random_row(Index number) {
  Random random = Random(1, "tiny rows").stream(number);
  const auto category_of = [](Index item) { return item % 10 == 9 ? "" : fmt::format("c{}", item % 10); };
  std::vector<std::string> items;
  std::vector<std::string> categories;
  for (Index event = number % 11 == 3 ? 20 : random.below(7); event > 0; --event) {
    const Index item = random.below(40);
    items.push_back(fmt::format("i{}", item));
    categories.push_back(category_of(item));
  }
  std::vector<std::string> negative_items;
  std::vector<std::string> negative_categories;
  while (negative_items.size() < items.size()) {
    const Index item = random.below(40);
    negative_items.push_back(fmt::format("i{}", item));
    negative_categories.push_back(category_of(item));
  }
  const Index target = random.below(40);
  return dien_rows(fmt::format("{} u{} i{} {} {} {} {} {}\n", number % 2, random.below(15), target, category_of(target),
                               fmt::join(items, "|"), fmt::join(categories, "|"), fmt::join(negative_items, "|"),
                               fmt::join(negative_categories, "|")));
}

}  // namespace

Settings operator+(Settings first, const Settings& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

TinyProject::TinyProject(Index rows) {
  std::string text;
  std::string json;
  for (Index row = 0; row < rows; ++row) {
    text += random_row(row);
    json += random_json_row(row);
  }
  folder_.write("train.jsonl", json);
  folder_.write("train.tsv", text);
  folder_.write("config.json", kConfig);
  folder_.write("forest.json", random_forest());
}

Config TinyProject::config(const Settings& settings) const {
  return load_config({folder_ / "config.json", "", settings});
}

TinyProject::Trained TinyProject::train(Device& device, const Settings& settings, const std::string& run) const {
  const Config loaded = config(settings);
  const Job job(loaded, device);
  BestModelSaver best_model(folder_ / run, job.config, job.tables, job.experience);
  const Report report = Trainer(job, best_model).run();
  best_model.commit();
  return {read_tensors(folder_.path() / run / "model" / kWeightsFile), report};
}

Settings tiny_dien(bool with_negative_columns) {
  Settings model{"model.type=dien", "model.hidden=7", "model.auxiliary=[6, 3]"};
  if (!with_negative_columns) return model;
  return model +
         Settings{"histories.0.fields.0.negative=item_negatives", "histories.0.fields.1.negative=category_negatives"};
}

Settings tiny_lists_and_numbers() {
  return {
      "data.train=train.jsonl", "data.weight=weight",
      R"(features=[{"column": "price"}, {"column": "user", "table": "user"}, {"column": "price", "transform": "log"},
                       {"column": "genres", "table": "category", "pool": "sum"},
                       {"column": "price", "transform": "bucket", "buckets": 4}])",
      R"(histories.0.fields=[{"target": "item", "history": "items", "table": "item"},
                                 {"history": "ages", "transform": "log"},
                                 {"target": "genres", "history": "all_genres", "table": "category", "pool": "mean"},
                                 {"history": "actions", "table": "user"},
                                 {"history": "tags", "table": "category", "pool": "sum"}])"};
}

Settings tiny_forests() {
  return {R"(features=[{"forest": "forest.json", "residual": true}, {"column": "user", "table": "user"},
                       {"forest": "forest.json", "output": "leaves", "dim": 2}, {"forest": "forest.json"}])"};
}

Settings tiny_tasks() {
  return tiny_lists_and_numbers() + Settings{"data.request=request", R"(data.known_before=["genres"])", R"(tasks=[
             {"name": "click", "label": "label", "weight": 0.125}, {"name": "like", "weight": 0.25, "blend": 4},
             {"name": "buy", "given": "click", "weight": 0.125},
             {"name": "watch", "loss": "huber", "transform": "log", "weight": 0.125, "blend": 0.01},
             {"name": "length", "label": "watch", "loss": "squared", "weight": 0.0625},
             {"name": "order", "label": "label", "loss": "softmax", "weight": 0.125}])"};
}

std::vector<ModelCase> model_cases() {
  return {
      {"din", {}},
      {"dnn_relu", {R"(model={"type": "dnn", "head": [9], "activation": "relu"})"}},
      {"din_raw_prelu", {"model.softmax=false", "model.activation=prelu"}},
      {"two_histories_three_widths",
       {"model.activation=sigmoid", "tables.category.dim=2", "tables.user.dim=17",
        R"(features.1={"column": "category", "table": "category"})",
        R"(histories.1={"name": "recent", "max_length": 2,
                        "fields": [{"target": "item", "history": "item_history", "table": "item"}]})"}},
      {"no_history", {"histories=[]", R"(tables={"user": {"init_std": 0.5}})", R"(model={"type": "din", "head": []})"}},
      {"din_lists_and_numbers", tiny_lists_and_numbers()},
      {"dien_lists_and_numbers",
       tiny_lists_and_numbers() + tiny_dien(false) +
           Settings{"tables.category.type=multihash", "histories.0.fields.0.negative=other_items",
                    "histories.0.fields.2.negative=other_genres"}},
      {"dien_augru", tiny_dien(true) + Settings{"model.auxiliary_weight=0.5"}},
      {"dien_alibaba_two_widths", tiny_dien(true) + Settings{"model.cell=alibaba", "tables.category.dim=2"}},
      {"dien_agru_recomputed", tiny_dien(true) + Settings{"model.cell=agru", "train.recompute=true"}},
      {"dien_aigru_cudnn", tiny_dien(true) + Settings{"model.cell=aigru", "train.cudnn=true"}},
      {"dien_gru_no_auxiliary", tiny_dien(false) + Settings{"model.cell=gru", "model.auxiliary_weight=0"}},
      {"din_forests_lsh", tiny_lists_and_numbers() + tiny_forests() +
                              Settings{R"(histories.0.retrieve={"bits": 40, "top": 3})", "tables.item.type=multihash",
                                       "tables.user.dim=2"}},
      {"dien_exact_and_category",
       tiny_dien(true) +
           Settings{R"(histories.0.retrieve={"type": "exact", "top": 3})",
                    R"(histories.1={"retrieve": {"type": "category", "top": 2, "field": "category"}, "fields": [
              {"target": "item", "history": "item_history", "table": "item", "negative": "item_negatives"},
              {"target": "category", "history": "category_history", "table": "category", "negative": "category_negatives"}]})"}},
      {"din_tasks_ple_cross_positions",
       tiny_tasks() + Settings{R"(model.experts={"shared": 2, "own": 1, "widths": [6]})", "model.cross.rank=3",
                               "model.head=[4]", "histories.0.positions=true"}},
      {"dien_tasks_mmoe_sampled",
       tiny_tasks() + tiny_dien(false) +
           Settings{R"(model.experts={"shared": 3, "widths": [6, 4]})", "model.head=[]", "model.auxiliary_weight=0",
                    "data.negative_rate=0.25", "histories.0.positions=true",
                    R"(histories.0.retrieve={"bits": 40, "top": 3})"}},
      {"dnn_tasks_cross_forests",
       tiny_tasks() + tiny_forests() +
           Settings{R"(model={"type": "dnn", "head": [4], "activation": "prelu", "cross": {"layers": 1}})",
                    "features.0.task=like"}},
  };
}

std::vector<float> score_saved(const Job& job, const Path& run, Index batch_size) {
  const LoadedModel model(run, job.device.backends());
  Splits again = load_splits(job.config.data, job.config.schema, model.tables.size(), *job.device.pool);
  RowMaps maps;
  for (const TableIndex& table : model.tables) {
    const Vocabulary& dictionary = again.dictionaries[maps.size()];
    extend_map(table, dictionary, maps.emplace_back(), *job.device.pool);
  }
  return Scorer(model.weights, *job.device.pool, batch_size).predict(again.train(), maps);
}

void expect_twins_gradients(Device& device, const Settings& given) {
  const TinyProject project(24);
  const Settings settings = given + Settings{"optimizer.type=sgd", "optimizer.lr=64"};
  const Config config = project.config(settings);
  const Job job(config, device);
  const plain::Tensors start = plain::tensors_of(project.train(device, settings + Settings{"train.steps=0"}).weights);

  const TinyProject::Trained trained = project.train(device, settings);

  const auto loss = [&](const plain::Tensors& tensors) {
    return plain::run_model(config, tensors, job.splits.train(), job.tables.maps, true).loss;
  };
  const Report::Epoch& epoch = trained.report.epochs.at(0);
  const double auxiliary = epoch.losses.helpers.empty() ? 0 : epoch.losses.helpers[0].second;
  EXPECT_NEAR(epoch.losses.total + plain::model_key(config, "auxiliary_weight", 0.0) * auxiliary, loss(start), 1e-6);
  for (auto [name, gradient] : plain::tensors_of(trained.weights)) {
    if (name.ends_with(".mean") || name.ends_with(".variance") || name.ends_with(".deviation") ||
        name.ends_with(".edges") || name.ends_with(".projections"))
      continue;
    for (std::size_t at = 0; at < gradient.values.size(); ++at) {
      gradient.values[at] = (start.at(name).values[at] - gradient.values[at]) / config.optimizer.lr;
    }
    expect_gradient(name, gradient, start, loss, 1e-7);
  }
}

void expect_twins_predictions(const Job& job, const std::vector<HostTensor>& tensors, const std::vector<float>& got) {
  const Dataset& rows = job.splits.train();
  expect_close({rows.rows(), rows.task_count, {got.begin(), got.end()}},
               plain::run_model(job.config, plain::tensors_of(tensors), rows, job.tables.maps, false).predictions,
               1e-5);
}

}  // namespace din::test
