// Included after fixed_kernels.h inside each target region, so it has no guard.

namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

/// As convolution of one group, within the limits of fixed_layers.h. A block may start at any whole
/// vector.
template <typename Layer, bool kInRegisters, typename Finish>
void fixed_convolution(Context& context, const Convolution& arguments, const Finish& epilogue) {
  if constexpr (kHasFixedKernels) {
    Layer::template run<kInRegisters, FixedEpilogue<kInRegisters, Finish>>(
        context, arguments, arguments.weight, epilogue);
  } else {
    convolution(context, arguments, [&](const Block& block) { epilogue(block); });
  }
}

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
