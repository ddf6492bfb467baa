#include "codegen/cuda/kernel_printer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "codegen/kernels/body_printer.h"
#include "codegen/text/identifiers.h"
#include "codegen/text/scalar_printer.h"
#include "compiler/ir/loop_queries.h"

namespace ingot::compiler {
namespace {

/// As in "ingot::cuda::Sum()".
std::string operation_of(Reduction reduction) {
  return fmt::format("ingot::cuda::{}()", type_name_for(reduction_name(reduction)));
}

Step as_step(const Schedule& schedule) {
  Loop loop{.stores = schedule.stores};
  for (const auto* axes : {&schedule.items, &schedule.inner}) {
    for (const Symbol axis : *axes) loop.axes.push_back({axis});
  }
  if (schedule.packets) loop.axes.push_back({schedule.packets->lane});
  return {std::move(loop)};
}

bool is_same_reduction(Expr a, Expr b) {
  if (a->reduction != b->reduction || a->axes.size() != b->axes.size()) return false;
  Substitution renaming;
  for (std::size_t k = 0; k < a->axes.size(); ++k) {
    if (*a->axes[k]->extent != *b->axes[k]->extent) return false;
    renaming.emplace_back(a->axes[k], b->axes[k]);
  }
  return substitute(a->operands[0], renaming) == b->operands[0];
}

class DeviceKernelPrinter {
 public:
  explicit DeviceKernelPrinter(const Schedule& schedule)
      : schedule_(schedule),
        step_(as_step(schedule)),
        body_(step_, {.has_narrow_axes = schedule.is_narrow,
                      .spells_rounding = true,
                      .unrolls_windows = true}),
        scopes_(body_.scopes()),
        group_(schedule.group_size == 1 ? "Thread" : "Group") {
    for (const Expr expression : expressions_of(step_)) merge_into(used_, expression->symbols);
  }

  KernelFunction print() && {
    scopes_.add(fmt::format("using {} = ingot::cuda::Group<{}, {}>;", group_, schedule_.group_size,
                            body_.axis_type()));
    print_prefetches();
    scopes_.add("ingot::cuda::await_inputs();");
    spread(schedule_.items, used_, BodyPrinter::kLoopNames,
           {"item", group_ + "::number()", group_ + "::count()", true}, [&] { print_item(); });
    KernelFunction kernel =
        body_.finish(body_.can_fault() ? "ingot::cuda::KernelContext" : "", true);
    kernel.specifiers = fmt::format("__global__ void __launch_bounds__({})", schedule_.block_size);
    kernel.headers.emplace_back("ingot/cuda/group.h");
    if (schedule_.packets) kernel.headers.emplace_back("ingot/cuda/packet.h");
    return kernel;
  }

  KernelFunction print_tiled(const ProductTiling& tiling) && {
    const std::int64_t width = schedule_.packets ? schedule_.packets->lane->extent->hint() : 1;
    scopes_.add(fmt::format("using Tile = {};", tiling.tile_type()));
    print_prefetches();
    scopes_.open(true);
    scopes_.declare(schedule_.items[0], {"row"});
    scopes_.declare(schedule_.items[1], {"column"});
    for (const Expr read : loads_in(schedule_.stores[0].value)) {
      if (read->buffer->storage == Storage::kBlock)
        scopes_.remember({read, std::nullopt}, {width == 1 ? "results[0]" : "results[lane]"});
    }
    schedule_.packets ? print_packets(*schedule_.packets) : print_stores();
    scopes_.close_as(
        fmt::format("ingot::cuda::multiply_tiles<Tile, ingot::cuda::Rows::{0}, /*kCopyBytes=*/{1}, "
                    "/*kWidth=*/{2}>(context, [&]([[maybe_unused]] {3} row, [[maybe_unused]] {3} "
                    "column, [[maybe_unused]] ingot::cuda::Packet<float, {2}> results)",
                    tiling.has_windows ? "kOfWindows" : "kOfMatrix", tiling.copy_bytes, width,
                    body_.axis_type()),
        "});");
    KernelFunction kernel =
        body_.finish(fmt::format("ingot::cuda::TiledProduct<{}>", cpp_type(tiling.dtype)), true);
    kernel.specifiers = "__global__ void INGOT_TILED_KERNEL";
    return kernel;
  }

 private:
  void print_prefetches() {
    for (const Buffer* weight : schedule_.prefetched) {
      scopes_.add(fmt::format("ingot::cuda::prefetch({}, {});", body_.address(weight, 0).text,
                              weight->elements().hint()));
    }
  }

  /// Which of the numbered iterations this thread takes.
  struct Share {
    std::string counter, first, stride;
    bool keeps_values = false;  ///< Whether what reads memory must stay inside the loop.
    int sharers = 0;            ///< The stride, if that is known.
  };

  Share share_of_group(const std::string& counter) const {
    return {counter, "Group::member()", std::to_string(schedule_.group_size), false,
            schedule_.group_size};
  }

  /// One loop over all iterations of `axes`. Only those in `used` get a variable.
  void spread(const std::vector<Symbol>& axes, const SymbolSet& used,
              const BodyPrinter::Names& names, const Share& share,
              const BodyPrinter::Action& body) {
    const Sym count = iterations_of(axes);
    const Code end = body_.index(count);
    // Unrolled, all of a thread's loads are in flight at once.
    constexpr std::int64_t kMaxUnrolledTurns = 16;
    const std::int64_t turns =
        share.sharers > 0 && count.constant() ? ceil_div(count, share.sharers).hint() : 0;
    const bool is_unrolled = 1 < turns && turns <= kMaxUnrolledTurns;
    scopes_.open(share.keeps_values || !is_uniform(count));
    const std::string counter = axes.size() == 1
                                    ? scopes_.declare(axes[0], names)
                                    : scopes_.declare(Symbol::axis(count), {share.counter});
    if (is_unrolled) {
      scopes_.add(fmt::format("const {} {} = turn * {} + {};", body_.axis_type(), counter,
                              share.stride, share.first));
      if (!divide_exactly(count, share.sharers))
        scopes_.add(fmt::format("if ({} >= {}) continue;", counter, end.text));
    }
    for (std::size_t level = 0; axes.size() > 1 && level < axes.size(); ++level) {
      if (!contains(used, axes[level])) continue;
      Code value{counter};
      if (level + 1 < axes.size())
        value = infix(value, "/", body_.index(iterations_of(std::span(axes).subspan(level + 1))));
      if (level > 0) value = infix(value, "%", body_.index(*axes[level]->extent));
      scopes_.add(fmt::format("const {} {} = {};", body_.axis_type(),
                              scopes_.declare(axes[level], names), value.text));
    }
    body();
    if (is_unrolled) {
      return scopes_.close_as(
          fmt::format("#pragma unroll\nfor (int turn = 0; turn < {}; ++turn)", turns));
    }
    scopes_.close_as(fmt::format("for ({0} {1} = {2}; {1} < {3}; {1} += {4})", body_.axis_type(),
                                 counter, share.first, end.within(Binding::kSum), share.stride));
  }

  void print_if(const std::string& condition, const BodyPrinter::Action& body) {
    scopes_.open(true);
    body();
    scopes_.close_as("if (" + condition + ")");
  }

  void print_stores() {
    for (const Store& store : schedule_.stores) body_.store(store);
  }

  void print_item() {
    if (schedule_.scan) {
      print_scan(*schedule_.scan);
    } else if (schedule_.atomic) {
      print_atomic(*schedule_.atomic);
    } else if (schedule_.packets) {
      print_packets(*schedule_.packets);
    } else if (schedule_.group_size == 1) {
      body_.loops(schedule_.inner, BodyPrinter::kLoopNames, [&] { print_stores(); });
    } else {
      for (const Expr reduction : schedule_.reductions) print_reduction(reduction);
      if (schedule_.inner.empty()) {
        print_if("Group::member() == 0", [&] { print_stores(); });
      } else {
        spread(schedule_.inner, used_, BodyPrinter::kLoopNames, share_of_group("element"),
               [&] { print_stores(); });
      }
    }
  }

  void print_reduction(Expr reduction) {
    // Fusion gives each use of a row's mean a copy of it, with axes of its own.
    for (const Expr earlier : schedule_.reductions) {
      if (earlier == reduction) break;
      if (is_same_reduction(earlier, reduction))
        return scopes_.remember({reduction, std::nullopt}, body_.scalar(earlier));
    }
    const bool is_widened = is_long_sum(reduction, schedule_.group_size);
    const Code share =
        body_.accumulate(reduction, is_widened ? DType::kFloat64 : reduction.dtype(),
                         [&](const BodyPrinter::Action& add) {
                           spread(reduction->axes, reduction->operands[0]->symbols,
                                  BodyPrinter::kReductionNames, share_of_group("term"), add);
                         });
    scopes_.add(fmt::format("{0} = Group::reduce({0}, {1});", share.text,
                            operation_of(reduction->reduction)));
    scopes_.remember({reduction, std::nullopt},
                     is_widened ? call("static_cast<float>", {share}) : share);
  }

  /// The group takes a run of the line at a time, and carries the total from each to the next.
  void print_scan(const Update& update) {
    const Store& total = schedule_.stores[0];
    const Symbol axis = schedule_.inner[0];
    const DType dtype = total.buffer->dtype;
    const Code length = body_.index(*axis->extent);
    // Not as a value, which the stores below would take for the running total.
    const Code start = body_.element(total.buffer, substitute(update.previous->index, {{axis, 0}}));
    scopes_.add(fmt::format("{} carried = {};", cpp_type(dtype), start.text));

    scopes_.open();
    const std::string position = scopes_.declare(axis, BodyPrinter::kLoopNames);
    const std::string is_inside = infix({position}, "<", length).text;
    scopes_.add(fmt::format("const {} {} = first + Group::member();", body_.axis_type(), position));
    scopes_.add(fmt::format("{} total = {};", cpp_type(dtype),
                            body_.scalar(identity_of(update.reduction, dtype)).text));
    print_if(is_inside, [&] { scopes_.add("total = " + body_.scalar(update.term).text + ";"); });
    scopes_.add(
        fmt::format("total = Group::scan(total, carried, {});", operation_of(update.reduction)));
    const bool keeps_all_totals = total.offset.depends_on(axis);
    const auto store_total = [&](const char* name) {
      scopes_.add(fmt::format("{} = {};", body_.element(total.buffer, total.offset).text, name));
    };
    print_if(is_inside, [&] {
      if (keeps_all_totals) store_total("total");
      for (const Store& store : std::span(schedule_.stores).subspan(1)) {
        scopes_.remember({load(total.buffer, total.offset), std::nullopt}, {"total"});
        body_.store(store);
      }
    });
    scopes_.close_as(fmt::format("for ({} first = 0; first < {}; first += {})", body_.axis_type(),
                                 length.within(Binding::kSum), schedule_.group_size));
    if (keeps_all_totals) return;
    scopes_.add("Group::wait();");
    print_if("Group::member() == 0", [&] { store_total("carried"); });
  }

  void print_atomic(const Update& update) {
    const Store& store = schedule_.stores[0];
    body_.store_with(store, [&] {
      const Code term = body_.scalar(update.term);
      scopes_.add(fmt::format("ingot::cuda::atomically({}, {}, {});",
                              body_.address(store.buffer, store.offset).text, term.text,
                              operation_of(update.reduction)));
    });
  }

  void print_packets(const Packets& packets) {
    const Store& store = schedule_.stores[0];
    const std::int64_t width = packets.lane->extent->hint();
    const auto first_of = [&](const Buffer* buffer, Sym offset) {
      return body_.address(buffer, offset - packets.lane).text;
    };
    for (const Expr read : packets.loads) {
      const std::string source = first_of(read->buffer, read->index),
                        name = scopes_.fresh_name("loaded");
      scopes_.add(
          fmt::format("const auto {} = ingot::cuda::load_packet<{}>({});", name, width, source));
      scopes_.remember({read, std::nullopt}, {name + "[lane]"});
    }
    scopes_.add(
        fmt::format("ingot::cuda::Packet<{}, {}> packet;", cpp_type(store.buffer->dtype), width));
    scopes_.open();
    scopes_.declare(packets.lane, {"lane"});
    scopes_.add("packet[lane] = " + body_.scalar(store.value).text + ";");
    scopes_.close_as(fmt::format("#pragma unroll\nfor (int lane = 0; lane < {}; ++lane)", width));
    scopes_.add(fmt::format("ingot::cuda::store_packet({}, packet);",
                            first_of(store.buffer, store.offset)));
  }

  const Schedule& schedule_;
  Step step_;
  BodyPrinter body_;
  Scopes& scopes_;
  std::string group_;
  SymbolSet used_;
};

}  // namespace

KernelFunction print_device_kernel(const Schedule& schedule) {
  return DeviceKernelPrinter(schedule).print();
}

KernelFunction print_tiled_kernel(const Schedule& epilogue, const ProductTiling& tiling) {
  return DeviceKernelPrinter(epilogue).print_tiled(tiling);
}

}  // namespace ingot::compiler
