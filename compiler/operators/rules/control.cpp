// Control flow, writes through views, scalars read from tensors, and assertions.
#include "compiler/ir/error.h"
#include "compiler/operators/table.h"

namespace ingot::compiler {
namespace {

Expr truth_of(Builder& build, const Tensor& tensor) {
  return cast(DType::kBool, build.only_element(tensor));
}

std::vector<Tensor> tensors_in(const std::vector<Strided>& memory) {
  std::vector<Tensor> tensors;
  for (const Strided& view : memory) tensors.push_back(view.tensor());
  return tensors;
}

/// Gives a size that only this value determines its symbol; any other has to match.
void assign_checked(Builder& build, const Strided& target, const Tensor& value) {
  for (int dim = 0; dim < value.rank(); ++dim) {
    if (build.bind_if_new(target.shape.at(dim), value.size(dim))) continue;
    build.require_equal(target.shape[dim], value.size(dim),
                        "branches and iterations must agree on sizes");
  }
  build.assign(target, value);
}

Results lower_cond(Operator& op) {
  Builder& build = op.build;
  const Expr condition = truth_of(build, op.tensor("predicate"));
  std::vector<Strided> results;
  for (int k = 0; k < std::ssize(op.node.results); ++k)
    results.push_back(build.allocate(op.dtype(k), op.shape(k)));
  const auto side = [&](const char* region) {
    return build.capture([&] {
      const std::vector<Tensor> values = op.lower_region(region, {});
      for (std::size_t k = 0; k < results.size(); ++k)
        assign_checked(build, results[k], values.at(k));
    });
  };
  build.add(Branch{condition, side("if_true"), side("if_false")});
  for (const Strided& result : results) {
    for (const Sym size : result.shape) {
      for (const Symbol symbol : size.symbols()) build.mark_bound(symbol);
    }
  }
  return tensors_in(results);
}

std::vector<Strided> start_carrying(Operator& op) {
  std::vector<Strided> carried;
  for (const Tensor& initial : op.tensors("carried")) carried.push_back(op.build.copy_of(initial));
  return carried;
}

/// Any new value may depend on any old one, so all are computed before one is replaced.
void carry_over(Builder& build, const std::vector<Strided>& carried,
                const std::vector<Tensor>& values) {
  std::vector<Strided> staged = carried;
  for (std::size_t k = 0; k < carried.size(); ++k) {
    staged[k].buffer = build.allocate(carried[k].buffer->dtype, carried[k].buffer->shape).buffer;
    assign_checked(build, staged[k], values.at(k));
  }
  for (std::size_t k = 0; k < carried.size(); ++k) {
    if (carried[k].buffer->elements() != 0) build.add(Copy{staged[k].buffer, carried[k].buffer});
  }
}

Results lower_while(Operator& op) {
  Builder& build = op.build;
  const std::vector<Strided> carried = start_carrying(op);
  Repeat loop{.counter = Symbol::counter("iteration"), .is_open_ended = true};
  loop.test = build.capture([&] {
    loop.condition = truth_of(build, op.lower_region("condition", tensors_in(carried)).at(0));
  });
  loop.body = build.capture(
      [&] { carry_over(build, carried, op.lower_region("body", tensors_in(carried))); });
  build.add(std::move(loop));
  return tensors_in(carried);
}

Results lower_scan(Operator& op) {
  Builder& build = op.build;
  std::vector<Strided> results = start_carrying(op);
  const std::vector<Strided> carried = results;
  for (auto k = std::ssize(carried); k < std::ssize(op.node.results); ++k)
    results.push_back(build.allocate(op.dtype(k), op.shape(k)));
  const Symbol row = Symbol::counter("iteration");
  const Sym rows = op.tensors("sliced").at(0).size(0);
  std::vector<Tensor> inputs = tensors_in(carried);
  for (const Tensor& sliced : op.tensors("sliced")) {
    build.require_equal(sliced.size(0), rows, "the scanned tensors must have the same length");
    inputs.push_back(select(build.reused(sliced), 0, row));
  }
  if (rows == 0) return tensors_in(results);
  Steps body = build.capture([&] {
    const std::vector<Tensor> values = op.lower_region("body", inputs);
    for (std::size_t k = carried.size(); k < results.size(); ++k)
      assign_checked(build, results[k].narrow(0, row, 1), unsqueeze(values.at(k), 0));
    carry_over(build, carried, values);
  });
  build.add(Repeat{row, {}, less(row, rows), std::move(body)});
  return tensors_in(results);
}

/// The view, applied to the new memory, is a load from exactly the place to store to.
Tensor lower_write(Operator& op) {
  const Strided target = op.updatable("self");
  const Tensor view = op.lower_region("view", {target.tensor()}).at(0), source = op.tensor("src");
  op.build.loop(view.shape(), {}, [&](const Indices& index) {
    const Expr place = cast(target.buffer->dtype, view.at(index));
    if (place->op != Op::kLoad || place->buffer != target.buffer)
      decline("cannot write through this view");
    return std::vector{Store{target.buffer, place->index, cast(place.dtype(), source.at(index))}};
  });
  return target.tensor();
}

Results lower_assertion(Operator& op) {
  op.build.expect(truth_of(op.build, op.self()),
                  op.has("assert_msg") ? op.text("assert_msg") : "an assertion failed");
  return op.optional_tensor("dep_token");
}

Results lower_range_constraint(Operator& op) {
  const Sym size = op.size("size");
  const char* message = "a size is outside the range that it was constrained to";
  if (op.name().ends_with("for_size")) op.build.require(less_equal(0, size), message);
  if (op.has("min")) op.build.require(less_equal(op.size("min"), size), message);
  if (op.has("max")) op.build.require(less_equal(size, op.size("max")), message);
  return op.optional_tensor("dep_token");
}

}  // namespace

void add_control_rules(OperatorTable& table) {
  table.add("ingot::cond", lower_cond);
  table.add("ingot::while", lower_while);
  table.add("ingot::scan", lower_scan);
  table.add("ingot::write", lower_write);
  table.add("item _local_scalar_dense is_nonzero", [](Operator& op) {
    const Tensor element = reshape(op.self(), {});
    return op.name() == "is_nonzero" ? convert(element, DType::kBool) : element;
  });
  table.add("_assert_scalar _assert_async _functional_assert_scalar _functional_assert_async",
            lower_assertion);
  table.add(
      "sym_constrain_range sym_constrain_range_for_size _functional_sym_constrain_range "
      "_functional_sym_constrain_range_for_size",
      lower_range_constraint);
  // The recorded types already say what this one asserts.
  table.add("_assert_tensor_metadata", [](Operator& /*op*/) { return Results(); });
}

}  // namespace ingot::compiler
