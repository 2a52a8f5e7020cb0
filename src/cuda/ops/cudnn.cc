// Convolutions on cuDNN's graph interface. Only its precompiled engines are used, as the others take about a
// second to build for each new shape.

#include <cudnn_graph.h>

#include <algorithm>
#include <array>

#include "cuda/ops/product.h"
#include "cuda/stream.h"

namespace sardonyx::cuda {
namespace {

struct Cudnn {
  Library library;
  SARDONYX_IMPORT(cudnnCreate);
  SARDONYX_IMPORT(cudnnDestroy);
  SARDONYX_IMPORT(cudnnSetStream);
  SARDONYX_IMPORT(cudnnGetCudartVersion);
  SARDONYX_IMPORT(cudnnGetErrorString);
  SARDONYX_IMPORT(cudnnBackendCreateDescriptor);
  SARDONYX_IMPORT(cudnnBackendDestroyDescriptor);
  SARDONYX_IMPORT(cudnnBackendSetAttribute);
  SARDONYX_IMPORT(cudnnBackendGetAttribute);
  SARDONYX_IMPORT(cudnnBackendFinalize);
  SARDONYX_IMPORT(cudnnBackendExecute);
};

const Cudnn& dnn() {
  static const Cudnn table{Library("libcudnn.so.9", kWheelsRemedy)};
  return table;
}

void check_cudnn(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  fail(status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ? ErrorCode::kOutOfMemory
                                                                      : ErrorCode::kDevice,
       "cuDNN failed: {}", dnn().cudnnGetErrorString(status));
}

cudnnHandle_t handle_of(Stream& stream) {
  if (stream.cudnn == nullptr) {
    // Its builds for CUDA 12 and 13 have the same file name.
    if (const size_t version = dnn().cudnnGetCudartVersion(); version / 1000 != 13)
      fail(ErrorCode::kDevice, "libcudnn.so.9 was built for CUDA {}, not 13; {}", version / 1000,
           kWheelsRemedy);
    cudnnHandle_t handle = nullptr;
    check_cudnn(dnn().cudnnCreate(&handle));
    stream.cudnn = owned(stream.engine().gpu, handle, dnn().cudnnDestroy);
  }
  return stream.cudnn.get();
}

/// cuDNN has no way to do what it was asked.
struct Declined {};

class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t handle = nullptr;
    check_cudnn(dnn().cudnnBackendCreateDescriptor(type, &handle));
    handle_.reset(handle, dnn().cudnnBackendDestroyDescriptor);
  }

  template <class List>
  Descriptor& set_all(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                      const List& values) {
    accept(dnn().cudnnBackendSetAttribute(get(), name, type, std::ssize(values), values.data()));
    return *this;
  }
  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, T value) {
    return set_all(name, type, std::array{value});
  }
  Descriptor& set(cudnnBackendAttributeName_t name, const Shape& values) {
    return set_all(name, CUDNN_TYPE_INT64, values);
  }
  Descriptor& set(cudnnBackendAttributeName_t name, const Descriptor& part) {
    parts_.push_back(part);
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, part.get());
  }
  Descriptor finalized() {
    accept(dnn().cudnnBackendFinalize(get()));
    return *this;
  }

  /// Returns how many of `values` it has filled.
  template <class List>
  size_t read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, List& values) const {
    int64_t count = 0;
    accept(dnn().cudnnBackendGetAttribute(get(), name, type, std::ssize(values), &count, values.data()));
    return std::min(static_cast<size_t>(count), values.size());
  }
  cudnnBackendDescriptor_t get() const { return handle_.get(); }

 private:
  static void accept(cudnnStatus_t status) {
    const int category = CUDNN_STATUS_CATEGORY(status);
    const bool broken = status == CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE;
    if (!broken && (category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM))
      throw Declined();
    check_cudnn(status);
  }

  std::vector<Descriptor> parts_;  // that it refers to
  std::shared_ptr<void> handle_;
};

std::vector<cudnnBackendDescriptor_t> handles(const std::vector<Descriptor>& descriptors) {
  std::vector<cudnnBackendDescriptor_t> result;
  for (const Descriptor& descriptor : descriptors) result.push_back(descriptor.get());
  return result;
}

cudnnDataType_t library_dtype(DType dtype) {
  switch (dtype) {
    case DType::kFloat16: return CUDNN_DATA_HALF;
    case DType::kBFloat16: return CUDNN_DATA_BFLOAT16;
    case DType::kFloat64: return CUDNN_DATA_DOUBLE;
    default: return CUDNN_DATA_FLOAT;
  }
}

/// The operations of a convolution and its epilogue.
class Operations {
 public:
  Operations(const Convolution& c, const LibraryEpilogue& epilogue)
      : dtype_(library_dtype(c.dtype)),
        exact_(c.dtype == DType::kFloat64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT) {
    const Sliding& w = c.window;
    int remaining = (epilogue.residual ? 1 : 0) + (epilogue.bias ? 1 : 0) + (epilogue.relu ? 1 : 0);
    const auto next_value = [&] {
      return tensor(w.images, c.outputs, w.output,
                    remaining-- == 0 ? std::optional(epilogue.to) : std::nullopt);
    };
    Descriptor value = next_value();
    convolve(c, value);
    const auto apply = [&](cudnnPointwiseMode_t mode, const std::optional<Descriptor>& term) {
      Descriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
      function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
          .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, exact_);
      Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
      operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function.finalized())
          .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, value);
      if (term) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, *term);
      value = next_value();
      list.push_back(operation.set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, value).finalized());
    };
    if (epilogue.residual)
      apply(CUDNN_POINTWISE_ADD, tensor(w.images, c.outputs, w.output, epilogue.residual));
    if (epilogue.bias)
      apply(CUDNN_POINTWISE_ADD, tensor(1, c.outputs, Shape(w.output.size(), 1), epilogue.bias));
    if (epilogue.relu) apply(CUDNN_POINTWISE_RELU_FWD, std::nullopt);
  }

  std::vector<Descriptor> list;
  std::vector<int64_t> ids;  ///< Of the tensors in memory.
  std::vector<Place> places;

 private:
  /// Channels-last. Without a place it exists only between operations.
  Descriptor tensor(int64_t outer, int64_t channels, const Shape& spatial, std::optional<Place> place) {
    Shape sizes = {outer, channels};
    sizes.append(spatial);
    Shape strides = {element_count(spatial) * channels, 1};
    for (const int64_t stride : dense_strides(spatial)) strides.push_back(stride * channels);
    ++last_id_;
    if (place) ids.push_back(last_id_), places.push_back(*place);
    return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, place ? dtype_ : exact_)
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes)
        .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, Shape{last_id_})
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, Shape{16})
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, !place)
        .finalized();
  }

  /// A transposed convolution is the gradient of the plain one that goes the other way.
  void convolve(const Convolution& c, const Descriptor& result) {
    const Sliding& w = c.window;
    const Descriptor window =
        Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
            .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, exact_)
            .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
            .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, Shape{w.rank()})
            .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, w.before)
            .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, w.after)
            .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, w.dilations)
            .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, w.strides)
            .finalized();
    const Descriptor x = tensor(w.images, c.inputs, w.input, Place::input(0));
    const Descriptor weights =
        tensor(c.transposed ? c.inputs : c.outputs, (c.transposed ? c.outputs : c.inputs) / c.groups, w.taps,
               Place::input(1));
    Descriptor operation(c.transposed ? CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR
                                      : CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
    const auto scale = [&](cudnnBackendAttributeName_t name, double factor) {
      if (exact_ == CUDNN_DATA_DOUBLE) {
        operation.set(name, CUDNN_TYPE_DOUBLE, factor);
      } else {
        operation.set(name, CUDNN_TYPE_FLOAT, static_cast<float>(factor));
      }
    };
    if (c.transposed) {
      operation.set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, x)
          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, weights)
          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, result)
          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, window);
      scale(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, 1);
      scale(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, 0);
    } else {
      operation.set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, x)
          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, weights)
          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, result)
          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window);
      scale(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 1);
      scale(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 0);
    }
    list.push_back(operation.finalized());
  }

  cudnnDataType_t dtype_, exact_;
  int64_t last_id_ = 0;
};

/// Whether an engine is precompiled, repeatable and as exact as the dtype promises.
bool is_acceptable(const Descriptor& configuration, bool true_float32) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  std::array handle = {engine.get()};
  configuration.read(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, handle);
  std::vector<cudnnBackendBehaviorNote_t> behaviour(CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  behaviour.resize(engine.read(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, behaviour));
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  notes.resize(engine.read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes));
  return std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0 &&
         std::ranges::all_of(notes, [&](cudnnBackendNumericalNote_t note) {
           return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
                  (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && !true_float32);
         });
}

class Filtering {
 public:
  Filtering(Convolution convolution, const LibraryEpilogue& epilogue, int index)
      : convolution_(std::move(convolution)), epilogue_(epilogue), index_(index) {}

  bool operator()(const Call& call) {
    Stream& stream = Stream::of(call);
    try {
      if (!plan_) make_plan(stream);
      std::vector<void*> addresses;
      for (const Place place : operations_->places) addresses.push_back(place.in(call));
      const Descriptor arguments =
          Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
              .set_all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses)
              .set_all(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, operations_->ids)
              .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
                   workspace_[0] > 0 ? stream.workspace() : nullptr)
              .finalized();
      check_cudnn(dnn().cudnnSetStream(handle_of(stream), stream.handle()));
      check_cudnn(dnn().cudnnBackendExecute(handle_of(stream), plan_->get(), arguments.get()));
      return true;
    } catch (const Declined&) {
      return false;
    }
  }

 private:
  void make_plan(Stream& stream) {
    const cudnnHandle_t handle = handle_of(stream);
    operations_.emplace(convolution_, epilogue_);
    const Descriptor graph =
        Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
            .set_all(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles(operations_->list))
            .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
            .finalized();
    const Options& options = stream.engine().options;
    int passed_over = 0;
    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      const Descriptor heuristic = Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                       .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
                                       .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
                                       .finalized();
      for (const Descriptor& configuration : proposals(heuristic)) {
        try {
          if (!is_acceptable(configuration, convolution_.dtype == DType::kFloat32 && !options.tf32)) continue;
          const Descriptor plan = Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                                      .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
                                      .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle)
                                      .finalized();
          plan.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, workspace_);
          if (static_cast<size_t>(workspace_[0]) > options.workspace_limit || passed_over++ < index_)
            continue;
          plan_ = plan;
          graph_ = graph;
          return;
        } catch (const Declined&) {
          continue;  // A heuristic also proposes engines that turn out not to fit.
        }
      }
    }
    throw Declined();
  }

  static std::vector<Descriptor> proposals(const Descriptor& heuristic) {
    int64_t count = 0;
    dnn().cudnnBackendGetAttribute(heuristic.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                   CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count, nullptr);
    std::vector<Descriptor> configurations;
    while (std::ssize(configurations) < count)
      configurations.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    auto filled = handles(configurations);
    if (count > 0) {
      const size_t found =
          heuristic.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, filled);
      configurations.erase(configurations.begin() + static_cast<ptrdiff_t>(found), configurations.end());
    }
    return configurations;
  }

  Convolution convolution_;
  LibraryEpilogue epilogue_;
  int index_;
  std::optional<Operations> operations_;
  std::optional<Descriptor> graph_, plan_;
  std::array<int64_t, 1> workspace_{};
};

}  // namespace

LibraryCall cudnn_call(const Convolution& convolution) {
  return [convolution](const LibraryEpilogue& epilogue, int index) {
    return Filtering(convolution, epilogue, index);
  };
}

}  // namespace sardonyx::cuda
