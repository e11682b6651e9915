// The model/ folder: config.json, weights.safetensors, vocab/TABLE.txt and forests/.
#pragma once

#include <string>
#include <vector>

#include "config/config.h"
#include "config/model_files.h"
#include "io/drafts.h"
#include "io/mapping.h"
#include "score/model_view.h"

namespace din {

/// A model/ folder in the making, within the draft of a Publication.
class ModelDraft {
 public:
  ModelDraft(Path folder, const Config& config, const TableIndexes& tables);

  /// Replaces the weights, and returns their checksum.
  std::string write(const std::vector<TensorSource>& tensors);
  /// Adds so much to each of those tasks' `logit_shift`, in the config that write() has left.
  void shift_logits(const std::map<Index, double>& by_task) const;
  Path weights_path() const { return folder_ / kWeightsFile; }

 private:
  Path folder_;
  std::string config_;
  Metadata metadata_;
};

/// A model's files, checked but for their tensors' shapes.
struct SavedModel {
  /// `folder` is a model/ folder, or a run's folder that holds one. Throws InputError, naming the damaged file.
  /// If it `defers`, a large file's checksum waits for LoadedModel::verify().
  explicit SavedModel(const Path& folder, bool defers = false);

  /// Returns null if the model has no such table.
  const TableIndex* table_named(const std::string& name) const;

  Path folder;
  Config config;
  SafetensorsFile file;
  TableIndexes tables;
};

/// A model read back onto a back end. Nothing changes it afterwards.
struct LoadedModel : SavedModel {
  /// Tables from this size on are mapped and not copied, unless they go to a GPU.
  static constexpr std::size_t kLargeBytes = std::size_t{32} << 20;

  /// If it `gathers_vectors`, it reads rows as training has them; see gather_item_vectors().
  LoadedModel(const Path& folder, Backends backends, bool defers = false, bool gathers_vectors = false);

  /// The checks that were deferred. It reads the whole file, and may run beside scoring. Throws InputError.
  void verify() const;

  ModelView view() const { return {config, tables, weights, corrections}; }

  Network network;
  std::vector<bool> on_host;
  std::optional<MappedFile> mapping;
  Weights weights;
  std::vector<float> corrections;  // as Network::Correction has them, on the host

 private:
  std::vector<const float*> map_tables(Backends backends);
  void check_mapped_tables() const;
};

/// Starts again if the folder is replaced meanwhile, so all files are of one model.
std::unique_ptr<LoadedModel> load_model(const Path& folder, Backends backends, bool defers = false);

/// Throws InputError unless `file` has that tensor, with that shape.
const TensorSource& tensor_of_shape(const SafetensorsFile& file, const std::string& name,
                                    const std::vector<Index>& shape);
/// And with finite values.
const TensorSource& checked_tensor(const SafetensorsFile& file, const std::string& name,
                                   const std::vector<Index>& shape);

}  // namespace din
