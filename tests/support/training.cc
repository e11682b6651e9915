#include "support/training.h"

#include <fmt/format.h>

#include "core/random.h"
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
  const Index target = random.below(40);
  return dien_rows(fmt::format("{} u{} i{} {} {} {}\n", number % 2, random.below(15), target, category_of(target),
                               fmt::join(items, "|"), fmt::join(categories, "|")));
}

}  // namespace

Settings operator+(Settings first, const Settings& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

TinyProject::TinyProject(Index rows) {
  std::string text;
  for (Index row = 0; row < rows; ++row) text += random_row(row);
  folder_.write("train.tsv", text);
  folder_.write("config.json", kConfig);
}

Config TinyProject::config(const Settings& settings) const {
  return load_config({folder_ / "config.json", "", settings});
}

TinyProject::Trained TinyProject::train(Device& device, const Settings& settings) const {
  const Config loaded = config(settings);
  const Job job(loaded, device);
  Trainer trainer(job);
  const Report report = trainer.run();
  return {trainer.best(), report};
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
  };
}

std::string bytes_of(const std::vector<HostTensor>& weights) {
  std::string bytes;
  for (const HostTensor& tensor : weights) {
    bytes.append(reinterpret_cast<const char*>(tensor.values.data()), tensor.values.size() * sizeof(float));
  }
  return bytes;
}

}  // namespace din::test
