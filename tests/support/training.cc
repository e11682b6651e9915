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

Settings tiny_dien(bool with_negative_columns) {
  Settings model{"model.type=dien", "model.hidden=7", "model.auxiliary=[6, 3]"};
  if (!with_negative_columns) return model;
  return model +
         Settings{"histories.0.fields.0.negative=item_negatives", "histories.0.fields.1.negative=category_negatives"};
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
      {"dien_augru", tiny_dien(true) + Settings{"model.auxiliary_weight=0.5"}},
      {"dien_alibaba_two_widths", tiny_dien(true) + Settings{"model.cell=alibaba", "tables.category.dim=2"}},
      {"dien_agru_recomputed", tiny_dien(true) + Settings{"model.cell=agru", "train.recompute=true"}},
      {"dien_aigru_cudnn", tiny_dien(true) + Settings{"model.cell=aigru", "train.cudnn=true"}},
      {"dien_gru_no_auxiliary", tiny_dien(false) + Settings{"model.cell=gru", "model.auxiliary_weight=0"}},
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
