#include "train/progress.h"

#include <cstring>

#include "core/errors.h"
#include "core/log.h"

namespace din {

void Progress::open_journal(const Path& path, Index step, const Losses& losses) {
  path_ = path;
  const bool was_cut = std::filesystem::exists(path) && !read_file(path).ends_with('\n');
  journal_.reset(std::fopen(path.c_str(), "ae"));
  if (journal_ && was_cut) std::fputc('\n', journal_.get());
  noted_step_ = step;
  noted_losses_ = losses;
  append("start", step, {{"total_steps", total_steps_}});
}

void Progress::append(const char* event, Index step, const nlohmann::ordered_json& figures) {
  if (path_.empty()) return;
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  nlohmann::ordered_json line{{"version", 1}, {"event", event}, {"step", step}, {"time", now.count()}};
  line.update(figures);
  if (journal_ && std::fputs((line.dump() + "\n").c_str(), journal_.get()) >= 0 && std::fflush(journal_.get()) == 0)
    return;
  const std::string reason = std::strerror(errno);
  log_warning("{}: cannot write: {}. Training goes on without it.", std::exchange(path_, {}).string(), reason);
}

void Progress::note_training(const Report::Epoch& epoch, Index step, const Losses& losses) {
  if (step == noted_step_) return;
  const LossFigures means = loss_list_.figures(losses, noted_losses_);
  nlohmann::ordered_json figures{{"epoch", epoch.epoch}};
  figures.update(json_of(means));
  figures.update({{"lr", epoch.lr}, {"samples_per_second", losses.rows / epoch.seconds}});
  for (const auto& [name, loss] : means.tasks) figures[name + "/loss"] = loss;
  append("train", step, figures);
  noted_step_ = step;
  noted_losses_ = losses;
  since_note_.restart();
}

void Progress::show(const Report::Epoch& epoch, Index step, const Losses& losses) {
  const double share = static_cast<double>(step) / static_cast<double>(total_steps_);
  if (first_step_ < 0) {
    first_step_ = step;
    since_start_.restart();
  }
  const auto left = static_cast<Index>(since_start_.seconds() * static_cast<double>(total_steps_ - step) /
                                       static_cast<double>(std::max<Index>(step - first_step_, 1)));
  status_.show(fmt::format("{:3.0f}%  epoch {}  loss {:.4f}  {:.0f} samples/s  {}:{:02}:{:02} left", 100 * share,
                           epoch.epoch, loss_list_.figures(losses).total, losses.rows / epoch.seconds, left / 3600,
                           left / 60 % 60, left % 60),
               share, fmt::format("step {} of {}: ", step, total_steps_));
  if (500 * (step - noted_step_) >= total_steps_ || since_note_.seconds() >= 30) note_training(epoch, step, losses);
}

void Progress::note_epoch(const Report::Epoch& epoch, Index step, const Losses& losses) {
  note_training(epoch, step, losses);
  noted_losses_ = {};
  nlohmann::ordered_json figures{{"epoch", epoch.epoch}};
  figures.update(json_of(epoch.losses));
  figures["seconds"] = epoch.seconds;
  append("epoch", step, figures);
}

void Progress::note_metrics(const char* event, Index step, const Metrics& metrics) {
  append(event, step, flat_json_of(metrics));
}

}  // namespace din
