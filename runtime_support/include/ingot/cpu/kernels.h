// The tuned kernels of one instruction set; kernel_arguments.h says what each computes. They
// allocate nothing, and give the same bits on every run. Part of target_begin.h.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

/// The epilogues of these four may overwrite anything but the kernel's own operands.
void gemm(Context& context, const Gemm& arguments, Epilogue epilogue);
void convolution(Context& context, const Convolution& arguments, Epilogue epilogue);
void winograd_convolution(Context& context, const WinogradConvolution& arguments,
                          Epilogue epilogue);
void depthwise_convolution(Context& context, const DepthwiseConvolution& arguments,
                           Epilogue epilogue);

/// As convolution, for one that has a `line_weight`.
void winograd_line(Context& context, const Convolution& arguments, Epilogue epilogue);

/// What gemm comes to for one batch, a packed `b` and sizes that are is_small_row.
void gemm_row(Context& context, const Gemm& arguments, Epilogue epilogue);

/// These take the weights of narrow_arguments.h. The bf16 ones round their input to bfloat16,
/// and the integer ones quantize it to 8 bits; the `_weights` ones multiply in float32.
void gemm_bf16(Context& context, const NarrowGemm& arguments, Epilogue epilogue);
void gemm_fp16_weights(Context& context, const NarrowGemm& arguments, Epilogue epilogue);
void gemm_int8(Context& context, const NarrowGemm& arguments, Epilogue epilogue);
void gemm_int4(Context& context, const NarrowGemm& arguments, Epilogue epilogue);

void convolution_bf16(Context& context, const NarrowConvolution& arguments, Epilogue epilogue);
void convolution_fp16_weights(Context& context, const NarrowConvolution& arguments,
                              Epilogue epilogue);
void convolution_int8(Context& context, const NarrowConvolution& arguments, Epilogue epilogue);

/// These multiply an archive's own integers.
void gemm_levels(Context& context, const LevelsGemm& arguments, Epilogue epilogue);
void convolution_levels(Context& context, const LevelsConvolution& arguments, Epilogue epilogue);
void quantized_convolution(Context& context, const QuantizedConvolution& arguments,
                           Epilogue epilogue);
void quantized_depthwise_convolution(Context& context,
                                     const QuantizedDepthwiseConvolution& arguments,
                                     Epilogue epilogue);

void lookup_bf16(Context& context, const NarrowLookup& arguments, Epilogue epilogue);
void lookup_fp16(Context& context, const NarrowLookup& arguments, Epilogue epilogue);
void lookup_int8(Context& context, const NarrowLookup& arguments, Epilogue epilogue);
void lookup_int4(Context& context, const NarrowLookup& arguments, Epilogue epilogue);

/// The same results from little code and a few hundred bytes of scratch memory, on one thread. A
/// Gemm's `b` is packed, and sums of bytes have at most kMaxCompactDepth terms.
void compact_gemm(Context& context, const Gemm& arguments, Epilogue epilogue);
void compact_convolution(Context& context, const Convolution& arguments, Epilogue epilogue);
void compact_depthwise_convolution(Context& context, const DepthwiseConvolution& arguments,
                                   Epilogue epilogue);
void compact_gemm_int8(Context& context, const NarrowGemm& arguments, Epilogue epilogue);
void compact_convolution_int8(Context& context, const NarrowConvolution& arguments,
                              Epilogue epilogue);
void compact_quantized_convolution(Context& context, const QuantizedConvolution& arguments,
                                   Epilogue epilogue);
void compact_quantized_depthwise_convolution(Context& context,
                                             const QuantizedDepthwiseConvolution& arguments,
                                             Epilogue epilogue);

/// The epilogues of these two may overwrite the input elements of their own block.
void layer_norm(Context& context, const LayerNorm& arguments, Epilogue epilogue);
void softmax(Context& context, const Softmax& arguments, Epilogue epilogue);

void attention(Context& context, const Attention& arguments);
void masked_attention(Context& context, const Attention& arguments, ScoreMap map);
void recurrent(Context& context, const Recurrent& arguments);

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
