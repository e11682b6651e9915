#include "score/smaller_tables.h"

#include "core/errors.h"
#include "core/log.h"
#include "device/device.h"
#include "score/saved_model.h"

namespace din {

std::string write_with_smaller_tables(const Path& model_folder, Index bits, const Path& output) {
  if (bits != 8 && bits != 16) throw InputError(fmt::format("--table-bits is {}, and must be 8 or 16.", bits));
  Path folder = std::filesystem::absolute(output).lexically_normal();
  if (!folder.has_filename()) folder = folder.parent_path();
  if (output == "-" || output.extension() == ".onnx")
    throw InputError("--table-bits writes a model's folder, and no ONNX graph.\n  Name a new folder as --output.");
  if (std::filesystem::exists(std::filesystem::symlink_status(folder)))
    throw InputError(fmt::format("{}: it exists already.\n  Name a new folder as --output.", output.string()));

  const Device host;
  const std::unique_ptr<LoadedModel> model = load_model(model_folder, host.backends());
  std::map<std::string, TensorSource> by_name = model->file.tensors();
  std::size_t bytes_before = 0;
  std::size_t bytes_after = 0;
  for (const TableIndex& table : model->tables) {
    TensorSource& tensor = by_name.at(Weights::tensor_name(table.spec));
    if (tensor.bits < bits)
      throw InputError(fmt::format("{}: its tables have only {} bits.\n  Start from the model that din_train wrote.",
                                   model_folder.string(), tensor.bits));
    bytes_before += float_bytes(tensor.stored().size());
    if (tensor.bits > bits && words_of_row(table.spec.width(), bits) < table.spec.width()) tensor = tensor.packed(bits);
    bytes_after += float_bytes(tensor.stored().size());
  }
  std::vector<TensorSource> tensors;
  for (const auto& [name, tensor] : by_name) tensors.push_back(tensor);

  make_folder(folder.parent_path());
  Publication publication(folder.parent_path());
  ModelDraft(publication.add(folder.filename()), model->config, model->tables).write(tensors);
  publication.commit();
  return fmt::format(
      "the tables take {} bytes, which is {:.0f}% of the {} before\n", bytes_after,
      100.0 * static_cast<double>(bytes_after) / static_cast<double>(std::max<std::size_t>(bytes_before, 1)),
      bytes_before);
}

}  // namespace din
