// The operators of ai.onnx.ml that prepare features and present results.

#include <cmath>

#include "base/scalar.h"
#include "onnx/import.h"
#include "onnx/ops/tabular.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/reduce.h"
#include "ops/tabular.h"

namespace sardonyx::onnx {
namespace {

Val lookup(Val x, Tensor keys, bool strict = false) {
  return x.builder().add(Lookup{std::make_shared<Constant>(std::move(keys)), strict}, {x});
}

/// `fallback` is a vector of one element.
Val translate(Val x, const Tensor& keys, Val values, Val fallback) {
  require(values.dim(0) == keys.size(), "there are {} keys, but {} values", keys.size(), values.dim(0));
  require(fallback.dim(0) == 1, "the default must be one element");
  return gather(concat({values, fallback}, 0), lookup(x, keys), 0);
}

Val default_value(const Import& n, DType dtype) {
  Builder& builder = n.builder();
  if (const auto tensor = n.tensor_attr("default_tensor")) return reshape(builder.constant(tensor), {-1});
  if (dtype == DType::kString)
    return builder.constant(Tensor::of_strings({1}, {n.string_attr("default_string", "_Unused")}));
  if (is_float(dtype)) return with_rank(builder.scalar(dtype, n.float_attr("default_float", -0.0F)), 1);
  return cast(builder.ints({n.int_attr("default_int64", -1)}), dtype);
}

/// From strings to integers or back, whichever the input has.
Val map_categories(const Import& n, const Tensor& strings, const Tensor& ints) {
  const bool from_strings = n.input(0).dtype() == DType::kString;
  const Val values = n.builder().constant(from_strings ? ints : strings);
  return translate(n.input(0), from_strings ? strings : ints, values, default_value(n, values.dtype()));
}

Tensor counting(int64_t count) {
  Tensor numbers(DType::kInt64, {count});
  for (int64_t i = 0; i < count; ++i) numbers.elements<int64_t>()[static_cast<size_t>(i)] = i;
  return numbers;
}

Tensor encoder_list(const Import& n, const std::string& prefix) {
  if (const auto tensor = n.tensor_attr(prefix + "_tensor"))
    return tensor->tensor().reshaped({tensor->size()});
  if (n.has(prefix + "_strings")) return strings_tensor(n, prefix + "_strings");
  if (n.has(prefix + "_floats")) return floats_tensor(n, prefix + "_floats");
  require(n.has(prefix + "_int64s"), "it has no {}", prefix);
  return ints_tensor(n, prefix + "_int64s");
}

Val import_label_encoder(Import& n) {
  if (n.opset() < 2) {
    const Tensor classes = strings_tensor(n, "classes_strings");
    return map_categories(n, classes, counting(classes.size()));
  }
  const Val values = n.builder().constant(encoder_list(n, "values"));
  Tensor keys = encoder_list(n, "keys");
  if (keys.dtype() == DType::kFloat32 && n.input(0).dtype() == DType::kFloat64) {
    const std::span<const float> narrow = keys.elements<const float>();
    keys = Tensor::of(keys.shape(), std::vector<double>(narrow.begin(), narrow.end()));
  }
  return translate(n.input(0), keys, values, default_value(n, values.dtype()));
}

Val import_one_hot_encoder(Import& n) {
  Builder& builder = n.builder();
  const Tensor categories = strings_or_ints(n, "cats_strings", "cats_int64s");
  const int64_t count = categories.size();
  const Val x = n.input(0).dtype() == DType::kString ? n.input(0) : cast(n.input(0), DType::kInt64);
  const Val positions = lookup(x, categories, !n.flag("zeros", true));
  const auto encode = [&](Val indices) {
    const Val columns = cast(builder.constant(counting(count)), DType::kInt32);
    return cast(equal(unsqueeze(cast(indices, DType::kInt32), {indices.rank()}), columns), DType::kFloat32);
  };
  // Short rows are quicker to copy from a table than to compare.
  return count <= 64 ? gather(encode(builder.constant(counting(count + 1))), positions, 0)
                     : encode(positions);
}

/// A list with one number for all features, or one for each.
Val per_feature(Val x, const Tensor& values, std::string_view name) {
  require(values.size() == 1 || (values.size() > 0 && x.rank() > 0 && may_equal(x.dim(-1), values.size())),
          "the {} numbers of '{}' do not fit the features of {}", values.size(), name, x.type());
  const Val vector = cast(x.builder().constant(values.size() == 1 ? values.reshaped({}) : values), x.dtype());
  if (values.size() == 1) return vector;
  return checked(vector, {size_of(x, -1) - static_cast<double>(values.size())},
                 text("the input has too few features for '{}'", name));
}

Val import_scaler(Import& n) {
  Val x = n.input(0).dtype() == DType::kFloat64 ? n.input(0) : cast(n.input(0), DType::kFloat32);
  if (const Tensor offset = floats_tensor(n, "offset"); offset.size() > 0)
    x = x - per_feature(x, offset, "offset");
  if (const Tensor scale = floats_tensor(n, "scale"); scale.size() > 0)
    x = x * per_feature(x, scale, "scale");
  return cast(x, DType::kFloat32);
}

Val import_imputer(Import& n) {
  const Val x = n.input(0);
  if (is_integer(x.dtype())) {
    const Val replaced = n.builder().integer(n.int_attr("replaced_value_int64", 0));
    return where(equal(cast(x, DType::kInt64), replaced),
                 per_feature(x, ints_tensor(n, "imputed_value_int64s"), "imputed_value_int64s"), x);
  }
  const Val imputed = per_feature(x, floats_tensor(n, "imputed_value_floats"), "imputed_value_floats");
  const float replaced = n.float_attr("replaced_value_float", 0);
  return std::isnan(replaced) ? where(equal(x, x), x, imputed) : where(equal(x, replaced), imputed, x);
}

Val import_normalizer(Import& n) {
  enum Norm : uint8_t { kMax, kL1, kL2 };
  const size_t norm = choice_attr(n, "norm", {"MAX", "L1", "L2"});
  const Val x = n.input(0).dtype() == DType::kFloat64 ? n.input(0) : cast(n.input(0), DType::kFloat32);
  const Val divisor = norm == kMax  ? max_keep(x, {-1})
                      : norm == kL1 ? sum_keep(abs(x), {-1})
                                    : sqrt(sum_keep(x * x, {-1}));
  return cast(x / where(equal(divisor, 0), 1, divisor), DType::kFloat32);
}

Val import_binarizer(Import& n) {
  const Val x = n.input(0);
  return cast((is_integer(x.dtype()) ? cast(x, DType::kFloat64) : x) > n.float_attr("threshold", 0),
              x.dtype());
}

Val import_feature_vectorizer(Import& n) {
  const Shape widths = n.ints_attr("inputdimensions");
  require(widths.size() == n.input_count(), "there are {} inputs, but {} widths", n.input_count(),
          widths.size());
  Vals parts;
  for (const int64_t width : widths) {
    require(width >= 0, "a width is negative");
    const Val x = cast(n.input(parts.size()), DType::kFloat32);
    const Val rows = x.rank() < 2 ? with_rank(x, 2) : flatten(x, 1, x.rank());
    parts.push_back(pad(rows, 1, 0, static_cast<double>(width) - size_of(rows, 1)));
  }
  return concat(parts, 1);
}

/// [1, size], with each value at its place and `fill` elsewhere. Values placed at `size` are dropped.
Val spread(Val values, Val places, int64_t size, Val fill) {
  const Val filled =
      values.builder().add(ScatterElements{}, {expand(fill, {checked_add(size, 1)}), places, values});
  return with_rank(slice(filled, 0, 0, size), 2);
}

Val zero_or(Builder& builder, DType dtype, const std::string& text) {
  return dtype == DType::kString ? builder.constant(Tensor::of_strings({}, {text}))
                                 : builder.scalar(dtype, 0);
}

Val import_dict_vectorizer(Import& n) {
  const Tensor vocabulary = strings_or_ints(n, "string_vocabulary", "int64_vocabulary");
  const Vals entries = n.builder().add_all(UnzipMap{vocabulary.dtype()}, {n.input(0)});
  return spread(entries[1], lookup(entries[0], vocabulary), vocabulary.size(),
                zero_or(n.builder(), entries[1].dtype(), ""));
}

Val import_cast_map(Import& n) {
  constexpr std::array kTypes = {DType::kFloat32, DType::kInt64, DType::kString};
  const DType dtype = kTypes[choice_attr(n, "cast_to", {"TO_FLOAT", "TO_INT64", "TO_STRING"})];
  const Vals entries = n.builder().add_all(UnzipMap{DType::kInt64}, {n.input(0)});
  const Val values = cast(entries[1], dtype);
  if (choice_attr(n, "map_form", {"DENSE", "SPARSE"}) == 0) return with_rank(values, 2);
  const int64_t size = n.int_attr("max_map", 1);
  require(size > 0, "'max_map' must be positive");
  const Val keys = checked(entries[0], {entries[0]}, "a key is negative");
  return spread(values, minimum(keys, n.builder().integer(size)), size, zero_or(n.builder(), dtype, "0"));
}

Val import_zip_map(Import& n) {
  const Tensor keys = strings_or_ints(n, "classlabels_strings", "classlabels_int64s");
  return n.builder().add(ZipMap{}, {n.builder().constant(keys), as_rows(n.input(0))});
}

}  // namespace

Family feature_operators() {
  return {kMlDomain,
          {
              {"ArrayFeatureExtractor",
               [](Import& n) {
                 const Val x = n.input(0);
                 return gather(x.rank() == 1 ? with_rank(x, 2) : x, flatten(n.input(1), 0, n.input(1).rank()),
                               -1);
               }},
              {"Binarizer", import_binarizer},
              {"CastMap", import_cast_map},
              {"CategoryMapper",
               [](Import& n) {
                 return map_categories(n, strings_tensor(n, "cats_strings"), ints_tensor(n, "cats_int64s"));
               }},
              {"DictVectorizer", import_dict_vectorizer},
              {"FeatureVectorizer", import_feature_vectorizer},
              {"Imputer", import_imputer},
              {"LabelEncoder", import_label_encoder},
              {"Normalizer", import_normalizer},
              {"OneHotEncoder", import_one_hot_encoder},
              {"Scaler", import_scaler},
              {"ZipMap", import_zip_map},
          }};
}

}  // namespace sardonyx::onnx
