// Any call of the support library, and what can be asked of them all.
#pragma once

#include <string_view>
#include <variant>
#include "compiler/ir/kernels.h"
#include "compiler/ir/routines.h"

namespace ingot::compiler {

using Kernel =
    std::variant<Gemm, Convolution, WinogradConvolution, DepthwiseConvolution, QuantizedConvolution,
                 QuantizedDepthwiseConvolution, Lookup, LayerNorm, Softmax, Attention, Recurrent,
                 Fourier, SortRows, SelectRanked, SelectTop, SortRecords, SearchRows, RunningTotal,
                 RealProduct, FactorLu, FactorCholesky, SolveTriangular, ExchangeRows, FactorQr,
                 ApplyReflections, DecomposeHermitian, DecomposeSingular, Exponentiate, ByteFilter,
                 SuppressOverlaps>;

/// The constants and functions of a kernel's type, with defaults for those that it leaves out.
struct KernelFacts {
  std::string_view name;
  /// Empty for a tuned kernel.
  std::string_view family;
  bool can_fault = false;
  /// Whether it can fetch the memory that its epilogue will store to, while it computes.
  bool fetches_result = false;
  /// The epilogue's blocks start at whole panels from the start of each of this many groups.
  Sym column_groups = 1;

  bool is_tuned() const { return family.empty(); }
};

KernelFacts facts_of(const Kernel& kernel);
Sym flops_of(const Kernel& kernel);

/// Those that are needed. They point into `kernel`, and so are for reading only if that is.
Fields fields_of(const Kernel& kernel);

/// The integers of a Sym, a Shape or a Window, or the offset of a Pointer.
std::vector<Sym*> integers_in(const Field& field);

}  // namespace ingot::compiler
