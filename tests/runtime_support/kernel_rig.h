// What the tests of the tuned kernels share: operands, and a run on every instruction set.
#ifndef INGOT_TESTS_RUNTIME_SUPPORT_KERNEL_RIG_H
#define INGOT_TESTS_RUNTIME_SUPPORT_KERNEL_RIG_H

#include <ingot/cpu/context.h>
#include <ingot/cpu/isa.h>
#include <ingot/cpu/kernel_arguments.h>

#include <functional>
#include <span>
#include <vector>

namespace ingot::testing {

/// Every instruction set up to the best that this CPU has.
inline std::vector<Isa> runnable_isas() {
  std::vector<Isa> isas{Isa::kPortable};
  if (best_isa() == Isa::kAvx512) isas.push_back(Isa::kAvx2);
  if (best_isa() != Isa::kPortable) isas.push_back(best_isa());
  return isas;
}

/// The kernels of one instruction set.
struct Kernels {
  void (*gemm)(Context&, const Gemm&, Epilogue);
  void (*convolution)(Context&, const Convolution&, Epilogue);
  void (*winograd_convolution)(Context&, const WinogradConvolution&, Epilogue);
  void (*depthwise_convolution)(Context&, const DepthwiseConvolution&, Epilogue);
  void (*layer_norm)(Context&, const LayerNorm&, Epilogue);
  void (*softmax)(Context&, const Softmax&, Epilogue);
  void (*attention)(Context&, const Attention&);
  void (*masked_attention)(Context&, const Attention&, ScoreMap);
  void (*recurrent)(Context&, const Recurrent&);
};

const Kernels& kernels_of(Isa isa);

/// Floats that end at an unmapped page, so that a kernel that goes past them crashes.
class Floats {
 public:
  /// Random values in [-1, 1], the same on every run.
  explicit Floats(Index count);
  explicit Floats(const std::vector<float>& values);
  Floats(const Floats&) = delete;
  Floats& operator=(const Floats&) = delete;
  ~Floats();

  float* data() const { return values_.data(); }
  float& operator[](Index index) const { return values_[index]; }
  std::vector<float> copy() const { return {values_.begin(), values_.end()}; }

 private:
  std::span<std::byte> mapping_;
  std::span<float> values_;
};

/// `matrices` dense [rows, columns] matrices in the packed layout.
std::vector<float> packed(const float* values, Index matrices, Index rows, Index columns);

/// Compares what `compute` returns with `expected`, on each instruction set that this CPU has and
/// with several thread counts. `tolerance` is absolute; NaN and infinities must match.
void check_values(const std::vector<double>& expected, double tolerance,
                  const std::function<std::vector<float>(const Kernels&, Context&)>& compute);

/// The same for a kernel that hands a matrix to an epilogue, which must see each element once.
void check_matrix(const std::vector<double>& expected, Index columns, double tolerance,
                  const std::function<void(const Kernels&, Context&, Epilogue)>& compute);

}  // namespace ingot::testing

#endif
