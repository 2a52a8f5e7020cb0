// Matrix products on cuBLASLt. It works on column-major matrices, so it is asked for the transposed product,
// right' times left', which has the same bytes.

#include <cublasLt.h>

#include <array>

#include "cuda/ops/product.h"
#include "cuda/stream.h"

namespace sardonyx::cuda {
namespace {

struct Cublas {
  Library library;
  SARDONYX_IMPORT(cublasLtCreate);
  SARDONYX_IMPORT(cublasLtDestroy);
  SARDONYX_IMPORT(cublasLtGetStatusString);
  SARDONYX_IMPORT(cublasLtMatmulDescInit_internal);
  SARDONYX_IMPORT(cublasLtMatmulDescSetAttribute);
  SARDONYX_IMPORT(cublasLtMatrixLayoutInit_internal);
  SARDONYX_IMPORT(cublasLtMatrixLayoutSetAttribute);
  SARDONYX_IMPORT(cublasLtMatmulPreferenceInit_internal);
  SARDONYX_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  SARDONYX_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  SARDONYX_IMPORT(cublasLtMatmul);
};

const Cublas& lt() {
  static const Cublas table{Library("libcublasLt.so.13", kWheelsRemedy)};
  return table;
}

void check_cublas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorCode::kOutOfMemory : ErrorCode::kDevice,
       "cuBLASLt failed: {}", lt().cublasLtGetStatusString(status));
}

cublasLtHandle_t handle_of(Stream& stream) {
  if (stream.cublas == nullptr) {
    cublasLtHandle_t handle = nullptr;
    check_cublas(lt().cublasLtCreate(&handle));
    stream.cublas = owned(stream.engine().gpu, handle, lt().cublasLtDestroy);
  }
  return stream.cublas.get();
}

cudaDataType library_dtype(DType dtype) {
  switch (dtype) {
    case DType::kFloat16: return CUDA_R_16F;
    case DType::kBFloat16: return CUDA_R_16BF;
    case DType::kFloat64: return CUDA_R_64F;
    default: return CUDA_R_32F;
  }
}

class Multiplication {
 public:
  Multiplication(const Product& product, const LibraryEpilogue& epilogue, int index)
      : product_(product), epilogue_(epilogue), index_(index) {}

  bool operator()(const Call& call) {
    Stream& stream = Stream::of(call);
    if (!planned_) describe(stream.engine().options);
    if (epilogue_.bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, epilogue_.bias->in(call));
    if (!planned_ && !find_algorithm(stream)) return false;
    planned_ = true;

    const std::array<double, 2> doubles = {1, epilogue_.residual ? 1.0 : 0.0};
    const std::array<float, 2> floats = {1, static_cast<float>(doubles[1])};
    const auto factor = [&](size_t i) {
      return product_.dtype == DType::kFloat64 ? static_cast<const void*>(&doubles.at(i)) : &floats.at(i);
    };
    check_cublas(lt().cublasLtMatmul(
        handle_of(stream), &operation_, factor(0), product_.right.in(call), &right_, product_.left.in(call),
        &left_, factor(1), epilogue_.residual.value_or(epilogue_.to).in(call), &out_, epilogue_.to.in(call),
        &out_, &chosen_.algo, chosen_.workspaceSize > 0 ? stream.workspace() : nullptr, chosen_.workspaceSize,
        stream.handle()));
    return true;
  }

 private:
  template <class T>
  void set(cublasLtMatmulDescAttributes_t attribute, T value) {
    check_cublas(lt().cublasLtMatmulDescSetAttribute(&operation_, attribute, &value, sizeof(T)));
  }

  /// Of row-major matrices, which are `lines` by `length` unless transposed.
  void lay_out(cublasLtMatrixLayoutOpaque_t& layout, int64_t lines, int64_t length, bool transposed,
               int64_t stride) const {
    if (transposed) std::swap(lines, length);
    check_cublas(lt().cublasLtMatrixLayoutInit_internal(
        &layout, sizeof(layout), library_dtype(product_.dtype), length, lines, length));
    if (product_.batch == 1) return;
    const auto batch = static_cast<int32_t>(product_.batch);
    check_cublas(lt().cublasLtMatrixLayoutSetAttribute(&layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch,
                                                       sizeof(batch)));
    check_cublas(lt().cublasLtMatrixLayoutSetAttribute(&layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                                       &stride, sizeof(stride)));
  }

  void describe(const Options& options) {
    const Product& p = product_;
    const bool wide = p.dtype == DType::kFloat64;
    const bool tf32 = options.tf32 && p.dtype == DType::kFloat32;
    check_cublas(lt().cublasLtMatmulDescInit_internal(&operation_, sizeof(operation_),
                                                      wide   ? CUBLAS_COMPUTE_64F
                                                      : tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                             : CUBLAS_COMPUTE_32F,
                                                      wide ? CUDA_R_64F : CUDA_R_32F));
    set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, p.transpose_right ? CUBLAS_OP_T : CUBLAS_OP_N);
    set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSB, p.transpose_left ? CUBLAS_OP_T : CUBLAS_OP_N);
    const uint32_t plain = epilogue_.relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT;
    const uint32_t biased = epilogue_.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_.bias ? biased : plain);
    lay_out(right_, p.depth, p.columns, p.transpose_right, p.right_stride);
    lay_out(left_, p.rows, p.depth, p.transpose_left, p.left_stride);
    lay_out(out_, p.rows, p.columns, false, p.rows * p.columns);
  }

  bool find_algorithm(Stream& stream) {
    if (product_.batch > INT32_MAX) return false;
    cublasLtMatmulPreferenceOpaque_t preference;
    check_cublas(lt().cublasLtMatmulPreferenceInit_internal(&preference, sizeof(preference)));
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      check_cublas(lt().cublasLtMatmulPreferenceSetAttribute(&preference, attribute, &value, sizeof(value)));
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{stream.engine().options.workspace_limit});
    // The other schemes add up partial sums in the output's precision.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    for (const auto operand :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      prefer(operand, uint32_t{16});
    }
    std::vector<cublasLtMatmulHeuristicResult_t> proposals(static_cast<size_t>(index_) + 1);
    int count = 0;
    const cublasStatus_t status =
        lt().cublasLtMatmulAlgoGetHeuristic(handle_of(stream), &operation_, &right_, &left_, &out_, &out_,
                                            &preference, index_ + 1, proposals.data(), &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE) return false;
    check_cublas(status);
    chosen_ = proposals.back();
    return count > index_;
  }

  Product product_;
  LibraryEpilogue epilogue_;
  int index_;
  bool planned_ = false;
  cublasLtMatmulDescOpaque_t operation_{};
  cublasLtMatrixLayoutOpaque_t left_{}, right_{}, out_{};
  cublasLtMatmulHeuristicResult_t chosen_{};
};

}  // namespace

LibraryCall cublas_call(const Product& product) {
  return [product](const LibraryEpilogue& epilogue, int index) {
    return Multiplication(product, epilogue, index);
  };
}

}  // namespace sardonyx::cuda
