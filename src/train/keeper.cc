#include "train/keeper.h"

namespace din {

void Keeper::keep(const std::vector<TensorSource>& model, const std::vector<TensorSource>& state, Index step) {
  if (!model_) model_.emplace(folder_ / "model", job_.config, job_.tables.indexes);
  if (!state_) state_.emplace(folder_ / "state", job_.config, job_.tables.ledgers);
  const std::string checksum = model_->write(model);  // if this fails, both drafts are as they were
  whole_ = false;
  state_->write(state, job_.earlier_steps() + step, checksum);
  whole_ = true;
  step_ = step;
}

void Keeper::restore(Weights& weights) const {
  std::optional<SafetensorsFile> file;
  job_.device.team->lead([&] { file.emplace(model_path()); });
  weights.load_model(broadcast_tensors(file ? &*file : nullptr, *job_.device.team));
}

void Keeper::commit() {
  state_->commit();
  model_->commit();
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
