#include "codegen/kernels/invocation.h"
#include <fmt/format.h>
#include <array>
#include "codegen/text/identifiers.h"
#include "codegen/text/scalar_printer.h"
#include "compiler/ir/overloaded.h"
#include "compiler/ir/precision.h"

namespace ingot::compiler {
namespace {

/// A tuned kernel is named after its step, and a routine is in its family's header.
Invocation usual(const KernelFacts& facts) {
  if (facts.is_tuned()) return {std::string(facts.name), "ingot::" + type_name_for(facts.name)};
  return {fmt::format("ingot::{}", facts.name), "", fmt::format("ingot/{}.h", facts.family)};
}

Invocation narrow(std::string_view name, Precision precision, bool multiplies = true) {
  const bool widens = multiplies && precision == Precision::kFloat16;
  return {fmt::format("{}_{}{}", name, name_of(precision), widens ? "_weights" : ""),
          "ingot::Narrow" + type_name_for(name)};
}

}  // namespace

Invocation host_invocation(const Call& call) {
  Invocation named = usual(facts_of(call.kernel));
  const Overloaded adjust{
      [&](const Gemm& gemm) {
        if (is_narrow(gemm.precision)) named = narrow(Gemm::kName, gemm.precision);
        if (gemm.is_small_row) named.function = "gemm_row";
      },
      [&](const Convolution& conv) {
        if (is_narrow(conv.precision)) named = narrow(Convolution::kName, conv.precision);
      },
      [&](const Lookup& lookup) { named = narrow(Lookup::kName, lookup.precision, false); },
      [&](const Attention& /*attention*/) {
        if (call.epilogue) named.function = "masked_attention";
      },
      [&](const Fourier& fourier) {
        named.arguments_type =
            fmt::format("ingot::Fourier<{}>", cpp_type(real_type(fourier.work.buffer->dtype)));
      },
      [&](const RealProduct& product) {
        named.arguments_type =
            fmt::format("ingot::RealProduct<{}>", cpp_type(product.c.buffer->dtype));
      },
      [](const auto& /*other*/) {}};
  std::visit(adjust, call.kernel);
  return named;
}

std::string kernel_name(const Call& call) {
  const KernelFacts facts = facts_of(call.kernel);
  return facts.is_tuned() ? host_invocation(call).function : std::string(facts.name);
}

std::string enumerator_of(Cell cell) {
  constexpr std::array kNames = {"kLstm", "kGru", "kTanh", "kRelu"};
  return fmt::format("ingot::Cell::{}", kNames.at(fmt::underlying(cell)));
}

std::string enumerator_of(FourierKind kind) {
  constexpr std::array kNames = {"kComplex", "kFromReal", "kToReal"};
  return fmt::format("ingot::FourierKind::{}", kNames.at(fmt::underlying(kind)));
}

}  // namespace ingot::compiler
