#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_nested.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <arrow/table_builder.h>
#include <parquet/arrow/writer.h>
#include <parquet/exception.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "data/formats/parquet/module.h"

namespace {

using din::ResultColumn;

/// Holds what the writer has produced until the engine takes it.
class Spool : public arrow::io::OutputStream {
 public:
  arrow::Status Write(const void* data, std::int64_t size) override {
    bytes_.append(static_cast<const char*>(data), size);
    written_ += size;
    return arrow::Status::OK();
  }
  arrow::Result<std::int64_t> Tell() const override { return written_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

  std::string take() { return std::exchange(bytes_, ""); }

 private:
  std::string bytes_;
  std::int64_t written_ = 0;
};

class ParquetEncoder : public din::Encoder {
 public:
  explicit ParquetEncoder(din::ResultColumns columns) : columns_(std::move(columns)) {
    arrow::FieldVector fields;
    for (const auto& [name, kind, depth] : columns_) {
      std::shared_ptr<arrow::DataType> type = std::array{arrow::int64(), arrow::float32(), arrow::utf8()}[kind];
      for (int level = 0; level < depth; ++level) type = arrow::list(type);
      fields.push_back(arrow::field(name, type));
    }
    const auto schema = arrow::schema(fields);
    const auto properties = parquet::WriterProperties::Builder()
                                .compression(arrow::Compression::SNAPPY)
                                ->max_row_group_length(1 << 18)
                                ->build();
    PARQUET_ASSIGN_OR_THROW(rows_, arrow::RecordBatchBuilder::Make(schema, arrow::default_memory_pool()));
    PARQUET_ASSIGN_OR_THROW(
        writer_, parquet::arrow::FileWriter::Open(*schema, arrow::default_memory_pool(), spool_, properties));
  }

  void add(std::string_view cells, std::string& bytes) override {
    while (!cells.empty()) {
      for (int column = 0; column < std::ssize(columns_); ++column)
        PARQUET_THROW_NOT_OK(append(column, din::PackedCell::take_from(cells).text));
    }
    PARQUET_ASSIGN_OR_THROW(const auto batch, rows_->Flush());
    PARQUET_THROW_NOT_OK(writer_->WriteRecordBatch(*batch));
    bytes += spool_->take();
  }

  void finish(std::string& bytes) override {
    PARQUET_THROW_NOT_OK(writer_->Close());
    bytes += spool_->take();
  }

 private:
  template <class Builder>
  arrow::Status append_number(int column, std::string_view text) {
    typename Builder::value_type number{};
    std::from_chars(text.data(), text.data() + text.size(), number);
    return rows_->GetFieldAs<Builder>(column)->Append(number);
  }

  static arrow::Status append_json(const nlohmann::json& value, arrow::ArrayBuilder& builder) {
    if (value.is_null()) return builder.AppendNull();
    if (value.is_string())
      return dynamic_cast<arrow::StringBuilder&>(builder).Append(value.get_ref<const std::string&>());
    if (value.is_number()) return dynamic_cast<arrow::FloatBuilder&>(builder).Append(value.get<float>());
    auto& list = dynamic_cast<arrow::ListBuilder&>(builder);
    ARROW_RETURN_NOT_OK(list.Append());
    for (const nlohmann::json& item : value) ARROW_RETURN_NOT_OK(append_json(item, *list.value_builder()));
    return arrow::Status::OK();
  }

  arrow::Status append(int column, std::string_view text) {
    if (text.empty()) return rows_->GetField(column)->AppendNull();
    if (columns_[column].depth > 0) return append_json(nlohmann::json::parse(text), *rows_->GetField(column));
    if (columns_[column].kind == ResultColumn::kInteger) return append_number<arrow::Int64Builder>(column, text);
    if (columns_[column].kind == ResultColumn::kFloat) return append_number<arrow::FloatBuilder>(column, text);
    return rows_->GetFieldAs<arrow::StringBuilder>(column)->Append(text);
  }

  din::ResultColumns columns_;
  std::shared_ptr<Spool> spool_ = std::make_shared<Spool>();
  std::unique_ptr<arrow::RecordBatchBuilder> rows_;
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
};

}  // namespace

din::Encoder* din_encode_parquet_v2(const din::ResultColumns* columns) { return new ParquetEncoder(*columns); }
