// Softmax and the norms. Those over channels are written with reductions and elementwise functions, which run
// in whichever layout their neighbours have.

#include "ops/normalize.h"

#include <algorithm>

#include "onnx/import.h"
#include "ops/batch_norm.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/pool.h"
#include "ops/reduce.h"

namespace sardonyx::onnx {
namespace {

constexpr float kEpsilon = 1e-5F;

Val reshape_like(Val x, Val like) { return x.type().dims == like.dims() ? x : reshape(x, {shape_of(like)}); }

/// Before opset 13 these work on all the axes from `axis` on, as one.
template <Val (*kBuild)(Val, int)>
Val along_axis(Import& n) {
  const Val x = n.input(0);
  if (n.opset() >= 13) return kBuild(x, n.axis_attr("axis", x.rank(), -1));
  const int axis = x.rank() == 1 && !n.has("axis") ? 1 : n.axis_attr("axis", x.rank(), 1);
  return reshape_like(kBuild(flatten(x, axis, x.rank()), axis), x);
}

Val plain_softmax(Val x, int axis) { return softmax(x, axis); }
Val log_softmax(Val x, int axis) { return softmax(x, axis, true); }

Val hardmax(Val x, int axis) {
  const Val places = unsqueeze(iota(size_of(x, axis)), axis_range(1, x.rank() - axis));
  return cast(equal(cast(arg_extreme(x, {axis}), DType::kInt32), cast(places, DType::kInt32)), x.dtype());
}

Val variance(Val x, Val mean, const Axes& axes) {
  const Val deviation = x - mean;
  return mean_keep(deviation * deviation, axes);
}

/// The result has the dtype of the scale. Further outputs are the mean, if centered, and 1 / deviation.
template <bool kCentered>
Vals import_layer_norm(Import& n) {
  const Val scale = n.input(1);
  const Val bias = n.optional_input(2);
  const Val x = n.input(0).dtype() == scale.dtype() ? n.input(0) : as_real(n.input(0));
  const int axis = n.axis_attr("axis", x.rank(), -1);
  const float epsilon = n.float_attr("epsilon", kEpsilon);

  const Val rows = flatten(x, axis, x.rank());
  const auto fits_rows = [&](Val v) {
    const bool is_long_vector = v && v.rank() == 1 && v.dim(0).known() && v.dim(0) != 1;
    if (is_long_vector && axis == x.rank() - 1) return true;
    return !v ||
           (v.rank() == x.rank() - axis && std::ranges::equal(v.dims(), std::span(x.dims()).subspan(axis)));
  };
  const auto as_row = [&](Val v) { return v ? cast(flatten(v, 0, v.rank()), x.dtype()) : v; };
  Val y;
  if (fits_rows(scale) && fits_rows(bias)) {
    y = cast(reshape_like(layer_norm(rows, as_row(scale), as_row(bias), epsilon, kCentered), x),
             scale.dtype());
  } else {
    y = cast(reshape_like(layer_norm(rows, {}, {}, epsilon, kCentered), x), scale.dtype()) * scale;
    if (bias) y = y + bias;
  }
  if (!n.wants_output(1) && !n.wants_output(2)) return {y};

  const Axes axes = axis_range(axis, x.rank());
  const DType stash = n.dtype_attr("stash_type", DType::kFloat32);
  const Val real = widen(x);
  const Val mean = kCentered ? mean_keep(real, axes) : n.builder().scalar(real.dtype(), 0);
  const Val inverse_deviation = cast(1 / sqrt(variance(real, mean, axes) + epsilon), stash);
  return kCentered ? Vals{y, cast(mean, stash), inverse_deviation} : Vals{y, inverse_deviation};
}

/// x * scale + shift, where those have x's axes from the channels on, or the first few of them.
Val scale_channels(Val x, Val scale, Val shift) {
  const auto aligned = [&](Val v) {
    return unsqueeze(cast(v, x.dtype()), axis_range(v.rank(), x.rank() - 1));
  };
  return x * aligned(scale) + aligned(shift);
}

Vals import_batch_norm(Import& n) {
  const Val x = n.input(0);
  require(is_float(x.dtype()) && x.rank() > 0, "expected a batch of floats, got {}", x.type());
  const Val real = widen(x);
  const auto parameter = [&](size_t index) {
    const Val v = n.input(index);
    require(
        v.rank() >= 1 && may_equal(v.dim(0), x.rank() > 1 ? x.dim(1) : 1) && v.rank() < std::max(x.rank(), 2),
        "input {} must have a value for each channel of {}, but is {}", index, x.type(), v.type());
    return cast(v, real.dtype());
  };
  const double epsilon = n.float_attr("epsilon", kEpsilon);
  if (n.opset() >= 14 ? n.flag("training_mode") : n.wants_output(1)) {
    // The axes that the parameters have become the channels.
    const int rank = parameter(1).rank();
    const auto flat = [&](size_t input) { return flatten(parameter(input), 0, rank); };
    const Val grouped = x.rank() > 1 ? flatten(real, 1, 1 + rank) : unsqueeze(real, {1});
    const Vals batch = n.builder().add_all(BatchNorm{epsilon}, {channels_last(grouped), flat(1), flat(2)});
    const auto like = [&](Val value, size_t input) {
      return cast(reshape(value, {shape_of(n.input(input))}), n.input(input).dtype());
    };
    const double momentum = n.float_attr("momentum", 0.9F);
    return {like(channels_first(batch[0]), 0), like(flat(3) * momentum + batch[1] * (1 - momentum), 3),
            like(flat(4) * momentum + batch[2] * (1 - momentum), 4), like(batch[1], 3), like(batch[2], 4)};
  }
  const Val scale = parameter(1) / sqrt(parameter(4) + epsilon);
  const Val shift = parameter(2) - parameter(3) * scale;
  // A convolution absorbs constants only of its own dtype.
  const Val input = scale.is_constant() && shift.is_constant() ? x : real;
  return {cast(scale_channels(input, scale, shift), x.dtype())};
}

/// `scale` and `bias` have a value for each channel or for each of the `groups`, which are the channels
/// unless given. A group's moments come from those of its channels, so that the tensor itself is never
/// regrouped.
Val group_norm(Val input, std::optional<int64_t> groups, Val scale, Val bias, double epsilon) {
  require(is_float(input.dtype()) && input.rank() >= 2, "expected floats with a batch and channels, got {}",
          input.type());
  const Val x = widen(input);
  const Axes spatial = axis_range(2, x.rank());
  const Val channel_mean = mean_keep(x, spatial);
  Val mean = channel_mean;
  Val spread = variance(x, mean, spatial);
  const auto parameter = [&](Val v) {
    require(v.rank() == 1 && (may_equal(v.dim(0), x.dim(1)) || (groups && v.dim(0) == *groups)),
            "the scale and bias must fit the channels of {}, but one is {}", x.type(), v.type());
    v = cast(v, x.dtype());
    return groups ? reshape(v, {*groups, -1}) : unsqueeze(v, axis_range(1, x.rank() - 1));
  };
  Val grouped_shape;
  if (groups) {
    require(*groups > 0 && (!x.dim(1).known() || x.dim(1).value() % *groups == 0),
            "the channels of {} do not form {} groups", x.type(), *groups);
    grouped_shape =
        make_shape(x.builder(), {size_of(x, 0), *groups, size_of(x, 1) / x.builder().integer(*groups)});
    const Val means = reshape(mean, {grouped_shape});
    mean = mean_keep(means, {2});
    const Val offsets = means - mean;
    spread = mean_keep(reshape(spread, {grouped_shape}) + offsets * offsets, {2});
  }
  const Val factor = parameter(scale) / sqrt(spread + epsilon);

  const auto by_channel = [&](Val v) {
    return groups ? reshape_like(expand(v, {grouped_shape}), channel_mean) : v;
  };
  // This sum is not the variance's difference, which that would then have to store.
  const Val centered = x + by_channel(-mean);
  return cast(centered * by_channel(factor) + by_channel(parameter(bias)), input.dtype());
}

Val import_instance_norm(Import& n) {
  const Val x = n.input(0);
  const float epsilon = n.float_attr("epsilon", kEpsilon);
  // PyTorch writes a group norm as this on [batch, groups, rest], a reshape that would pin the layout.
  if (produced_by<Reshape>(x.var()) != nullptr && x.rank() == 3 && x.dim(1).known() && x.dim(1) != 0) {
    const Val source = n.builder().val(x.var()->producer()->input(0));
    const int64_t groups = x.dim(1).value();
    if (source.type().is_ranked_tensor() && source.rank() > 3 && source.dim(0) == x.dim(0) &&
        source.dim(1).known() && source.dim(1).value() % groups == 0 && n.input(1).dims() == Dims{groups} &&
        n.input(2).dims() == Dims{groups}) {
      const Node& regrouping = *x.var()->producer();
      const Val y = group_norm(source, groups, n.input(1), n.input(2), epsilon);
      return n.builder().add(regrouping.op, {y, n.builder().val(regrouping.input(1))});
    }
  }
  return group_norm(x, std::nullopt, n.input(1), n.input(2), epsilon);
}

Val import_group_norm(Import& n) {
  return group_norm(n.input(0), n.int_attr("num_groups"), n.input(1), n.input(2),
                    n.float_attr("epsilon", kEpsilon));
}

Val import_mean_variance_norm(Import& n) {
  const Val x = widen(n.input(0));
  Axes axes = normalize_axes(n.has("axes") ? n.ints_attr("axes") : Shape{0, 2, 3}, x.rank());
  if (axes.empty()) axes = axis_range(0, x.rank());
  const Val mean = mean_keep(x, axes);
  return cast((x - mean) / (sqrt(variance(x, mean, axes)) + n.float_attr("epsilon", 1e-9F)),
              n.input(0).dtype());
}

Val import_lp_norm(Import& n) {
  const Val x = widen(n.input(0));
  const int64_t p = n.int_attr("p", 2);
  require(p == 1 || p == 2, "p must be 1 or 2, not {}", p);
  const Axes axes = {n.axis_attr("axis", x.rank(), -1)};
  const Val unit = safe_unit(x, axes);
  const Val scaled = x / unit;
  const Val norm = p == 1 ? sum_keep(abs(scaled), axes) : sqrt(sum_keep(scaled * scaled, axes));
  return cast(scaled / where(equal(norm, 0), 1, norm), n.input(0).dtype());
}

/// The channels are the spatial axis of a one-dimensional pool, and the places are its channels.
Val import_lrn(Import& n) {
  const Val x = widen(n.input(0));
  const int64_t size = n.int_attr("size");
  require(size > 0, "size must be positive, not {}", size);
  require(x.rank() >= 2, "expected an input with a batch and channels, got {}", x.type());
  Window window = Window::plain(1);
  window.pads = {(size - 1) / 2, size / 2};
  const Val sums = n.builder().add(Pool{Pool::Kind::kSum, {size}, window}, {flatten(x * x, 2, x.rank())});
  const double alpha = n.float_attr("alpha", 1e-4F) / static_cast<double>(size);
  const Val base = reshape_like(sums, x) * alpha + n.float_attr("bias", 1.0F);
  const float beta = n.float_attr("beta", 0.75F);
  const Val root = sqrt(base);
  return cast(x / (beta == 0.75F ? root * sqrt(root) : pow(base, beta)), n.input(0).dtype());
}

}  // namespace

Family normalize_family() {
  return {kOnnxDomain,
          {
              {"Softmax", along_axis<plain_softmax>},
              {"LogSoftmax", along_axis<log_softmax>},
              {"Hardmax", along_axis<hardmax>},
              {"LayerNormalization", import_layer_norm<true>},
              {"RMSNormalization", import_layer_norm<false>},
              {"SimplifiedLayerNormalization", import_layer_norm<false>},
              {"BatchNormalization", import_batch_norm},
              {"InstanceNormalization", import_instance_norm},
              {"GroupNormalization", import_group_norm},
              {"MeanVarianceNormalization", import_mean_variance_norm},
              {"LpNormalization", import_lp_norm},
              {"LRN", import_lrn},
          }};
}

}  // namespace sardonyx::onnx
