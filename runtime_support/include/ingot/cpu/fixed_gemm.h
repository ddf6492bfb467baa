// Included after fixed_kernels.h inside each target region, so it has no guard.

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

/// As gemm of one batch with a packed `b`, within the limits of fixed_layers.h. A block may start
/// at any whole vector.
template <typename Layer, bool kInRegisters, typename Finish>
void fixed_gemm(Context& context, const Gemm& arguments, const Finish& epilogue) {
  if constexpr (kHasFixedKernels) {
    // A lone row has a kernel of its own.
    if (arguments.m == 1)
      return gemm(context, arguments, [&](const Block& block) { epilogue(block); });
    Layer::template run<kInRegisters, FixedEpilogue<kInRegisters, Finish>>(context, arguments,
                                                                           arguments.b, epilogue);
  } else {
    gemm(context, arguments, [&](const Block& block) { epilogue(block); });
  }
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
