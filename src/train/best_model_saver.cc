#include "train/best_model_saver.h"

#include "train/run_files.h"

namespace din {

void BestModelSaver::keep(const std::vector<TensorSource>& model, const std::vector<TensorSource>& state, Index step) {
  if (!publication_) {
    make_folder(folder_);
    publication_.emplace(folder_);
  }
  if (!state_) state_.emplace(publication_->add("state"), config_, tables_.ledgers, experience_);
  if (!model_) model_.emplace(publication_->add("model"), config_, tables_.indexes);
  const std::string checksum = model_->write(model);  // if the weights fail, both drafts are as they were
  whole_ = false;
  state_->write(state, experience_.earlier_steps + step, checksum);
  whole_ = true;
  step_ = step;
}

void BestModelSaver::restore(Weights& weights) const {
  std::optional<SafetensorsFile> file;
  Team& team = weights.backends().team;
  team.lead([&] { file.emplace(model_path()); });
  weights.load_model(broadcast_tensors(file ? &*file : nullptr, team));
}

void BestModelSaver::commit(const Path& subfolder) {
  namespace fs = std::filesystem;
  for (const Path& path : foreign_model_files(folder_ / subfolder)) {
    if (fs::exists(drafts() / path)) refuse_foreign_path(folder_ / subfolder / path);
    make_folder((drafts() / path).parent_path());
    fs::copy(folder_ / subfolder / path, drafts() / path,
             fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  }
  if (subfolder.empty()) return publication_->commit();
  make_folder(folder_ / subfolder);
  Publication apart(folder_ / subfolder);
  for (const char* name : {"state", "model"}) fs::rename(drafts() / name, apart.add(name));
  apart.commit();
}

Weights::FindTensor broadcast_tensors(const SafetensorsFile* file, Team& team) {
  return [file, &team](const std::string& name, const std::vector<Index>& shape) {
    const TensorSource* stored = file != nullptr ? &tensor_of_shape(*file, name, shape) : nullptr;
    return TensorSource{name, shape, [stored, &team](Index first_row, std::span<float> rows) {
                          if (stored != nullptr) stored->read(first_row, rows);
                          team.broadcast(std::as_writable_bytes(rows));
                        }};
  };
}

}  // namespace din
