#pragma once

#include <fmt/core.h>

#include "support/files.h"

namespace din::test {

/// Runs shell lines in a scratch folder, which can start as a copy of one under tests/faults/.
class InScratch : public testing::Test {
 protected:
  void start_from(const std::string& inputs) const {
    std::filesystem::copy(source_folder() / "tests/faults" / inputs, folder_.path(),
                          std::filesystem::copy_options::recursive);
  }

  Finished run(const std::string& line) const { return run_command(folder_, line); }

  Finished succeed(const std::string& line) const {
    Finished done = run(line);
    EXPECT_EQ(done.status, 0) << line << "\n" << done.err;
    return done;
  }

  /// Expects status 2, and returns the message.
  std::string refused(const std::string& line) const {
    const Finished done = run(line);
    EXPECT_EQ(done.status, 2) << line << "\n" << done.err;
    return done.err;
  }

  std::string text_of(const std::string& name) const { return read_file(folder_ / name); }

  /// Returns the rows of all three splits, as din_prepare writes them with those flags.
  std::string prepared(const std::string& flags) const {
    succeed("din_prepare --output rows --force " + flags);
    return text_of("rows/train.jsonl") + text_of("rows/valid.jsonl") + text_of("rows/test.jsonl");
  }

  std::string log_of_preparing(const std::string& flags) const {
    return succeed("din_prepare --output rows --force " + flags).err;
  }

  /// Writes train.csv and c.json, the config of a tiny DIN that `train_` trains.
  void write_tiny_project(int rows = 40) const {
    std::string text = "label,user,item,hist\n";
    for (int row = 0; row < rows; ++row)
      text += fmt::format("{},u{},i{},i{}|i{}\n", row % 2, row % 7, row % 13, row % 5, row % 11);
    folder_.write("train.csv", text);
    folder_.write("c.json",
                  R"({"version": 1, "data": {"dir": ".", "train": "train.csv"}, "tables": {"item": {"dim": 4}},
        "histories": [{"fields": [{"target": "item", "history": "hist", "table": "item"}]}],
        "model": {"type": "din", "attention": [4], "head": [4]}, "train": {"epochs": 1}})");
  }

  /// Writes e.csv, a log of `user,item,time` in which `time_of(n)` gives the time of each of six events a user.
  void write_log(const std::function<std::string(int)>& time_of = [](int event) {
    return std::to_string(1'709'302'141 + 86'400 * event);
  }) const {
    std::string text = "user,item,time\n";
    for (int line = 0; line < 72; ++line)
      text += fmt::format("u{},{},\"{}\"\n", line / 6, 100 + line * 7 % 23, time_of(line % 6));
    folder_.write("e.csv", text);
  }

  const std::string train_ = "din_train --threads 1 --device cpu --config c.json ";
  const std::string score_ = "din_score --threads 1 --device cpu --model run ";
  Scratch folder_;
};

}  // namespace din::test
