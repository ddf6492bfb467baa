// Decides who performs the epilogue of each product: the kernel that multiplies, a library or a
// loop.
#include <ingot/cuda/tile_costs.h>

#include <algorithm>

#include "compiler/ir/loop_queries.h"
#include "compiler/ir/product_shape.h"
#include "compiler/passes/loops/block_index.h"
#include "compiler/targets/cuda/passes.h"

namespace ingot::compiler {
namespace {

std::optional<Rows> as_matrix(Buffer* buffer, Sym offset, const Epilogue& epilogue) {
  const std::optional<Sym> stride = stride_along(offset, epilogue.row);
  if (!stride || !is_uniform(*stride)) return std::nullopt;
  const Sym start = offset - epilogue.row * *stride - epilogue.column;
  if (!is_uniform(start) || (*stride != 0 && !known_le(*epilogue.column->extent, *stride)))
    return std::nullopt;
  return Rows{{buffer, start}, *stride};
}

/// Without a cast between a 16-bit float and float32.
Expr unconverted(Expr value) {
  const bool converts = value->op == Op::kCast &&
                        compute_type(value.dtype()) == compute_type(value->operands[0].dtype());
  return converts ? value->operands[0] : value;
}

bool reads(Expr value, const Buffer* block) {
  return std::ranges::any_of(loads_in(value), [&](Expr read) { return read->buffer == block; });
}

/// `dtype` is that of the operands whose product is in `block`.
void add_terms(Expr value, const Buffer* block, DType dtype, std::vector<Expr>& terms) {
  // A library does not round a 16-bit product between its additions.
  const Expr narrow = unconverted(value);
  if (value.dtype() == DType::kFloat32 && narrow != value && narrow.dtype() == dtype &&
      unconverted(narrow) != narrow && reads(narrow, block))
    return add_terms(unconverted(narrow), block, dtype, terms);
  if (value->op != Op::kAdd) {
    terms.push_back(value->op == Op::kCast && value.dtype() == DType::kFloat32 ? unconverted(value)
                                                                               : value);
    return;
  }
  for (const Expr operand : value->operands) add_terms(operand, block, dtype, terms);
}

DType operand_type(const Kernel& kernel) {
  const auto* gemm = std::get_if<Gemm>(&kernel);
  return (gemm ? gemm->a.start : std::get<Convolution>(kernel).input).buffer->dtype;
}

/// A product of 16-bit floats can leave its result unrounded.
DType widest_result(const Kernel& kernel) {
  const DType dtype = operand_type(kernel);
  return std::holds_alternative<Gemm>(kernel) ? compute_type(dtype) : dtype;
}

void set_result(Kernel& kernel, const Rows& result) {
  const Pointer start{result.start.buffer, result.start.offset, false, true};
  if (auto* gemm = std::get_if<Gemm>(&kernel)) {
    gemm->result = {start, result.stride};
  } else {
    std::get<Convolution>(kernel).result = start;
  }
}

/// The operand, if `value` is a ReLU.
Expr rectified(Expr value) {
  for (const Expr operand : value->operands) {
    if (value == maximum(operand, constant(operand.dtype(), 0))) return operand;
  }
  return {};
}

/// False if the kernel has a term in this role already, or takes none.
bool take_term(Kernel& kernel, const Rows& term, Sym columns) {
  const bool is_bias = term.stride == 0;
  if (auto* gemm = std::get_if<Gemm>(&kernel)) {
    const auto has_same_role = [&](const Rows& other) { return (other.stride == 0) == is_bias; };
    if (gemm->has_batches() || std::ranges::any_of(gemm->terms, has_same_role)) return false;
    gemm->terms.push_back(term);
    return true;
  }
  auto& conv = std::get<Convolution>(kernel);
  std::optional<Pointer>& role = is_bias ? conv.bias : conv.addend;
  if (role || (!is_bias && term.stride != columns)) return false;
  role = term.start;
  return true;
}

/// A kernel with which the library does all of the epilogue, if it can: it adds a bias and another
/// matrix, and after a convolution it rectifies.
std::optional<Kernel> absorb(Kernel kernel, const Epilogue& epilogue) {
  const Store& store = epilogue.store;
  const DType dtype = store.buffer->dtype;
  const Sym columns = *epilogue.column->extent;
  auto* conv = std::get_if<Convolution>(&kernel);
  const std::optional<Rows> result = as_matrix(store.buffer, store.offset, epilogue);
  if (!result || result->stride == 0 || !is_true(store.condition)) return std::nullopt;
  if (dtype != operand_type(kernel) && dtype != widest_result(kernel)) return std::nullopt;
  if (conv && result->stride != columns) return std::nullopt;

  Expr sum = unconverted(store.value);
  if (conv && rectified(sum)) {
    conv->has_relu = true;
    sum = rectified(sum);
  }
  std::vector<Expr> terms;
  add_terms(sum, epilogue.block, operand_type(kernel), terms);
  if (std::erase(terms, load(epilogue.block, epilogue.row * columns + epilogue.column)) != 1)
    return std::nullopt;
  set_result(kernel, *result);
  for (const Expr term : terms) {
    if (term->op != Op::kLoad || term.dtype() != dtype) return std::nullopt;
    const std::optional<Rows> matrix = as_matrix(term->buffer, term->index, epilogue);
    const bool overlaps = term->buffer == store.buffer && (conv || term->index != store.offset);
    if (!matrix || overlaps || !take_term(kernel, *matrix, columns)) return std::nullopt;
  }
  return kernel;
}

/// Whether a generated kernel is to multiply and go on with the epilogue. Large 16-bit products
/// are better left to the libraries' larger instructions.
bool suits_tiles(const Kernel& kernel, const Epilogue& epilogue) {
  const std::optional<ProductShape> shape = product_shape(kernel);
  if (!shape || compute_type(shape->dtype) != DType::kFloat32 ||
      !known_le(*epilogue.column->extent, INT32_MAX / 2) || epilogue.store.value->can_fault)
    return false;
  return shape->dtype == DType::kFloat32 ||
         (shape->is_aligned &&
          shape->hinted_products() <=
              cuda::most_products_in_tiles(std::holds_alternative<Convolution>(kernel), false));
}

/// Whether the epilogue multiplies the plain result, which until then may be too large for its
/// type.
bool scales_result(const Epilogue& epilogue) {
  const auto is_result = [&](Expr x) { return x->op == Op::kLoad && x->buffer == epilogue.block; };
  bool scales = false;
  visit(epilogue.store.value, [&](Expr node) {
    scales |= node->op == Op::kMultiply && std::ranges::any_of(node->operands, is_result);
  });
  return scales;
}

/// Has the call store its plain result, and returns the loop that finishes it.
Loop finish_in_loop(Kernel& kernel, const Epilogue& epilogue, Program& program) {
  Store store = epilogue.store;
  // Of the final type if possible, so that the loop can work in place.
  const bool is_in_place = store.buffer->dtype == operand_type(kernel) && !scales_result(epilogue);
  const DType dtype = is_in_place ? operand_type(kernel) : widest_result(kernel);
  Buffer* result =
      &program.buffers.emplace_back(Buffer{store.buffer->name, dtype, epilogue.block->shape});
  set_result(kernel, {{result}, *epilogue.column->extent});
  Step loop{Loop{{{epilogue.row}, {epilogue.column}}, {store}}};
  const auto from_result = [&](Expr read) {
    return read->buffer == epilogue.block ? cast(read.dtype(), load(result, read->index)) : read;
  };
  replace_in(loop, {Op::kLoad, from_result});
  return std::get<Loop>(loop.action);
}

}  // namespace

void split_epilogues(Program& program) {
  rewrite_steps(program, [&](Step step, Steps& steps) {
    auto* call = std::get_if<Call>(&step.action);
    // The mask and the limits now say all that attention's epilogue does.
    if (call && std::holds_alternative<Attention>(call->kernel)) call->epilogue.reset();
    if (!call || !call->epilogue) return steps.push_back(std::move(step));
    const Epilogue epilogue = *call->epilogue;
    const bool is_tiled = suits_tiles(call->kernel, epilogue);
    if (!is_tiled) call->epilogue.reset();
    // Where a device leaves the tiles' product to cuBLASLt, that may then be the only launch.
    const std::optional<Kernel> whole = is_tiled && !std::holds_alternative<Gemm>(call->kernel)
                                            ? std::nullopt
                                            : absorb(call->kernel, epilogue);
    if (whole) call->kernel = *whole;
    if (whole || is_tiled) return steps.push_back(std::move(step));
    Step finish{finish_in_loop(call->kernel, epilogue, program), step.operators, step.origin};
    step.operators.resize(std::min<std::size_t>(step.operators.size(), 1));
    steps.push_back(std::move(step));
    steps.push_back(std::move(finish));
  });
}

}  // namespace ingot::compiler
