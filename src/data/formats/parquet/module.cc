#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/io/file.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/reader.h>
#include <parquet/column_page.h>
#include <parquet/column_reader.h>
#include <parquet/metadata.h>
#include <parquet/size_statistics.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "data/formats/parquet/module.h"

namespace {

/// One row group at a time: Arrow cannot join the dictionaries of a list column across groups.
class RowGroups : public arrow::RecordBatchReader {
 public:
  arrow::Status open(int descriptor, const char* wanted) {
    ARROW_ASSIGN_OR_RAISE(const auto file, arrow::io::ReadableFile::Open(descriptor));
    parquet::ReaderProperties properties;
    properties.enable_buffered_stream();  // a row group may be larger than memory
    properties.set_buffer_size(1 << 20);
    properties.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties conversion;
    conversion.set_pre_buffer(false);
    conversion.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);  // Nanoseconds would wrap round after 2262.
    conversion.set_arrow_extensions_enabled(false);
    parquet::arrow::FileReaderBuilder builder;
    ARROW_RETURN_NOT_OK(builder.Open(file, properties));
    ARROW_ASSIGN_OR_RAISE(file_, builder.properties(conversion)->Build());
    metadata_ = file_->parquet_reader()->metadata();
    const parquet::SchemaDescriptor& stored = *metadata_->schema();
    for (int leaf = 0; leaf < stored.num_columns(); ++leaf) {
      if (wanted == nullptr || wanted[stored.group_node()->FieldIndex(*stored.GetColumnRoot(leaf))] != 0)
        leaves_.push_back(leaf);
    }
    ARROW_ASSIGN_OR_RAISE(group_, file_->GetRecordBatchReader({}, leaves_));
    schema_ = group_->schema();
    return arrow::Status::OK();
  }

  std::shared_ptr<arrow::Schema> schema() const override { return schema_; }

  arrow::Status ReadNext(std::shared_ptr<arrow::RecordBatch>* batch) override try {
    ARROW_RETURN_NOT_OK(group_->ReadNext(batch));
    while (*batch == nullptr && next_group_ < metadata_->num_row_groups()) {
      file_->set_batch_size(rows_for_a_block(next_group_));
      ARROW_ASSIGN_OR_RAISE(group_, file_->GetRecordBatchReader({next_group_++}, leaves_));
      ARROW_RETURN_NOT_OK(group_->ReadNext(batch));
    }
    return *batch != nullptr ? (*batch)->ValidateFull() : arrow::Status::OK();  // the engine trusts offsets and text
  } catch (const std::exception& failure) {
    return arrow::Status::IOError(failure.what());
  }

 private:
  /// A batch is bounded in rows, in values, and in bytes once they are decoded.
  std::int64_t rows_for_a_block(int index) const {
    constexpr double kValuesInCache = 2e4;  // So many are still in the core's cache when they are parsed.
    const std::unique_ptr<parquet::RowGroupMetaData> group = metadata_->RowGroup(index);
    double values = 1;
    double bytes = 1;
    for (const int leaf : leaves_) {
      const auto count = static_cast<double>(group->ColumnChunk(leaf)->num_values());
      values += count;
      bytes += std::max(static_cast<double>(group->ColumnChunk(leaf)->total_uncompressed_size()),
                        count * longest_shared_value(index, leaf));
    }
    const double share = std::min(kValuesInCache / values, 4e6 / bytes);
    return static_cast<std::int64_t>(std::clamp(share * static_cast<double>(group->num_rows()), 1.0, 4096.0));
  }

  /// Returns the most bytes that one value of a text column can take in memory while it takes next to none in the file.
  double longest_shared_value(int group, int leaf) const {
    if (metadata_->schema()->Column(leaf)->physical_type() != parquet::Type::BYTE_ARRAY) return 0;
    const std::unique_ptr<parquet::PageReader> pages =
        file_->parquet_reader()->RowGroup(group)->GetColumnPageReader(leaf);
    const std::shared_ptr<parquet::Page> page = pages->NextPage();
    if (!page) return 0;
    if (page->type() != parquet::PageType::DICTIONARY_PAGE) {
      const auto& data = static_cast<const parquet::DataPage&>(*page);
      if (data.encoding() != parquet::Encoding::DELTA_BYTE_ARRAY) return 0;
      const std::shared_ptr<parquet::SizeStatistics> sizes =
          metadata_->RowGroup(group)->ColumnChunk(leaf)->size_statistics();
      const auto count = static_cast<double>(metadata_->RowGroup(group)->ColumnChunk(leaf)->num_values());
      return sizes ? static_cast<double>(sizes->unencoded_byte_array_data_bytes.value_or(0)) / std::max(count, 1.0) : 0;
    }
    std::uint32_t longest = 0;
    std::uint32_t length = 0;  // Each entry of a dictionary starts with its length.
    for (std::int64_t at = 0; at + 4 <= page->size(); at += std::int64_t{4} + length) {
      std::memcpy(&length, page->data() + at, sizeof length);
      longest = std::max(longest, length);
    }
    return longest;
  }

  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::shared_ptr<parquet::FileMetaData> metadata_;
  std::shared_ptr<arrow::Schema> schema_;
  std::vector<int> leaves_;
  std::unique_ptr<arrow::RecordBatchReader> group_;
  int next_group_ = 0;
};

}  // namespace

bool din_open_parquet_v1(int descriptor, const char* wanted, ArrowArrayStream* stream, char* error,
                         std::size_t error_size) try {
  auto reader = std::make_shared<RowGroups>();
  arrow::Status status = reader->open(descriptor, wanted);
  if (status.ok()) status = arrow::ExportRecordBatchReader(std::move(reader), stream);
  std::snprintf(error, error_size, "%s", status.message().c_str());
  return status.ok();
} catch (const std::exception& failure) {
  std::snprintf(error, error_size, "%s", failure.what());
  return false;
}
