#include "codegen/cuda/call_printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "codegen/kernels/body_printer.h"
#include "codegen/text/identifiers.h"
#include "codegen/text/scalar_printer.h"
#include "compiler/ir/error.h"
#include "compiler/ir/overloaded.h"
#include "compiler/ir/product_shape.h"

namespace ingot::compiler {
namespace {

/// The limits of <ingot/cuda/sort.h> and <ingot/cuda/top.h>. Beyond them a sort needs CUB, which is
/// slow to build.
constexpr std::int64_t kMaxShortRow = 4096, kMaxFewKeys = 1024;

/// cuDNN builds a kernel for each shape, which only a large one that never changes repays.
bool suits_cudnn(const Attention& attention) {
  constexpr std::int64_t kMinFlops = 1'000'000'000;
  return size_of(attention.query.start.buffer->dtype) == 2 && has_fixed_sizes(attention) &&
         !attention.mask && !attention.key_limits && attention.flops().hint() >= kMinFlops;
}

void adjust_for_attention(Invocation& named, const Attention& attention) {
  if (suits_cudnn(attention)) {
    named.function = "ingot::cuda::cudnn_attention";
    named.header = "ingot/cuda/cudnn_attention.h";
  }
  // It is built for the largest heads that it may get.
  named.function += fmt::format("</*kMaxHeadSize=*/{}, /*kMaxValueSize=*/{}>",
                                attention.head_size.range().max, attention.value_size.range().max);
}

/// A tuned kernel's struct takes the type of the operands, and for a product also that of the
/// result.
Invocation device_invocation(const Kernel& kernel) {
  const KernelFacts facts = facts_of(kernel);
  Invocation named{fmt::format("ingot::cuda::{}", facts.name),
                   facts.is_tuned() ? "ingot::cuda::" + type_name_for(facts.name)
                                    : host_invocation({kernel}).arguments_type,
                   fmt::format("ingot/cuda/{}.h", facts.is_tuned() ? facts.name : facts.family)};
  const auto add_types = [&](auto... dtypes) {
    named.arguments_type += fmt::format("<{}>", fmt::join(std::array{cpp_type(dtypes)...}, ", "));
  };
  const auto choose_sorter = [&](bool is_short) {
    named.function += is_short ? "<ingot::cuda::ShortRows>" : "<ingot::cuda::AnyRows>";
    if (!is_short) named.header = "ingot/cuda/long_sort.h";
  };
  const Overloaded adjust{
      [&](const Gemm& gemm) {
        add_types(gemm.a.start.buffer->dtype,
                  gemm.result ? gemm.result->start.buffer->dtype : DType::kFloat32);
      },
      [&](const Convolution& conv) { add_types(conv.input.buffer->dtype); },
      [&](const Attention& attention) {
        add_types(attention.query.start.buffer->dtype);
        adjust_for_attention(named, attention);
      },
      [&](const SortRows& sort) { choose_sorter(known_le(sort.length, kMaxShortRow)); },
      [&](const SelectRanked& ranked) { choose_sorter(known_le(ranked.length, kMaxShortRow)); },
      [&](const SortRecords& sort) { choose_sorter(known_le(sort.count, kMaxShortRow)); },
      [&](const SelectTop& top) {
        choose_sorter(known_le(top.length, kMaxShortRow) || known_le(top.count, kMaxFewKeys));
      },
      [](const auto& /*other*/) {}};
  std::visit(adjust, kernel);
  return named;
}

}  // namespace

KernelFunction print_device_call(const Step& step) {
  invariant(
      std::ranges::none_of(expressions_of(step), [](Expr each) { return each->reads_memory; }),
      "the arguments of a library call are on the device");
  const Kernel& kernel = std::get<Call>(step.action).kernel;
  BodyPrinter body(step);
  const std::string head = body.begin_call(kernel, device_invocation(kernel));
  if (std::holds_alternative<Convolution>(kernel) && has_fixed_sizes(kernel))
    body.scopes().add("arguments.has_fixed_sizes = true;");
  body.scopes().add(head + ");");
  return body.finish("ingot::cuda::Frame&");
}

KernelFunction print_tiled_call(const Step& step, const ProductTiling& tiling,
                                const KernelFunction& kernel, const std::string& name) {
  const Kernel& product = std::get<Call>(step.action).kernel;
  Invocation named = device_invocation(product);
  named.function += "<Tile>";
  named.header = fmt::format("ingot/cuda/tiled_{}.h", facts_of(product).name);
  BodyPrinter body(step);
  body.scopes().add(fmt::format("using Tile = {};", tiling.tile_type()));
  std::vector<std::string> words = {body.begin_call(product, named), name};
  for (const auto& argument : kernel.arguments) {
    const auto* buffer = std::get_if<Buffer*>(&argument);
    words.push_back(
        (buffer ? body.address(*buffer, 0) : body.index(std::get<Symbol>(argument))).text);
  }
  body.scopes().add(fmt::format("{});", fmt::join(words, ", ")));
  return body.finish("ingot::cuda::Frame&");
}

bool waits_for_device(const Kernel& kernel) {
  return std::holds_alternative<DecomposeHermitian>(kernel) ||
         std::holds_alternative<DecomposeSingular>(kernel);
}

}  // namespace ingot::compiler
