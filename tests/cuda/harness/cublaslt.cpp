// Stand-ins for cuBLASLt. What its manual calls invalid is a violation here and not a status, which
// a caller's fallback could hide.
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "calls.h"
#include "memory.h"
#include "numbers.h"
#include "streams.h"
#include "violation.h"

namespace emulator {
namespace {

using Index = std::int64_t;

void require(bool condition, const char* rule) {
  if (!condition) violation("cuBLASLt: %s", rule);
}

struct Handle {
  int device;
};

/// Column-major.
struct Layout {
  cudaDataType_t type;
  Index rows, columns, leading;
  std::int32_t batches = 1;
  Index batch_stride = 0;

  bool operator==(const Layout&) const = default;
  Index matrix_extent() const { return (columns - 1) * leading + rows; }
  Index extent() const { return (batches - 1) * batch_stride + matrix_extent(); }
  Index at(Index batch, Index row, Index column) const {
    return batch * batch_stride + column * leading + row;
  }
};

struct Operation {
  cublasComputeType_t compute;
  cudaDataType_t scale_type;
  std::int32_t transform_a = CUBLAS_OP_N, transform_b = CUBLAS_OP_N;
  std::uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

struct Preference {
  std::uint64_t workspace_bytes = 0;
  std::uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<std::uint32_t, 4> alignments = {256, 256, 256, 256};
};

/// It relies on all that the heuristic was told.
struct Algorithm {
  std::uint64_t problem_hash, workspace_bytes;
  std::array<std::uint32_t, 4> alignments;
  std::uint32_t bias_alignment;
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

std::uint32_t alignment_of(const void* address) {
  const std::uintptr_t capped = reinterpret_cast<std::uintptr_t>(address) | 256;
  return capped & -capped;
}

Type type_of(cudaDataType_t type) {
  if (type == CUDA_R_16F) return Type::kHalf;
  if (type == CUDA_R_16BF) return Type::kBFloat16;
  if (type == CUDA_R_8I) return Type::kInt8;
  if (type == CUDA_R_32I) return Type::kInt32;
  require(type == CUDA_R_32F || type == CUDA_R_64F, "the harness knows only real numbers");
  return type == CUDA_R_32F ? Type::kFloat : Type::kDouble;
}

struct Problem {
  Operation operation;
  Layout a, b, c, d;

  Problem(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
          std::array<cublasLtMatrixLayout_t, 4> layouts)
      : operation(object_of<Operation>(description)),
        a(object_of<Layout>(layouts[0])),
        b(object_of<Layout>(layouts[1])),
        c(object_of<Layout>(layouts[2])),
        d(object_of<Layout>(layouts[3])) {
    require(object_of<Handle>(handle).device == current_device(), "the handle is another device's");
    check_types();
    check_sizes();
  }

  bool transposes_a() const { return operation.transform_a != CUBLAS_OP_N; }
  bool transposes_b() const { return operation.transform_b != CUBLAS_OP_N; }
  bool has_bias() const { return operation.epilogue == CUBLASLT_EPILOGUE_BIAS; }
  bool uses_tf32() const { return operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32; }
  Index depth() const { return transposes_a() ? a.rows : a.columns; }

  void check_bytes() const {
    require(b.type == CUDA_R_8I && c.type == CUDA_R_32I && d.type == CUDA_R_32I &&
                operation.scale_type == CUDA_R_32I && operation.compute == CUBLAS_COMPUTE_32I,
            "the types do not suit a product of bytes");
    require(transposes_a() && !transposes_b() && !has_bias(),
            "a product of bytes transposes A alone, and has no bias");
    require((a.leading | b.leading | d.rows | depth()) % 4 == 0, "a size is no multiple of 4");
  }

  void check_types() const {
    if (a.type == CUDA_R_8I) return check_bytes();
    const bool is_double = a.type == CUDA_R_64F, is_narrow = size_of(type_of(a.type)) == 2;
    require(a.type == b.type && c.type == d.type, "A and B, or C and D, differ in type");
    require(d.type == a.type || (is_narrow && d.type == CUDA_R_32F), "D's type does not suit A's");
    require(operation.scale_type == (is_double ? CUDA_R_64F : CUDA_R_32F), "wrong scale type");
    require(operation.compute == (is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F) ||
                (a.type == CUDA_R_32F && uses_tf32()),
            "the compute type does not suit the operands");
    require(has_bias() || operation.epilogue == CUBLASLT_EPILOGUE_DEFAULT,
            "the harness knows no epilogue but the bias");
  }

  void check_sizes() const {
    constexpr Index kLargest = std::numeric_limits<std::int32_t>::max();
    for (const Layout& matrix : {a, b, c, d}) {
      require(matrix.rows > 0 && matrix.columns > 0 && matrix.batches > 0, "a matrix is empty");
      require(matrix.leading >= matrix.rows, "a leading dimension is less than the rows");
      require(matrix.leading <= kLargest && matrix.columns <= kLargest, "a size exceeds 32 bits");
      require(matrix.batches == d.batches, "the batch counts differ");
      require(matrix.batch_stride >= 0, "a batch stride is negative");
    }
    require(d.rows == (transposes_a() ? a.columns : a.rows) &&
                d.columns == (transposes_b() ? b.rows : b.columns) &&
                depth() == (transposes_b() ? b.columns : b.rows) && c.rows == d.rows &&
                c.columns == d.columns,
            "the sizes of the matrices disagree");
    const bool are_interleaved =
        d.batch_stride >= d.rows && (d.batches - 1) * d.batch_stride + d.rows <= d.leading;
    require(d.batches == 1 || d.batch_stride >= d.matrix_extent() || are_interleaved,
            "the matrices of D overlap");
  }

  std::uint64_t hash() const {
    std::uint64_t hash = 0;
    const auto add = [&](auto... values) { ((hash = hash * 1000003 + values), ...); };
    add(operation.compute, operation.transform_a, operation.transform_b, operation.epilogue);
    for (const Layout& m : {a, b, c, d}) {
      add(m.type, m.rows, m.columns, m.leading, m.batches, m.batch_stride);
    }
    return hash;
  }
};

struct Product {
  Problem problem;
  double alpha, beta;
  const void *a, *b, *c;
  void *d, *workspace;
  std::size_t workspace_bytes;
  int device;

  void check_memory() const {
    const auto check = [&](const char* what, const void* data, const Layout& layout, Index count) {
      const std::size_t element_bytes = size_of(type_of(layout.type));
      require_device_range(what, data, count * element_bytes, device);
      require(alignment_of(data) >= element_bytes, "an element is misaligned");
    };
    check("cuBLASLt's A", a, problem.a, problem.a.extent());
    check("cuBLASLt's B", b, problem.b, problem.b.extent());
    if (beta != 0) check("cuBLASLt's C", c, problem.c, problem.c.extent());
    check("cuBLASLt's D", d, problem.d, problem.d.extent());
    if (problem.has_bias()) {
      check("cuBLASLt's bias", problem.operation.bias, problem.d, problem.d.rows);
    }
    require_device_range("cuBLASLt's workspace", workspace, workspace_bytes, device);
    require(workspace_bytes == 0 || alignment_of(workspace) == 256, "the workspace is misaligned");
    require(c != d || problem.c == problem.d, "C is D, but their layouts differ");
  }

  void check_against(const Algorithm& algorithm) const {
    require(algorithm.problem_hash == problem.hash(), "the algorithm is another product's");
    require(workspace_bytes >= algorithm.workspace_bytes, "the workspace is too small");
    const std::array<const void*, 4> matrices = {a, b, c, d};
    for (std::size_t number = 0; number < matrices.size(); ++number) {
      require(alignment_of(matrices[number]) >= algorithm.alignments[number],
              "a matrix is less aligned than the heuristic was promised");
    }
    require(alignment_of(problem.operation.bias) >= algorithm.bias_alignment,
            "the bias is less aligned than the one that the heuristic saw");
  }

  /// Dense and column-major, after the transposition if there is one.
  static std::vector<double> gather(Type type, const void* data, const Layout& layout, Index batch,
                                    bool transposes) {
    std::vector<double> values(layout.rows * layout.columns);
    for (Index column = 0; column < layout.columns; ++column) {
      for (Index row = 0; row < layout.rows; ++row) {
        values[transposes ? row * layout.columns + column : column * layout.rows + row] =
            load(type, data, layout.at(batch, row, column));
      }
    }
    return values;
  }

  template <typename Value>
  void fill_result(Index batch, Value value) const {
    const Layout& layout = problem.d;
    const Type type = type_of(layout.type);
    for (Index column = 0; column < layout.columns; ++column) {
      for (Index row = 0; row < layout.rows; ++row) {
        store(type, d, layout.at(batch, row, column), value(row, column * layout.rows + row));
      }
    }
  }

  void run_batch(Index batch) const {
    const Type operands = problem.uses_tf32() ? Type::kTensorFloat : type_of(problem.a.type);
    const Type result = type_of(problem.d.type);
    const auto addend =
        beta == 0 ? std::vector<double>() : gather(result, c, problem.c, batch, false);
    // An operand that overlaps the result is lost.
    fill_result(batch, [](Index, Index) { return std::numeric_limits<double>::quiet_NaN(); });
    const std::vector<double> sums =
        multiply(gather(operands, b, problem.b, batch, problem.transposes_b()),
                 gather(operands, a, problem.a, batch, problem.transposes_a()), problem.d.columns,
                 problem.depth(), problem.d.rows);
    fill_result(batch, [&](Index row, Index index) {
      return alpha * sums[index] + (beta == 0 ? 0 : beta * addend[index]) +
             (problem.has_bias() ? load(result, problem.operation.bias, row) : 0);
    });
  }

  void operator()() const {
    check_memory();  // Again, since a graph may outlive it.
    if (workspace_bytes > 0) std::memset(workspace, kPoison, workspace_bytes);
    for (Index batch = 0; batch < problem.d.batches; ++batch) run_batch(batch);
  }
};

template <typename Body>
cublasStatus_t library_call(Body body) {
  return counted_call(CUBLAS_STATUS_INTERNAL_ERROR, [&] {
    body();
    return CUBLAS_STATUS_SUCCESS;
  });
}

template <typename Handle, typename Object>
cublasStatus_t create_call(Handle* handle, Object value) {
  return library_call([&] { *handle = reinterpret_cast<Handle>(create(value)); });
}

template <typename Object>
cublasStatus_t destroy_call(void* handle) {
  destroy<Object>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

template <typename Field>
void set(Field& field, const void* value, std::size_t bytes) {
  require(bytes == sizeof field, "an attribute has the wrong size");
  std::memcpy(static_cast<void*>(&field), value, bytes);
}

}  // namespace
}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming)

const char* cublasLtGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_SUCCESS ? "success" : "an internal operation failed";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  const auto lock = enter();
  if (check_unsafe_call() != cudaSuccess) return CUBLAS_STATUS_NOT_INITIALIZED;
  return create_call(handle, Handle{current_device()});
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t compute, cudaDataType_t scale_type) {
  return create_call(operation, Operation{compute, scale_type});
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  return create_call(layout,
                     Layout{type, static_cast<Index>(rows), static_cast<Index>(columns), leading});
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create_call(preference, Preference());
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy_call<Handle>(handle); }
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroy_call<Operation>(operation);
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy_call<Layout>(layout);
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy_call<Preference>(preference);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  return library_call([&] {
    auto& operation = object_of<Operation>(handle);
    switch (attribute) {
      case CUBLASLT_MATMUL_DESC_TRANSA:
        return set(operation.transform_a, value, bytes);
      case CUBLASLT_MATMUL_DESC_TRANSB:
        return set(operation.transform_b, value, bytes);
      case CUBLASLT_MATMUL_DESC_EPILOGUE:
        return set(operation.epilogue, value, bytes);
      case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
        return set(operation.bias, value, bytes);
      default:
        violation("the harness does not know attribute %d of a product", attribute);
    }
  });
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, size_t bytes) {
  return library_call([&] {
    auto& layout = object_of<Layout>(handle);
    switch (attribute) {
      case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT:
        return set(layout.batches, value, bytes);
      case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET:
        return set(layout.batch_stride, value, bytes);
      default:
        violation("the harness does not know attribute %d of a layout", attribute);
    }
  });
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  return library_call([&] {
    auto& preference = object_of<Preference>(handle);
    switch (attribute) {
      case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES:
        return set(preference.workspace_bytes, value, bytes);
      case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK:
        return set(preference.reduction_schemes, value, bytes);
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES:
        return set(preference.alignments[attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES],
                   value, bytes);
      default:
        violation("the harness does not know attribute %d of a preference", attribute);
    }
  });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* count) {
  return library_call([&] {
    const Problem problem(handle, operation, {a, b, c, d});
    const auto& limits = object_of<Preference>(preference);
    require(wanted > 0, "no algorithm is asked for");
    *count = settings().has_algorithms ? 1 : 0;
    if (*count == 0) return;
    // Room for partial sums, so that larger products want more.
    const std::uint64_t partial_sums = problem.d.rows * problem.d.columns * sizeof(float);
    const Algorithm algorithm = {problem.hash(), std::min(partial_sums, limits.workspace_bytes),
                                 limits.alignments, alignment_of(problem.operation.bias)};
    results[0] = {};
    results[0].workspaceSize = algorithm.workspace_bytes;
    std::memcpy(&results[0].algo, &algorithm, sizeof algorithm);
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* chosen,
                              void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  return counted_call(CUBLAS_STATUS_EXECUTION_FAILED, [&] {
    const Problem problem(handle, operation, {a_layout, b_layout, c_layout, d_layout});
    const Type scale = type_of(problem.operation.scale_type);
    const Product product = {problem,   load(scale, alpha, 0), load(scale, beta, 0), a, b, c, d,
                             workspace, workspace_bytes,       current_device()};
    product.check_memory();
    if (chosen != nullptr) {
      Algorithm algorithm;
      std::memcpy(static_cast<void*>(&algorithm), chosen, sizeof algorithm);
      product.check_against(algorithm);
    }
    counters().tf32_calls += problem.uses_tf32();
    const bool is_enqueued = enqueue_on_device(stream, product) == cudaSuccess;
    return is_enqueued ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
  });
}

// NOLINTEND(readability-identifier-naming)
