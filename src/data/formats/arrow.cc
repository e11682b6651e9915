#include <absl/time/time.h>
#include <fmt/format.h>
#include <simdjson.h>

#include <charconv>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>

#include "core/log.h"
#include "data/formats/nested.h"
#include "data/formats/readers.h"
#include "io/bytes.h"

namespace din {
namespace {

template <class T>
T value_at(const ArrowArray& array, Index at, int buffer = 1) {
  T value;
  std::memcpy(&value, static_cast<const char*>(array.buffers[buffer]) + at * sizeof(T), sizeof(T));
  return value;
}

bool bit_at(const ArrowArray& array, Index at, int buffer) {
  return (value_at<std::uint8_t>(array, at / 8, buffer) >> at % 8 & 1) != 0;
}

/// Calls `use(T{})` for the integer type of an Arrow format letter.
template <class Use>
auto with_integer_type(char letter, const Use& use) {
  const auto either = [&](auto signed_type) {
    return letter >= 'a' ? use(signed_type) : use(std::make_unsigned_t<decltype(signed_type)>{});
  };
  if (letter == 'c' || letter == 'C') return either(std::int8_t{});
  if (letter == 's' || letter == 'S') return either(std::int16_t{});
  return letter == 'i' || letter == 'I' ? either(std::int32_t{}) : either(std::int64_t{});
}

/// A float that is too large to be an exact integer gets an exponent, by which it is known as a rounded id.
template <class Float>
Cell cell_of_float(Float value, Record& record) {
  if (std::isnan(value)) return {};
  const bool exact = std::abs(value) < std::ldexp(Float{1}, std::numeric_limits<Float>::digits);
  if (!exact && std::abs(value) < 1e9F) return Cell(record.keep(fmt::format("{:.0f}{}", value, kRoundedMark)));
  std::array<char, 400> text;
  char* end =
      std::to_chars(text.begin(), text.end(), value, exact ? std::chars_format::fixed : std::chars_format::scientific)
          .ptr;
  return Cell(record.keep({text.data(), end}));
}

/// Prints an integer in two's complement, whose lowest word comes first, and spoils the words in doing so.
std::string integer_text(std::span<std::uint32_t> words, std::size_t least_digits) {
  constexpr std::uint64_t kBillion = 1'000'000'000;
  const bool is_negative = words.back() >> 31 != 0;
  bool carries = true;
  for (std::uint32_t& word : is_negative ? words : words.first(0)) {
    word = ~word + (carries ? 1 : 0);
    carries = carries && word == 0;
  }
  std::string digits;
  while (std::any_of(words.begin(), words.end(), [](std::uint32_t word) { return word != 0; })) {
    std::uint64_t rest = 0;
    for (auto word = words.rbegin(); word != words.rend(); ++word) {
      rest = rest << 32 | *word;
      *word = static_cast<std::uint32_t>(rest / kBillion);
      rest %= kBillion;
    }
    digits.insert(0, fmt::format("{:09}", rest));
  }
  digits.erase(0, digits.find_first_not_of('0'));
  return fmt::format("{}{:0>{}}", is_negative ? "-" : "", digits, least_digits);
}

float half_float(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  const float special = fraction == 0 ? INFINITY : NAN;
  const float size =
      exponent == 31 ? special : std::ldexp(exponent == 0 ? 2 * fraction : 1024 + fraction, exponent - 25);
  return bits >> 15 != 0 ? -size : size;
}

/// Returns whether the `count` values from `at` on equal the `count` before them. None is null.
using RepeatTest = bool (*)(const ArrowArray& array, Index at, Index count);

template <class Value>
bool values_repeat(const ArrowArray& array, Index at, Index count) {
  const char* values = static_cast<const char*>(array.buffers[1]) + at * sizeof(Value);
  return std::memcmp(values - count * sizeof(Value), values, count * sizeof(Value)) == 0;
}

template <class Offset>
bool texts_repeat(const ArrowArray& array, Index at, Index count) {
  const Index start = value_at<Offset>(array, at);
  const Index bytes = start - value_at<Offset>(array, at - count);
  for (Index end = at + 1; end <= at + count; ++end) {
    if (value_at<Offset>(array, end) - value_at<Offset>(array, end - count) != bytes) return false;
  }
  const char* text = static_cast<const char*>(array.buffers[2]) + start;
  return std::equal(text - bytes, text, text);
}

/// Returns null for the rarer types, whose repeats are then read again.
RepeatTest repeat_test(const ArrowSchema& type) {
  const std::string_view format = type.format;
  if (type.dictionary != nullptr) return nullptr;
  if (format == "i" || format == "I" || format == "f") return values_repeat<std::int32_t>;
  if (format == "l" || format == "L" || format == "g") return values_repeat<std::int64_t>;
  if (format == "u") return texts_repeat<std::int32_t>;
  return format == "U" ? texts_repeat<std::int64_t> : nullptr;
}

/// Turns the values of one column into cells, with the text that they would have in a CSV file.
class ArrowColumn {
 public:
  /// Fills a run of cells with the values from row `first` on.
  class Read {
   public:
    Read() = default;
    /// `cell_at(array, at, record)` gives one cell. There `at` includes the array's offset, and the value is not null.
    /// It is compiled into the loop, so a list costs one indirect call.
    template <std::invocable<const ArrowArray&, Index, Record&> CellAt>
    Read(CellAt cell_at)  // NOLINT(google-explicit-constructor)
        : fill_([cell_at = std::move(cell_at)](const ArrowArray& array, Index first, std::span<Cell> cells,
                                               Record& record) {
            const bool may_be_null = array.n_buffers == 0 || array.buffers[0] != nullptr;
            Index at = array.offset + first;
            for (Cell& cell : cells) {
              const bool is_null = may_be_null && (array.n_buffers == 0 || !bit_at(array, at, 0));
              cell = is_null ? Cell() : cell_at(array, at, record);
              ++at;
            }
          }) {}

    explicit operator bool() const { return fill_ != nullptr; }
    void operator()(const ArrowArray& array, Index first, std::span<Cell> cells, Record& record) const {
      fill_(array, first, cells, record);
    }

   private:
    std::function<void(const ArrowArray&, Index, std::span<Cell>, Record&)> fill_;
  };

  ArrowColumn(const ArrowSchema& type, const FileSyntax& syntax, std::size_t column, int depth = 0,
              bool is_by_row = true) {
    const std::string_view format = type.format;
    if (type.dictionary != nullptr) {
      read_ = dictionary_reader(format[0], ArrowColumn(*type.dictionary, syntax, column, depth, false));
    } else if ((format == "+l" || format == "+L" || format == "+vl" || format == "+vL" || format.starts_with("+w:")) &&
               depth < kDeepestList) {
      read_ = list_reader(format, ArrowColumn(*type.children[0], syntax, column, depth + 1, false), column,
                          is_by_row ? repeat_test(*type.children[0]) : nullptr);
    } else if (format.size() == 1 && std::strchr("fgcCsSiIlL", format[0]) != nullptr &&
               syntax.takes_typed_numbers(column, depth)) {
      read_ = number_reader(format[0]);
    } else if (format == "f" && syntax.columns[column].widens_floats) {
      read_ = [](const ArrowArray& array, Index at, Record& record) {
        return float_cell(value_at<float>(array, at), record);
      };
    } else {
      read_ = scalar_reader(format, column);
    }
    if (read_) return;
    throw InputError(
        fmt::format("{}: the column {} has a type that din does not read (Arrow's {}).\n  Store it as integers, floats "
                    "or text, or as lists of those.",
                    syntax.name, quote(syntax.columns[column].name), quote(format)));
  }

  void read(const ArrowArray& array, Index row, Cell& cell, Record& record) const {
    read_(array, row, {&cell, 1}, record);
  }

 private:
  static Read number_reader(char format) {
    const auto reader_of = [](auto type) -> Read {
      return [](const ArrowArray& array, Index at, Record& record) {
        return number_cell(static_cast<double>(value_at<decltype(type)>(array, at)), record);
      };
    };
    if (format == 'f') return reader_of(float{});
    return format == 'g' ? reader_of(double{}) : with_integer_type(format, reader_of);
  }

  static Read dictionary_reader(char index_type, const ArrowColumn& values) {
    return with_integer_type(index_type, [&](auto type) -> Read {
      return [values](const ArrowArray& array, Index at, Record& record) {
        Cell cell;
        values.read(*array.dictionary, static_cast<Index>(value_at<decltype(type)>(array, at)), cell, record);
        return cell;
      };
    });
  }

  static Read list_reader(std::string_view format, const ArrowColumn& items, std::size_t column, RepeatTest repeats) {
    const Index fixed = format[1] == 'w' ? std::atoll(format.data() + 3) : -1;
    return [=, large = format.back() == 'L', is_view = format[1] == 'v'](const ArrowArray& array, Index at,
                                                                         Record& record) {
      const auto offset = [&](Index row) -> Index {
        return fixed >= 0 ? row * fixed
               : large    ? value_at<std::int64_t>(array, row)
                          : value_at<std::int32_t>(array, row);
      };
      const Index first = offset(at);
      Index length = 0;
      if (is_view) {
        length = large ? value_at<std::int64_t>(array, at, 2) : value_at<std::int32_t>(array, at, 2);
      } else {
        length = offset(at + 1) - first;
      }
      const std::span<Cell> cells = record.new_list(length, column);
      items.read_(*array.children[0], first, cells, record);
      const bool follows_as_long_a_list = !is_view && at > array.offset && first - offset(at - 1) == length;
      const ArrowArray& values = *array.children[0];
      return Cell::list(cells, follows_as_long_a_list && repeats != nullptr && values.null_count == 0 && length > 0 &&
                                   repeats(values, values.offset + first, length));
    };
  }

  template <class Offset>
  static std::string_view bytes_at(const ArrowArray& array, Index at) {
    const auto* bytes = static_cast<const char*>(array.buffers[2]);
    return {bytes + value_at<Offset>(array, at), bytes + value_at<Offset>(array, at + 1)};
  }

  /// Sixteen bytes: the length, and then the text itself, or a prefix, a buffer and an offset.
  static std::string_view view_at(const ArrowArray& array, Index at) {
    const auto view = value_at<std::array<std::int32_t, 4>>(array, at);
    const char* bytes = view[0] <= 12 ? static_cast<const char*>(array.buffers[1]) + 16 * at + 4
                                      : static_cast<const char*>(array.buffers[2 + view[2]]) + view[3];
    return {bytes, static_cast<std::size_t>(view[0])};
  }

  template <auto find>
  static Read text_reader(bool is_binary, std::size_t column) {
    return [=](const ArrowArray& array, Index at, Record& record) {
      const std::string_view text = find(array, at);
      if (text.size() > TextSource::kLongestLine || (is_binary && !simdjson::validate_utf8(text)))
        refuse_bytes(record, column);
      return Cell(text);
    };
  }

  static Read text_reader(std::string_view format, std::size_t column) {
    const bool is_binary = format.find_first_of("zZ") != format.npos;
    if (format[0] == 'v') return text_reader<view_at>(is_binary, column);
    return format[0] >= 'a' ? text_reader<bytes_at<std::int32_t>>(is_binary, column)
                            : text_reader<bytes_at<std::int64_t>>(is_binary, column);
  }

  [[noreturn]] static void refuse_bytes(const Record& record, std::size_t column) {
    record.refuse(fmt::format("{} holds bytes that are not UTF-8 text of at most {}", record.name(column),
                              describe_bytes(TextSource::kLongestLine)),
                  "Store it as text.");
  }

  static Read time_reader(std::string_view format) {
    return [days = format == "tdD", unit = format[2]](const ArrowArray& array, Index at, Record& record) {
      const std::int64_t count =
          days ? std::int64_t{86'400} * value_at<std::int32_t>(array, at) : value_at<std::int64_t>(array, at);
      const absl::Time time = unit == 'm'   ? absl::FromUnixMillis(count)
                              : unit == 'u' ? absl::FromUnixMicros(count)
                              : unit == 'n' ? absl::FromUnixNanos(count)
                                            : absl::FromUnixSeconds(count);
      return Cell(record.keep(absl::FormatTime("%Y-%m-%dT%H:%M:%E*SZ", time, absl::UTCTimeZone())));
    };
  }

  /// Parquet stores a UUID as its 16 bytes.
  static Cell uuid_at(const ArrowArray& array, Index at, Record& record) {
    std::string text = fmt::format("{:02x}", fmt::join(value_at<std::array<std::uint8_t, 16>>(array, at), ""));
    for (const std::size_t dash : {8, 13, 18, 23}) text.insert(dash, "-");
    return Cell(record.keep(text));
  }

  /// The format is "d:PRECISION,SCALE", with ",BITS" unless those are 128.
  static Read decimal_reader(std::string_view format) {
    const int scale = std::atoi(format.data() + format.find(',') + 1);
    const int bits =
        std::count(format.begin(), format.end(), ',') > 1 ? std::atoi(format.data() + format.rfind(',') + 1) : 128;
    if (scale < 0) return {};
    return [scale, count = bits / 32](const ArrowArray& array, Index at, Record& record) {
      std::array<std::uint32_t, 8> words{};
      for (int word = 0; word < count; ++word) words.at(word) = value_at<std::uint32_t>(array, at * count + word);
      std::string text = integer_text(std::span(words).first(count), scale + 1);
      text.insert(text.size() - scale, ".");
      text.erase(text.find_last_not_of('0') + 1);
      return Cell(record.keep(std::string_view(text).substr(0, text.size() - (text.ends_with('.') ? 1 : 0))));
    };
  }

  static Read scalar_reader(std::string_view format, std::size_t column) {
    const auto is_letter_of = [&](std::string_view letters) {
      return format.size() == 1 && letters.find(format[0]) != letters.npos;
    };
    if (is_letter_of("uUzZ") || format == "vu" || format == "vz") return text_reader(format, column);
    if (format.starts_with("ts") || format.starts_with("td")) return time_reader(format);
    if (format.starts_with("d:")) return decimal_reader(format);
    if (format == "w:16") return uuid_at;
    if (format == "e")
      return [](const ArrowArray& array, Index at, Record& record) {
        return cell_of_float(half_float(value_at<std::uint16_t>(array, at)), record);
      };
    if (format == "n") return [](const ArrowArray&, Index, Record&) { return Cell(); };
    if (format == "b")
      return [](const ArrowArray& array, Index at, Record&) { return Cell(bit_at(array, at, 1) ? "true" : "false"); };
    if (format == "f")
      return [](const ArrowArray& array, Index at, Record& record) {
        return cell_of_float(value_at<float>(array, at), record);
      };
    if (format == "g")
      return [](const ArrowArray& array, Index at, Record& record) {
        return float_cell(value_at<double>(array, at), record);
      };
    if (!is_letter_of("cCsSiIlL")) return {};
    return with_integer_type(format[0], [](auto type) -> Read {
      return [](const ArrowArray& array, Index at, Record& record) {
        return Cell(record.keep_digits(value_at<decltype(type)>(array, at)));
      };
    });
  }

  Read read_;
};

/// A column of structs, maps or lists of structs, or one value within it.
class ArrowBranch {
 public:
  static NestedRow::Kind kind_of(const ArrowSchema& type) {
    const std::string_view format = type.format;
    if (format == "+s") return NestedRow::kObject;
    const bool is_list = format == "+l" || format == "+L" || format == "+m";
    return is_list && std::string_view(type.children[0]->format) == "+s" ? NestedRow::kList : NestedRow::kValue;
  }

  /// Adds a value of that type which has all members, and one object in each list.
  static void outline(const ArrowSchema& type, NestedRow& row, const std::string& file, int depth = 0) {
    const char* key = type.name != nullptr ? type.name : "";
    if (kind_of(type) == NestedRow::kValue) return row.add_value(key, {});
    if (depth == kDeepestNesting)
      throw InputError(
          fmt::format("{}: it nests structs and lists more than {} deep.\n  Flatten it.", file, kDeepestNesting));
    row.add(key, kind_of(type), [&] {
      for (const ArrowSchema* child : std::span(type.children, type.n_children)) outline(*child, row, file, depth + 1);
    });
  }

  /// It has only the members that `row` may want. `column` is one of those, for messages, and `syntax` takes no typed
  /// numbers.
  ArrowBranch(const ArrowSchema& type, int place, const NestedRow& row, const FileSyntax& syntax, std::size_t column)
      : key_(type.name != nullptr ? type.name : ""),
        place_(place),
        kind_(kind_of(type)),
        is_large_(std::string_view(type.format) == "+L") {
    if (kind_ == NestedRow::kValue) value_.emplace(type, syntax, column, 0, false);
    for (int child = 0; kind_ != NestedRow::kValue && child < type.n_children; ++child) {
      const ArrowSchema& own = *type.children[child];
      if (kind_ == NestedRow::kList || key_ == "value" || row.may_be_wanted(own.name))
        items_.emplace_back(own, child, row, syntax, column);
    }
  }

  /// Adds the value that `parent`'s child has in that row.
  void add_to(NestedRow& nested, const ArrowArray& parent, Index row, Record& record) const {
    const ArrowArray& array = *parent.children[place_];
    const Index at = array.offset + row;
    if (value_ || (array.buffers[0] != nullptr && !bit_at(array, at, 0))) {
      Cell cell;
      if (value_) value_->read(array, row, cell, record);
      return nested.add_value(key_, cell);
    }
    const auto offset = [&](Index own) -> Index {
      return is_large_ ? value_at<std::int64_t>(array, own) : value_at<std::int32_t>(array, own);
    };
    nested.add(key_, kind_, [&] {
      const auto [first, end] =
          kind_ == NestedRow::kList ? std::pair(offset(at), offset(at + 1)) : std::pair(at, at + 1);
      for (Index item = first; item < end; ++item) {
        for (const ArrowBranch& branch : items_) branch.add_to(nested, array, item, record);
      }
    });
  }

 private:
  std::string key_;
  int place_;  // among its parent's children
  NestedRow::Kind kind_;
  bool is_large_;
  std::optional<ArrowColumn> value_;
  std::vector<ArrowBranch> items_;
};

struct ArrowLayout {
  FileSyntax syntax;
  std::vector<std::tuple<std::size_t, int, ArrowColumn>> columns;  // as wanted, as stored, and its reader
  std::map<int, ArrowBranch> branches;                             // by their places

  void parse(const ArrowArray& batch, Index first_row, RecordSink& sink) const {
    Record record(syntax);
    NestedRow nested(syntax);
    for (Index row = 0; row < batch.length; ++row) {
      sink.offer_events(record, first_row + row, [&] {
        for (const auto& [column, place, reader] : columns)
          reader.read(*batch.children[place], batch.offset + row, record.cells[column], record);
        nested.clear();
        for (const auto& [place, branch] : branches) branch.add_to(nested, batch, batch.offset + row, record);
        nested.give_events(record, sink);
      });
    }
  }
};

class ArrowSource : public RecordSource {
 public:
  ArrowSource(const ArrowArrayStream& stream, FileSyntax syntax) : RecordSource(syntax.name) {
    static_cast<ArrowArrayStream&>(stream_) = stream;
    ArrowOwner<ArrowSchema> schema;
    check(stream_.get_schema(&stream_, &schema));
    syntax.has_lines = false;
    NestedRow nested(syntax);
    for (const ArrowSchema* field : std::span(schema.children, schema.n_children)) {
      header_.names.emplace_back(field->name);
      if (ArrowBranch::kind_of(*field) != NestedRow::kValue) ArrowBranch::outline(*field, nested, name_);
    }
    nested.list_paths(header_.paths);
    layout_->syntax = syntax;
    // A file without nested columns is refused as any flat one is.
    for (WantedColumn& column : syntax.columns) {
      column.required &= header_.paths.empty();
      column.depth_of_typed_numbers = -1;
    }
    header_.places = match_columns(header_.names, syntax.columns, name_).places;
    for (std::size_t column = 0; column < header_.places.size(); ++column) {
      const WantedColumn& wanted = layout_->syntax.columns[column];
      int& place = header_.places[column];
      if (place >= 0) {
        layout_->columns.emplace_back(
            column, place, ArrowColumn(*schema.children[place], layout_->syntax, column, 0, header_.paths.empty()));
      } else if (place = place_of_path(header_, wanted.name); place >= 0) {
        layout_->branches.try_emplace(place, *schema.children[place], place, nested, syntax, column);
      } else if (wanted.required) {
        refuse_missing_path(name_, wanted.name, header_, kRenameColumn);
      }
    }
  }

  std::unique_ptr<RecordBlock> next() override {
    auto batch = std::make_unique<ArrowOwner<ArrowArray>>();
    check(stream_.get_next(&stream_, batch.get()));
    if (batch->release == nullptr) return nullptr;
    const Index first_row = std::exchange(row_, row_ + batch->length);
    return make_block([layout = layout_, batch = std::move(batch), first_row](RecordSink& sink) {
      layout->parse(*batch, first_row, sink);
    });
  }

 private:
  void check(int status) {
    if (status == 0) return;
    const char* reason = stream_.get_last_error(&stream_);
    refuse_damaged_file(name_, reason != nullptr ? reason : std::strerror(status));
  }

  ArrowOwner<ArrowArrayStream> stream_;
  std::shared_ptr<ArrowLayout> layout_ = std::make_shared<ArrowLayout>();
  Index row_ = 1;
};

}  // namespace

Cell float_cell(double value, Record& record) { return cell_of_float(value, record); }

Cell number_cell(double value, Record& record) {
  return std::abs(value) <= std::numeric_limits<float>::max() ? Cell::typed_number(value) : float_cell(value, record);
}

std::unique_ptr<RecordSource> open_arrow(const ArrowArrayStream& stream, FileSyntax syntax) {
  return std::make_unique<ArrowSource>(stream, std::move(syntax));
}

}  // namespace din
