// The models of models/model.cc once more, in ONNX's standard operations. Those have no packed lists, so within the
// graph a history is [B, T, W], with zeros before its first event.
#include "serve/onnx/export.h"

#include <cmath>

#include <fmt/format.h>

#include "core/log.h"
#include "device/device.h"
#include "serve/flat_inputs.h"
#include "serve/onnx/forest.h"

namespace din {
namespace {

using Name = OnnxGraph::Name;
using Names = OnnxGraph::Names;
using Integers = OnnxGraph::Integers;

class Exporter : OnnxGraph {
 public:
  Exporter(const LoadedModel& model, const Path& path, bool external_data)
      : OnnxGraph(path, external_data), model_(model), spec_(model.config.model), layout_(model) {}

  std::string run() {
    const Schema& schema = model_.config.schema;
    const std::span singles(layout_.singles);
    Names parts = embed(singles.first(schema.features.size()), "rows");
    for (std::size_t index = 0; index < schema.histories.size(); ++index) {
      const HistorySpec& history = schema.histories[index];
      add_history(history, layout_.histories[index],
                  singles.subspan(schema.first_target(index), history.targets.size()), parts);
    }
    Name x = join(parts);
    for (std::size_t layer = 0; layer < spec_.head.widths.size(); ++layer)
      x = activate(fmt::format("head.activations.{}.", layer), dense(fmt::format("head.layers.{}.", layer), x));
    x = op("Add", {dense(fmt::format("head.layers.{}.", spec_.head.widths.size()), x),
                   number(model_.network.logit_correction())});
    for (const Name& margin : residuals_) x = op("Add", {x, margin});
    std::string inputs = fmt::to_string(fmt::join(described_, ""));
    save(op("Sigmoid", {op("Squeeze", {x, integers({1})})}),
         {{"din.version", "1"}, {"din.inputs", inputs}, {"din.checksum", model_.file.stored_checksum()}});
    return inputs;
  }

 private:
  /// Lists side by side, each ending at T.
  struct Padding {
    Name picks;   // [L, T]: one more than each position's place among the values, or 0
    Name exists;  // [L, T, 1]
    Name mask;    // the same as floats
  };

  Name saved(const std::string& name) { return weight(model_.file.tensors().at(name)); }
  Name join(const Names& parts) { return op("Concat", parts, {{"axis", -1}}); }
  Name unsqueeze(const Name& x, Index axis) { return op("Unsqueeze", {x, integers({axis})}); }
  Name floats(const Name& x) { return op("Cast", {x}, {{"to", onnx::TensorProto::FLOAT}}); }
  Name slice(const Name& x, Index begin, Index end, Index axis) {
    return op("Slice", {x, integers({begin}), integers({end}), integers({axis})});
  }
  Name sum_lists(const Name& x) { return op("ReduceSum", {x, integers({1})}, {{"keepdims", 0}}); }

  Name declare(const Name& name, int type, const std::string& rows, Index width, const std::string& meaning) {
    const std::string line = fmt::format("{}  {} [{}{}]  {}\n", name,
                                         type == onnx::TensorProto::STRING   ? "string"
                                         : type == onnx::TensorProto::FLOAT  ? "float32"
                                         : type == onnx::TensorProto::DOUBLE ? "float64"
                                                                             : "int64",
                                         rows, width > 0 ? fmt::format(", {}", width) : "", meaning);
    if (std::find(described_.begin(), described_.end(), line) == described_.end()) described_.push_back(line);
    return input(name, type, rows, width);
  }

  Name dense(const std::string& scope, const Name& x) {
    const Name product = op("MatMul", {x, op("Transpose", {saved(scope + "weight")})});
    return model_.file.tensors().contains(scope + "bias") ? op("Add", {product, saved(scope + "bias")}) : product;
  }

  Name prelu(const std::string& scope, const Name& x) { return op("PRelu", {x, saved(scope + "weight")}); }

  Name activate(const std::string& scope, const Name& x) {
    if (spec_.head.activation == Activation::kPrelu) return prelu(scope, x);
    if (spec_.head.activation != Activation::kDice)
      return op(spec_.head.activation == Activation::kRelu ? "Relu" : "Sigmoid", {x});
    const Name deviation = op("Sqrt", {op("Add", {saved(scope + "variance"), number(1e-8F)})});
    const Name gate = op("Sigmoid", {op("Div", {op("Sub", {x, saved(scope + "mean")}), deviation})});
    return op("Mul", {x, op("Add", {gate, op("Mul", {op("Sub", {number(1), gate}), saved(scope + "alpha")})})});
  }

  Padding padding(const Name& name, const std::string& owners, Index longest) {
    const Name offsets = declare(name, onnx::TensorProto::INT64, owners + " + 1", 0, "offsets");
    const Name ends = slice(offsets, 1, INT64_MAX, 0);
    const Name lengths = op("Min", {op("Sub", {ends, slice(offsets, 0, -1, 0)}), integer(longest)});
    const Name width = op("ReduceMax", {join({lengths, integers({1})})}, {{"keepdims", 0}});
    const Name ages = op("Range", {op("Sub", {width, integer(1)}), integer(-1), integer(-1)});
    const Name exists = op("Less", {ages, unsqueeze(lengths, 1)});
    const Name cells = unsqueeze(exists, 2);
    return {op("Where", {exists, op("Sub", {unsqueeze(ends, 1), ages}), integer(0)}), cells, floats(cells)};
  }

  Name pad(const Name& values, const Padding& lists) {
    const Name zeros = op("ConstantOfShape", {join({integers({1}), op("Shape", {values}, {{"start", 1}})})});
    return op("Gather", {op("Concat", {zeros, values}, {{"axis", 0}}), lists.picks});
  }

  /// For raw ids [n]: their rows, [n, parts].
  Name rows_of_ids(const Name& ids, const TableIndex& table) {
    std::vector<std::string> keys{""};
    Integers numbers{0};
    for (Index number = 1; number <= table.vocabulary.size(); ++number) {
      if (table.vocabulary.id(number).empty()) continue;
      keys.emplace_back(table.vocabulary.id(number));
      numbers.push_back(number);
    }
    Integers divisors{1};
    Integers firsts{0};
    for (std::size_t part = 1; part < table.sizes.size(); ++part) {
      divisors.push_back(divisors.back() * table.sizes[part - 1]);
      firsts.push_back(firsts.back() + table.sizes[part - 1]);
    }
    const Name found =
        op("LabelEncoder", {ids},
           {{"keys_strings", std::move(keys)}, {"values_int64s", std::move(numbers)}, {"default_int64", 0}});
    return op("Add", {op("Mod", {op("Div", {unsqueeze(found, 1), integers(divisors)}), integers(table.sizes)}),
                      integers(firsts)});
  }

  /// [count, parts]
  Name rows_of(const FlatColumn& flat, const std::string& count) {
    const TableIndex& table = model_.tables[flat.column.table];
    const TableSpec& spec = table.spec;
    if (!spec.hashed())
      return rows_of_ids(declare(flat.values, onnx::TensorProto::STRING, count, 0, "the ids of " + flat.column.name),
                         table);
    return declare(flat.values, onnx::TensorProto::INT64, count, spec.parts,
                   fmt::format("the hashed rows of {}: {} rows, {} parts", flat.column.name, spec.rows, spec.parts));
  }

  Name look_up(const FlatColumn& flat, const std::string& count) {
    const TableSpec& spec = model_.tables[flat.column.table].spec;
    const Name rows = rows_of(flat, count);
    Name joined;
    for (Index part = 0; part < spec.parts; ++part) {
      const Name own =
          op("Gather", {saved(Weights::tensor_name(spec)), op("Gather", {rows, integer(part)}, {{"axis", 1}})});
      joined = part == 0 ? own
               : spec.combine == Combine::kConcat
                   ? join({joined, own})
                   : op("Add", {joined, spec.combine == Combine::kMul ? op("Mul", {joined, own}) : own});
    }
    return joined;
  }

  Name encode_number(const FlatColumn& flat, const std::string& count) {
    const std::string& scope = flat.column.scope;
    const NumberSpec& spec = flat.column.number;
    Name x =
        unsqueeze(declare(flat.values, onnx::TensorProto::FLOAT, count, 0, "the numbers of " + flat.column.name), 1);
    const Name missing = op("IsNaN", {x});
    if (spec.transform == NumberTransform::kBucket) {
      const Name passed = op("ReduceSum", {floats(op("GreaterOrEqual", {x, saved(scope + "edges")})), integers({1})});
      x = floats(op("Equal", {passed, op("Range", {number(0), number(static_cast<float>(spec.buckets)), number(1)})}));
    } else {
      if (spec.transform == NumberTransform::kLog) {
        const Name size = op("Cast", {op("Abs", {x})}, {{"to", onnx::TensorProto::DOUBLE}});
        x = op("Mul", {op("Sign", {x}), floats(op("Log", {op("Add", {size, doubles({1})})}))});
      }
      const Name deviation = saved(scope + "deviation");
      x = op("Clip", {op("Div", {op("Sub", {x, saved(scope + "mean")}), deviation}), number(-NumberSpec::kFarthest),
                      number(NumberSpec::kFarthest)});
      x = op("Where", {op("Equal", {deviation, number(0)}), number(0), x});
    }
    return join({op("Where", {missing, number(0), x}), floats(missing)});
  }

  /// `words` start with the forest's.
  Name apply_forest(const FlatColumn* words) {
    const ForestFeature& feature = *words->column.forest;
    const PackedForest packed = pack_forest(feature.forest);
    Names inputs;
    for (const FlatColumn* flat = words; inputs.size() < feature.forest.columns.size(); flat += 2) {
      const int type = flat->form == FlatColumn::kNames ? onnx::TensorProto::STRING : onnx::TensorProto::DOUBLE;
      inputs.push_back(declare(flat->values, type, "rows", 0, flat->column.name + ", for a forest"));
    }
    const Name reached = walk_in_onnx(*this, feature.forest, packed, inputs);
    std::vector<double> values;
    Integers numbers;
    for (const ForestLeaf& leaf : packed.leaves) {
      values.push_back(leaf.value);
      numbers.push_back(leaf.number);
    }
    if (feature.use != ForestFeature::kLeaves)
      return floats(op(
          "Add", {op("ReduceSum", {op("Gather", {doubles(values), reached}), integers({1})}), doubles({packed.base})}));
    const Name sum =
        sum_lists(op("Gather", {saved(feature.scope + "leaves.weight"), op("Gather", {integers(numbers), reached})}));
    return feature.takes_mean ? op("Div", {sum, number(static_cast<float>(packed.trees.size()))}) : sum;
  }

  /// Each is [count, W].
  Names embed(std::span<const FlatColumn> columns, const std::string& count) {
    Names values;
    for (const FlatColumn& flat : columns) {
      if (const ForestFeature* forest = flat.column.forest.get()) {
        if (flat.column.forest_word == 0)
          (forest->use == ForestFeature::kResidual ? residuals_ : values).push_back(apply_forest(&flat));
        continue;
      }
      if (!flat.column.is_bag()) {
        values.push_back(flat.form == FlatColumn::kNumbers ? encode_number(flat, count) : look_up(flat, count));
        continue;
      }
      const Name ids = look_up(flat, flat.values + " ids");
      const Padding bags = padding(flat.offsets, count, INT32_MAX);
      const Name sum = sum_lists(pad(ids, bags));
      values.push_back(flat.column.kind == InputColumn::kSumOfIds
                           ? sum
                           : op("Div", {sum, op("Max", {sum_lists(bags.mask), number(1)})}));
    }
    return values;
  }

  /// [B, T, 1], and zero in the padding.
  Name attend(const std::string& scope, const Name& target, const Name& keys, const Padding& lists) {
    const Name query = op("Expand", {unsqueeze(target, 1), op("Shape", {keys})});
    Name x = join({query, keys, op("Sub", {query, keys}), op("Mul", {query, keys})});
    for (std::size_t layer = 0; layer <= spec_.attention.widths.size(); ++layer)
      x = dense(fmt::format("{}attention.layers.{}.", scope, layer), layer > 0 ? op("Sigmoid", {x}) : x);
    if (spec_.attention.softmax) x = op("Softmax", {op("Where", {lists.exists, x, number(-1e30F)})}, {{"axis", 1}});
    return op("Mul", {x, lists.mask});
  }

  /// The candidate's share of the next state is `base + slope * update`. Both are zero in the padding, which so keeps
  /// the state at zero.
  std::pair<Name, Name> gru(const std::string& scope, const Name& x, const Name& base, const Name& slope,
                            bool resets_state = false) {
    const Index hidden = spec_.hidden;
    const Name start = op("ConstantOfShape", {join({op("Shape", {x}, {{"end", 1}}), integers({hidden})})});
    return scan(start, {dense(scope + "input.", x), base, slope}, [&](const Name& state, const Names& step) {
      const auto third = [&](const Name& all, Index index) {
        return slice(all, index * hidden, (index + 1) * hidden, 1);
      };
      const Name from_state = dense(scope + "state.", state);
      const auto gate = [&](Index index) {
        return op("Sigmoid", {op("Add", {third(step[0], index), third(from_state, index)})});
      };
      const Name recalled = resets_state ? third(dense(scope + "state.", op("Mul", {gate(0), state})), 2)
                                         : op("Mul", {gate(0), third(from_state, 2)});
      const Name candidate = op("Tanh", {op("Add", {third(step[0], 2), recalled})});
      const Name share = op("Add", {step[1], op("Mul", {step[2], gate(1)})});
      return op("Add", {state, op("Mul", {share, op("Sub", {candidate, state})})});
    });
  }

  Name evolved_interest(const std::string& scope, const Name& target, const Name& keys, const Padding& lists) {
    const Name& one = lists.mask;
    const Name states = gru(scope + "extractor.", keys, one, op("Neg", {one})).second;
    const std::string evolver = scope + "evolver.";
    if (spec_.cell == EvolvingCell::kGru) return gru(evolver, states, one, op("Neg", {one})).first;
    const Name weights =
        attend(scope, prelu(scope + "query_activation.", dense(scope + "query.", target)), states, lists);
    if (spec_.cell == EvolvingCell::kAigru)
      return gru(evolver, op("Mul", {states, weights}), one, op("Neg", {one})).first;
    if (spec_.cell == EvolvingCell::kAlibaba) return gru(evolver, states, one, op("Sub", {weights, one}), true).first;
    const Name zero = op("Sub", {one, one});
    return (spec_.cell == EvolvingCell::kAugru ? gru(evolver, states, zero, weights)
                                               : gru(evolver, states, weights, zero))
        .first;
  }

  /// Of each event from its target, as in layers/retrieval.h: integers [B, T].
  Name distances(const HistorySpec& history, const Name& target, const Name& events, const Padding& lists) {
    const auto along_last = [&](const Name& x) { return op("ReduceSum", {x, integers({-1})}, {{"keepdims", 0}}); };
    const auto code = [&](const Name& x) {
      if (history.retrieval->type == RetrievalSpec::kLsh)
        return floats(op("Greater",
                         {op("MatMul", {x, saved("histories." + history.name + ".retrieve.projections")}), number(0)}));
      return op("Div", {x, op("Max", {op("ReduceL2", {x}, {{"axes", Integers{-1}}}), number(1e-30F)})});
    };
    const Names both{pad(code(events), lists), unsqueeze(code(target), 1)};
    if (history.retrieval->type == RetrievalSpec::kLsh) return to_integers(along_last(op("Abs", {op("Sub", both)})));
    return op("Sub", {integer(1 << 29), to_integers(op("Mul", {along_last(op("Mul", both)), number(0x1p28F)}))});
  }

  /// The `top` nearest of `lists`, in time order after the padding. An event at `kOut` is never kept.
  static constexpr Index kOut = Index{1} << 32;
  Padding nearest(Name distances, const Padding& lists, Index top) {
    const Name exists = op("Squeeze", {lists.exists, integers({2})});
    const Name is_long = op("Greater", {op("ReduceSum", {to_integers(exists), integers({1})}), integer(top)});
    distances = op("Where", {exists, op("Mul", {distances, to_integers(is_long)}), integer(kOut)});
    const Name width = op("Shape", {exists}, {{"start", 1}});
    const Name newest = op("Sub", {width, integer(1)});
    const Name ages = op("Range", {op("Squeeze", {newest}), integer(-1), integer(-1)});
    const Name count = op("Min", {width, integers({top})});
    const Name best = smallest(op("Add", {op("Mul", {distances, width}), ages}), count);
    const Name is_kept = op("Less", {best, op("Mul", {width, integer(kOut)})});
    const Name places =
        smallest(op("Where", {is_kept, op("Sub", {newest, op("Mod", {best, width})}), integer(-1)}), count);
    const Name kept = op("GreaterOrEqual", {places, integer(0)});
    const Name cells = unsqueeze(kept, 2);
    return {op("Mul", {op("GatherElements", {lists.picks, places}, {{"axis", 1}}), to_integers(kept)}), cells,
            floats(cells)};
  }

  Name category_distances(const FlatColumn& target, const FlatColumn& events, const std::string& count,
                          const Padding& lists) {
    const Name rows = rows_of(events, count);
    const Name padded = op("Gather", {op("Pad", {rows, integers({1, 0, 0, 0})}), lists.picks});
    const Name gaps = op("Abs", {op("Sub", {padded, unsqueeze(rows_of(target, "rows"), 1)})});
    const Name differs = op("Greater", {op("ReduceSum", {gaps, integers({2})}, {{"keepdims", 0}}), integer(0)});
    return op("Mul", {to_integers(differs), integer(kOut)});
  }

  void add_history(const HistorySpec& history, const FlatLayout::History& flat, std::span<const FlatColumn> targets,
                   Names& parts) {
    const std::string scope = "histories." + history.name + ".";
    const std::string count = history.name + " events";
    const std::span fields(flat.fields);
    const Name target = join(embed(targets, "rows"));
    Padding lists = padding(flat.offsets, "rows", history.max_length);
    Name keys = join(embed(fields.first(history.events.size()), count));
    if (const std::optional<RetrievalSpec>& spec = history.retrieval) {
      lists = nearest(spec->type == RetrievalSpec::kCategory
                          ? category_distances(targets[spec->field], fields[spec->field], count, lists)
                          : distances(history, target, keys, lists),
                      lists, spec->top);
    }
    if (!history.context.empty())
      keys = op("Add", {keys, dense(scope + "context.", join(embed(fields.subspan(history.events.size()), count)))});
    keys = pad(keys, lists);
    const Name total = sum_lists(keys);
    parts.insert(parts.end(), {target, total, op("Mul", {target, total})});
    if (spec_.type == ModelType::kDin)
      parts.push_back(sum_lists(op("Mul", {keys, attend(scope, target, keys, lists)})));
    if (spec_.type == ModelType::kDien) parts.push_back(evolved_interest(scope, target, keys, lists));
  }

  const LoadedModel& model_;
  const ModelSpec& spec_;
  FlatLayout layout_;
  std::vector<std::string> described_;
  Names residuals_;
};

}  // namespace

std::string export_onnx(const ExportOptions& options) {
  const Device host;
  const std::unique_ptr<LoadedModel> model = load_model(options.model, host.backends());
  const bool external = options.external_data || model->file.file().size() >= std::size_t{1} << 30;
  if (options.output == "-") throw InputError("--output must name a file, such as model.onnx.");
  require_replaceable(options.output);
  if (external) require_replaceable(options.output + ".data");
  std::string inputs = Exporter(*model, options.output, external).run();
  if (external) log_info("the weights are in {}.data, which must stay beside it", options.output);
  return inputs;
}

}  // namespace din
