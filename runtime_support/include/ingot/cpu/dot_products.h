// The faster ways to multiply that only some CPUs of an instruction set have.
#ifndef INGOT_CPU_DOT_PRODUCTS_H
#define INGOT_CPU_DOT_PRODUCTS_H

#include <ingot/cpu/isa.h>

namespace ingot::INGOT_ABI {

/// Whether the kernels of `isa`, which this CPU runs, use AVX-512 VNNI, AVX-VNNI or Arm's SDOT.
bool uses_int8_dot_products(Isa isa);
/// The same for Arm's BFDOT and BFMMLA, and for AVX-512 BF16 where it beats FMA: on AMD's CPUs.
bool uses_bf16_dot_products(Isa isa);
/// The same for Arm's SMMLA.
bool uses_int8_matrix_products(Isa isa);
/// Whether the CPU adds vectors beside its multiply-adds, as AMD's do: see pair_sums.h.
bool uses_paired_products();

/// With false, later calls run as on a CPU that has none of these. So they do from the start if
/// the environment variable INGOT_DOT_PRODUCTS is 0.
void allow_dot_products(bool allowed);
/// Overrides what the CPU suggests, as INGOT_PAIRED_PRODUCTS in the environment does with 0 or 1.
void use_paired_products(bool used);

}  // namespace ingot::INGOT_ABI

#endif
