#include "codegen/kernels/invocation.h"
#include <fmt/format.h>
#include <ingot/cpu/fixed_layers.h>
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

Invocation with_levels(std::string_view name) {
  return {fmt::format("{}_levels", name), "ingot::Levels" + type_name_for(name)};
}

/// The template arguments of a kernel in ingot/cpu/fixed_kernels.h.
std::string fixed_arguments(Fixed fixed, Sym columns, Sym runs, Sym length, Sym row_stride,
                            Sym line) {
  return fmt::format(
      "<FixedLayer</*kColumns=*/{}, /*kRuns=*/{}, /*kLength=*/{}, /*kRowStride=*/{}, "
      "/*kLine=*/{}>, "
      "/*kInRegisters=*/{}>",
      columns.hint(), runs.hint(), length.hint(), row_stride.hint(),
      fixed_line(line.constant().value_or(0)), fixed == Fixed::kInRegisters);
}

std::string fixed_name(const Gemm& gemm) {
  return "fixed_gemm" + fixed_arguments(gemm.fixed, gemm.n, 1, gemm.k, *gemm.a.row_stride, gemm.m);
}

std::string fixed_name(const Convolution& conv) {
  const ConvolutionSizes& sizes = conv.sizes;
  const Sym runs = sizes.runs();
  return "fixed_convolution" +
         fixed_arguments(conv.fixed, sizes.output_channels, runs, floor_div(sizes.patch(), runs),
                         sizes.width.stride * sizes.input_channels, sizes.width.output);
}

}  // namespace

Invocation host_invocation(const Call& call) {
  Invocation named = usual(facts_of(call.kernel));
  const Overloaded adjust{
      [&](const Gemm& gemm) {
        if (is_narrow(gemm.precision)) named = narrow(Gemm::kName, gemm.precision);
        if (gemm.factors) named = with_levels(Gemm::kName);
        if (gemm.is_small_row) named.function = "gemm_row";
        if (gemm.fixed != Fixed::kNo) named.function = fixed_name(gemm);
      },
      [&](const Convolution& conv) {
        if (is_narrow(conv.precision)) named = narrow(Convolution::kName, conv.precision);
        if (conv.factors) named = with_levels(Convolution::kName);
        if (conv.fixed != Fixed::kNo) named.function = fixed_name(conv);
        if (conv.line_weight) named.function = "winograd_line";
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
      [&](const ByteFilter& /*filter*/) { named.arguments_type = "ingot::ByteFilter"; },
      [](const auto& /*other*/) {}};
  std::visit(adjust, call.kernel);
  if (call.is_compact) named.function = "compact_" + named.function;
  if (named.function.starts_with("fixed_")) named.header = "ingot/cpu/fixed_layers.h";
  return named;
}

std::string kernel_name(const Call& call) {
  const KernelFacts facts = facts_of(call.kernel);
  if (!facts.is_tuned()) return std::string(facts.name);
  const std::string function = host_invocation(call).function;
  return function.substr(0, function.find('<'));
}

std::string enumerator_of(Cell cell) {
  constexpr std::array kNames = {"kLstm", "kGru", "kTanh", "kRelu"};
  return fmt::format("ingot::Cell::{}", kNames.at(fmt::underlying(cell)));
}

std::string enumerator_of(CacheType type) {
  constexpr std::array kNames = {"kFloat16", "kBFloat16", "kInt8"};
  return fmt::format("ingot::CacheType::{}", kNames.at(fmt::underlying(type)));
}

std::string enumerator_of(FourierKind kind) {
  constexpr std::array kNames = {"kComplex", "kFromReal", "kToReal"};
  return fmt::format("ingot::FourierKind::{}", kNames.at(fmt::underlying(kind)));
}

}  // namespace ingot::compiler
