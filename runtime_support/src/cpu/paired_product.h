// The matrix product in pairs of terms: see pair_sums.h. Included inside each target region, so it
// has no guard.
namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE {

/// Gives the part of a row that a pass covers: where it lies, or else a copy in `room`.
using RowSource = FunctionRef<const float*(Index row, const PairedPass& pass, float* room)>;

/// Whether paired_product is the faster, here, for a Gemm of one batch.
bool takes_paired_product(const Gemm& gemm);

/// As gemm, with the rows of A from `rows`. If `is_half`, B has float16 elements, and its panels an
/// even number of rows.
void paired_product(Context& context, const Gemm& gemm, RowSource rows, Epilogue epilogue,
                    bool is_half = false);

}  // namespace ingot::INGOT_ABI::INGOT_TARGET_NAMESPACE
