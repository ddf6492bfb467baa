// One call of cuBLASLt, in its own terms, with a cache of the algorithms that it chose.
#ifndef INGOT_CUDA_CUBLAS_PRODUCT_H
#define INGOT_CUDA_CUBLAS_PRODUCT_H

#include <cublasLt.h>
#include <ingot/cuda/cache.h>
#include <ingot/cuda/frame.h>
#include <ingot/scalar.h>

#include <cstdint>
#include <type_traits>
#include <utility>

namespace ingot::INGOT_ABI::cuda {

template <typename T>
constexpr cudaDataType_t kCublasType = std::is_same_v<T, Half>           ? CUDA_R_16F
                                       : std::is_same_v<T, BFloat16>     ? CUDA_R_16BF
                                       : std::is_same_v<T, double>       ? CUDA_R_64F
                                       : std::is_same_v<T, std::int8_t>  ? CUDA_R_8I
                                       : std::is_same_v<T, std::int32_t> ? CUDA_R_32I
                                                                         : CUDA_R_32F;

/// The largest power of two, up to 256, that divides `bytes`.
inline std::uint32_t alignment_of(std::uintptr_t bytes) {
  const std::uintptr_t capped = bytes | static_cast<std::uintptr_t>(kDeviceAlignment);
  return static_cast<std::uint32_t>(capped & (~capped + 1));
}

/// A column-major matrix, as it is stored.
struct CublasMatrix {
  const void* data = nullptr;
  Index rows = 0, columns = 0;
  Index leading = 0;  ///< The stride from column to column.
  Index batch_stride = 0;
  int element_bytes = 0;
  bool is_transposed = false;  ///< Whether the product takes its transpose.

  /// cublasLt.h: columns must not overlap, and sizes "usually" must fit 32 bits.
  bool is_valid() const {
    return leading >= rows && leading <= INT32_MAX && columns <= INT32_MAX && batch_stride >= 0;
  }
  /// That of every matrix of the batch.
  std::uint32_t alignment() const {
    return alignment_of(reinterpret_cast<std::uintptr_t>(data) |
                        static_cast<std::uintptr_t>(batch_stride * element_bytes));
  }
};

/// The stride along a size of 1 means nothing. If neither stride is 1, the result is not valid.
template <typename T>
CublasMatrix cublas_matrix(const T* data, Index rows, Index columns, Index row_stride,
                           Index column_stride, Index batch_stride) {
  const bool is_transposed = rows > 1 && row_stride != 1;
  if (is_transposed) {
    std::swap(rows, columns);
    std::swap(row_stride, column_stride);
  }
  const bool has_unit_stride = rows == 1 || row_stride == 1;
  const Index leading = !has_unit_stride ? 0 : columns == 1 ? rows : column_stride;
  return {data, rows, columns, leading, batch_stride, sizeof(T), is_transposed};
}

/// d = a b + c + bias, where the bias has an element for each row.
struct CublasProduct {
  cudaDataType_t operand_type = CUDA_R_32F, result_type = CUDA_R_32F;
  Index batches = 1;
  CublasMatrix a, b, c, d;
  bool has_addend = false;  ///< If not, `c` is `d` and is not read.
  const void* bias = nullptr;
};

inline Error check(cublasStatus_t status, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) return {};
  clear_last_error();
  return Error::make(
      status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorCode::kOutOfMemory : ErrorCode::kDevice,
      "cuBLASLt cannot %s: %s", action, cublasLtGetStatusString(status));
}

/// Host memory only, so a graph does not depend on it.
struct CublasPlan {
  Owned<cublasLtMatmulDesc_t> operation;
  Owned<cublasLtMatrixLayout_t> layouts[4];  ///< Of a, b, c and d.
  cublasLtMatmulHeuristicResult_t choice = {};
  bool has_algorithm = false;

  template <typename Value>
  Error set(cublasLtMatmulDescAttributes_t attribute, Value value) {
    const auto* bytes = static_cast<const void*>(&value);
    return check(cublasLtMatmulDescSetAttribute(operation.get(), attribute, bytes, sizeof value),
                 "describe a product");
  }
};

/// What a queue keeps for cuBLASLt.
class Cublas {
 public:
  Error open() { return check(cublasLtCreate(handle_.receive<cublasLtDestroy>()), "start"); }

  /// False if there is no algorithm for the product, which is then not enqueued.
  Result<bool> multiply(Frame& call, const CublasProduct& product) {
    const Result<CublasPlan*> found = find_plan(product, call.queue().allows_tf32());
    if (!found) return found.error();
    CublasPlan& plan = **found;
    if (!plan.has_algorithm) return false;
    if (Error error = set_bias(plan, product)) return error;
    const std::size_t workspace_bytes = plan.choice.workspaceSize;
    void* workspace = call.scratch<std::byte>(static_cast<Index>(workspace_bytes));
    if (call.has_failed()) return call.failure();
    // Alpha and beta have the scale type, and are read during the call.
    const double doubles[] = {0, 1};
    const float floats[] = {0, 1};
    const std::int32_t integers[] = {0, 1};
    const auto number = [&](int value) -> const void* {
      if (product.operand_type == CUDA_R_8I) return &integers[value];
      if (product.operand_type == CUDA_R_64F) return &doubles[value];
      return &floats[value];
    };
    const cublasStatus_t status = cublasLtMatmul(
        handle_.get(), plan.operation.get(), number(1), product.a.data, plan.layouts[0].get(),
        product.b.data, plan.layouts[1].get(), number(product.has_addend ? 1 : 0), product.c.data,
        plan.layouts[2].get(), const_cast<void*>(product.d.data), plan.layouts[3].get(),
        &plan.choice.algo, workspace, workspace_bytes, call.stream());
    // As PyTorch has found, an algorithm that the heuristic offers may still refuse.
    plan.has_algorithm = status != CUBLAS_STATUS_NOT_SUPPORTED;
    if (!plan.has_algorithm) return false;
    if (Error error = check(status, "multiply matrices")) return error;
    return true;
  }

 private:
  /// What NVIDIA recommends for Hopper and later. Only what an algorithm asks for is allocated.
  static constexpr std::uint64_t kMaxWorkspaceBytes = std::uint64_t{32} << 20;
  static constexpr int kMaxPlans = 256;

  Result<CublasPlan*> find_plan(const CublasProduct& p, bool allows_tf32) {
    const std::uint32_t bias_alignment =
        p.bias == nullptr ? 0 : alignment_of(reinterpret_cast<std::uintptr_t>(p.bias));
    // clang-format off
    const Key key = {
        p.a.rows, p.a.columns, p.a.leading, p.a.batch_stride, p.a.alignment(), p.a.is_transposed,
        p.b.rows, p.b.columns, p.b.leading, p.b.batch_stride, p.b.alignment(), p.b.is_transposed,
        p.c.leading, p.c.batch_stride, p.c.alignment(),
        p.d.leading, p.d.batch_stride, p.d.alignment(),
        p.batches, p.operand_type, p.result_type, bias_alignment};
    // clang-format on
    if (CublasPlan* known = plans_.find(key)) return known;
    CublasPlan plan;
    if (Error error = describe_operation(plan, p, allows_tf32)) return error;
    const CublasMatrix* matrices[] = {&p.a, &p.b, &p.c, &p.d};
    for (int i = 0; i < 4; ++i) {
      const cudaDataType_t type = i < 2 ? p.operand_type : p.result_type;
      if (Error error = describe_matrix(plan.layouts[i], *matrices[i], type, p.batches)) {
        return error;
      }
    }
    if (Error error = choose_algorithm(plan, p)) return error;
    return plans_.insert(key, std::move(plan));
  }

  static Error set_bias(CublasPlan& plan, const CublasProduct& p) {
    return p.bias == nullptr ? Error() : plan.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, p.bias);
  }

  static Error describe_operation(CublasPlan& plan, const CublasProduct& p, bool allows_tf32) {
    // CUBLAS_COMPUTE_32F never rounds float32 operands, and sums 16-bit ones in float32.
    const bool is_double = p.operand_type == CUDA_R_64F, is_integer = p.operand_type == CUDA_R_8I;
    const bool uses_tf32 = allows_tf32 && p.operand_type == CUDA_R_32F;
    const cublasComputeType_t compute = is_double    ? CUBLAS_COMPUTE_64F
                                        : is_integer ? CUBLAS_COMPUTE_32I
                                        : uses_tf32  ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                     : CUBLAS_COMPUTE_32F;
    if (Error error = check(
            cublasLtMatmulDescCreate(plan.operation.receive<cublasLtMatmulDescDestroy>(), compute,
                                     is_double || is_integer ? p.result_type : CUDA_R_32F),
            "describe a product")) {
      return error;
    }
    const std::pair<cublasLtMatmulDescAttributes_t, std::int32_t> attributes[] = {
        {CUBLASLT_MATMUL_DESC_TRANSA, p.a.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N},
        {CUBLASLT_MATMUL_DESC_TRANSB, p.b.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N},
        {CUBLASLT_MATMUL_DESC_EPILOGUE,
         p.bias == nullptr ? CUBLASLT_EPILOGUE_DEFAULT : CUBLASLT_EPILOGUE_BIAS}};
    for (const auto& [attribute, value] : attributes) {
      if (Error error = plan.set(attribute, value)) return error;
    }
    // The bias has the result's type by default. The heuristic reads its alignment off the pointer.
    return set_bias(plan, p);
  }

  static Error describe_matrix(Owned<cublasLtMatrixLayout_t>& layout, const CublasMatrix& matrix,
                               cudaDataType_t type, Index batches) {
    cublasStatus_t status =
        cublasLtMatrixLayoutCreate(layout.receive<cublasLtMatrixLayoutDestroy>(), type, matrix.rows,
                                   matrix.columns, matrix.leading);
    const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
      if (status != CUBLAS_STATUS_SUCCESS) return;
      status = cublasLtMatrixLayoutSetAttribute(layout.get(), attribute, &value, sizeof value);
    };
    if (batches > 1) {
      set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(batches));
      set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, std::int64_t{matrix.batch_stride});
    }
    return check(status, "describe a matrix");
  }

  Error choose_algorithm(CublasPlan& plan, const CublasProduct& p) const {
    Owned<cublasLtMatmulPreference_t> preference;
    cublasStatus_t status =
        cublasLtMatmulPreferenceCreate(preference.receive<cublasLtMatmulPreferenceDestroy>());
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      if (status != CUBLAS_STATUS_SUCCESS) return;
      status =
          cublasLtMatmulPreferenceSetAttribute(preference.get(), attribute, &value, sizeof value);
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMaxWorkspaceBytes);
    // Without these, the heuristic assumes 256 bytes and may pick a kernel that then faults.
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, p.a.alignment());
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, p.b.alignment());
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, p.c.alignment());
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, p.d.alignment());
    if (p.d.element_bytes == 2) {
      // The other ways to split a sum keep its parts in the result's type.
      prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
             std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    }
    if (Error error = check(status, "describe a product")) return error;
    int count = 0;
    status = cublasLtMatmulAlgoGetHeuristic(
        handle_.get(), plan.operation.get(), plan.layouts[0].get(), plan.layouts[1].get(),
        plan.layouts[2].get(), plan.layouts[3].get(), preference.get(), 1, &plan.choice, &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return {};
    plan.has_algorithm = count > 0 && plan.choice.state == CUBLAS_STATUS_SUCCESS;
    return check(status, "choose an algorithm");
  }

  Owned<cublasLtHandle_t> handle_;
  Cache<CublasPlan> plans_{kMaxPlans};
};

/// False if cuBLASLt cannot compute the product; true if that is enqueued or the call has failed.
inline bool multiply(Frame& call, CublasProduct product) {
  for (CublasMatrix* matrix : {&product.a, &product.b, &product.c, &product.d}) {
    if (product.batches == 1) matrix->batch_stride = 0;
    if (!matrix->is_valid()) return false;
  }
  // Epilogues load the bias in vectors, and some versions have not checked its alignment.
  if (!is_aligned(product.bias, 16)) return false;
  auto* cublas = call.library<Cublas>(Library::kGemm);
  if (cublas == nullptr) return true;
  const Result<bool> is_enqueued = cublas->multiply(call, product);
  return !call.proceed(is_enqueued.error()) || *is_enqueued;
}

}  // namespace ingot::INGOT_ABI::cuda

#endif
