#include "data/row_reader.h"

#include "core/errors.h"
#include "core/log.h"

namespace din {

RowReader::RowReader(std::unique_ptr<TextSource> source, const Schema& schema, const RowOptions& options,
                     ThreadPool& pool)
    : source_(std::move(source)),
      schema_(schema),
      layout_(schema),
      options_(options),
      pool_(pool),
      blocks_(4 * static_cast<std::size_t>(pool.workers())) {}

std::vector<RowBuilder> RowReader::parse_blocks(const Vocabularies& vocabularies, bool admits_new_ids) {
  std::vector<RowBuilder> builders;
  std::exception_ptr unreadable;  // waits for the errors of the lines before it
  try {
    while (builders.size() < blocks_.size() && source_->next(blocks_[builders.size()])) {
      builders.emplace_back(schema_, options_, source_->name(), vocabularies, admits_new_ids);
    }
  } catch (const InputError&) {
    unreadable = std::current_exception();
  }
  pool_.run(std::ssize(builders), [&](Index block, int) { layout_.parse(blocks_[block], builders[block]); });
  if (unreadable) std::rethrow_exception(unreadable);
  return builders;
}

bool RowReader::read_some(Dataset& rows, const Vocabularies& vocabularies) {
  const std::vector<RowBuilder> builders = parse_blocks(vocabularies, false);
  for (const RowBuilder& builder : builders) rows.append(builder.rows());
  return !builders.empty();
}

Dataset RowReader::read_all(const Vocabularies& vocabularies) {
  Dataset rows(schema_);
  while (read_some(rows, vocabularies)) {
  }
  return rows;
}

bool RowReader::read_some_and_admit(Dataset& rows, Vocabularies& vocabularies) {
  std::vector<RowBuilder> builders = parse_blocks(vocabularies, true);
  for (RowBuilder& builder : builders) {
    builder.admit(vocabularies);
    rows.append(builder.rows());
  }
  return !builders.empty();
}

Dataset RowReader::read_all_and_admit(Vocabularies& vocabularies) {
  Dataset rows(schema_);
  while (read_some_and_admit(rows, vocabularies)) {
  }
  return rows;
}

void require_readable_format(const Path& path, const std::string& format) {
  const bool compressed = path.extension() == ".gz" || path.extension() == ".zst";
  const std::string extension = (compressed ? path.stem() : path).extension().string();
  const bool other = extension == ".csv" || extension == ".jsonl" || extension == ".parquet";
  if (format == "dien" || (format.empty() && !other)) return;
  throw InputError(
      fmt::format("{}: the format is {}, and this version of din reads only the dien layout.\n  Write the "
                  "rows in that layout (docs/data.md). If they are in it, name the format: dien.",
                  path.string(), quote(format.empty() ? extension.substr(1) : format)));
}

}  // namespace din
