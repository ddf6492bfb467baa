// Takes the epilogues off calls of cuBLASLt and cuDNN, which run no code of ours.
#include <algorithm>

#include "compiler/ir/loop_queries.h"
#include "compiler/passes/loop_passes.h"
#include "compiler/passes/loops/block_index.h"

namespace ingot::compiler {
namespace {

/// Elements [row, column] with adjacent columns, or one row of them for all rows.
struct Matrix {
  Pointer start;
  Sym row_stride;
};

std::optional<Matrix> as_matrix(Buffer* buffer, Sym offset, const Epilogue& epilogue) {
  const std::optional<Sym> stride = stride_along(offset, epilogue.row);
  if (!stride || !is_uniform(*stride)) return std::nullopt;
  const Sym start = offset - epilogue.row * *stride - epilogue.column;
  if (!is_uniform(start) || (*stride != 0 && !known_le(*epilogue.column->extent, *stride)))
    return std::nullopt;
  return Matrix{{buffer, start}, *stride};
}

/// Without a cast between a 16-bit float and float32.
Expr unconverted(Expr value) {
  const bool converts = value->op == Op::kCast &&
                        compute_type(value.dtype()) == compute_type(value->operands[0].dtype());
  return converts ? value->operands[0] : value;
}

void add_terms(Expr value, std::vector<Expr>& terms) {
  if (value->op != Op::kAdd) {
    terms.push_back(value->op == Op::kCast && value.dtype() == DType::kFloat32 ? unconverted(value)
                                                                               : value);
    return;
  }
  for (const Expr operand : value->operands) add_terms(operand, terms);
}

bool has_field(const std::vector<Field>& fields, std::string_view name) {
  return std::ranges::count(fields, name, &Field::name) > 0;
}

bool is_product(const Call& call) { return call.kernel == "ingot::cuda::gemm"; }

DType operand_type(const Call& call) {
  const auto is_pointer = [](const Field& f) { return std::holds_alternative<Pointer>(f.value); };
  return std::get<Pointer>(std::ranges::find_if(call.fields, is_pointer)->value).buffer->dtype;
}

/// A product of 16-bit floats can leave its result unrounded.
DType widest_result(const Call& call) {
  return is_product(call) ? compute_type(operand_type(call)) : operand_type(call);
}

std::vector<Field> result_fields(const Call& call, const Matrix& result) {
  std::vector<Field> fields = {
      {"result", Pointer{result.start.buffer, result.start.offset, false, true}}};
  if (is_product(call)) fields.push_back({"result_row_stride", integer(result.row_stride)});
  return fields;
}

/// The fields that make the library do all of the epilogue, if it can: a product adds a bias and
/// another matrix.
std::optional<std::vector<Field>> absorb(const Call& call, const Epilogue& epilogue) {
  const Store& store = epilogue.store;
  const DType dtype = store.buffer->dtype;
  const Sym columns = *epilogue.column->extent;
  const std::optional<Matrix> result = as_matrix(store.buffer, store.offset, epilogue);
  if (!result || result->row_stride == 0 || !is_true(store.condition)) return std::nullopt;
  if (dtype != operand_type(call) && dtype != widest_result(call)) return std::nullopt;
  if (!is_product(call) && result->row_stride != columns) return std::nullopt;

  std::vector<Expr> terms;
  add_terms(unconverted(store.value), terms);
  if (std::erase(terms, load(epilogue.block, epilogue.row * columns + epilogue.column)) != 1)
    return std::nullopt;
  const bool takes_terms = is_product(call) && !has_field(call.fields, "outer_batches") &&
                           !has_field(call.fields, "inner_batches");
  std::vector<Field> fields = result_fields(call, *result);
  for (const Expr term : terms) {
    if (!takes_terms || term->op != Op::kLoad || term.dtype() != dtype) return std::nullopt;
    const std::optional<Matrix> matrix = as_matrix(term->buffer, term->index, epilogue);
    if (!matrix || (term->buffer == store.buffer && term->index != store.offset))
      return std::nullopt;
    const char* role = matrix->row_stride == 0 ? "bias" : "addend";
    if (has_field(fields, role)) return std::nullopt;
    fields.push_back({role, matrix->start});
    if (matrix->row_stride != 0)
      fields.push_back({"addend_row_stride", integer(matrix->row_stride)});
  }
  return fields;
}

/// Has the call store its plain result, and returns the loop that finishes it.
Loop finish_in_loop(Call& call, const Epilogue& epilogue, Program& program) {
  Store store = epilogue.store;
  // Of the final type if possible, so that the loop can work in place.
  const DType dtype =
      store.buffer->dtype == operand_type(call) ? operand_type(call) : widest_result(call);
  Buffer* result =
      &program.buffers.emplace_back(Buffer{store.buffer->name, dtype, epilogue.block->shape});
  std::ranges::copy(result_fields(call, {{result}, *epilogue.column->extent}),
                    std::back_inserter(call.fields));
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
    if (!call || !call->epilogue) {
      steps.push_back(std::move(step));
      return;
    }
    const Epilogue epilogue = *std::exchange(call->epilogue, std::nullopt);
    if (const auto fields = absorb(*call, epilogue)) {
      call->fields.insert(call->fields.end(), fields->begin(), fields->end());
      steps.push_back(std::move(step));
      return;
    }
    Step finish{finish_in_loop(*call, epilogue, program), step.operators, step.origin};
    step.operators.resize(std::min<std::size_t>(step.operators.size(), 1));
    steps.push_back(std::move(step));
    steps.push_back(std::move(finish));
  });
}

}  // namespace ingot::compiler
