#include "compiler/lowering/builder.h"

#include <fmt/format.h>
#include <ingot/cpu/kernel_arguments.h>

#include <algorithm>

#include "compiler/ir/error.h"

namespace ingot::compiler {
namespace {

/// The tensor's memory, if it needs no conversion.
std::optional<Strided> find_exact(const Tensor& tensor) {
  std::optional<Strided> view = find_strided(tensor);
  return view && view->buffer->dtype == tensor.dtype() ? view : std::nullopt;
}

bool has_strides(const Strided& view, const Shape& strides) {
  for (std::size_t dim = 0; dim < strides.size(); ++dim) {
    if (view.shape[dim] != 1 && view.strides[dim] != strides[dim]) return false;
  }
  return true;
}

/// Whether a condition on sizes folds to true both where one of them is zero and where it is not,
/// as `n > 0 or n * m == 0` does.
bool holds_by_cases(Expr condition) {
  if (condition->op != Op::kOr || condition->reads_memory) return false;
  return std::ranges::any_of(condition->symbols, [&](Symbol size) {
    if (size->range.min != 0 || size->range.max < 1 || size->extent) return false;
    const Symbol positive = Symbol::size(size->name, {1, size->range.max}, size->hint);
    return is_true(substitute(condition, {{size, 0}})) &&
           is_true(substitute(condition, {{size, positive}}));
  });
}

Loop make_loop(const Shape& shape, const Dims& ordered,
               const std::function<std::vector<Store>(const Indices&)>& stores) {
  const Indices indices = indices_of(shape);
  Loop loop{.stores = stores(indices)};
  for (int dim = 0; dim < std::ssize(shape); ++dim) {
    if (shape[dim] != 1)
      loop.axes.push_back({*indices[dim].symbol(), std::ranges::count(ordered, dim) > 0});
  }
  return loop;
}

Loop make_assignment(const Strided& target, const Tensor& source) {
  invariant(target.shape.size() == source.shape().size(), "an assignment changes the rank");
  return make_loop(target.shape, {}, [&](const Indices& index) {
    return std::vector{target.store(index, source.at(index))};
  });
}

/// The tensor without the dimensions that it is only broadcast along.
Tensor compact(const Tensor& tensor, int kept_dim) {
  Tensor result = tensor;
  const Indices axes = indices_of(tensor.shape());
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    const std::optional<Symbol> axis = axes[dim].symbol();
    if (dim != kept_dim && axis && !contains(tensor.body()->symbols, *axis)) {
      result = narrow(result, dim, 0, 1);
    }
  }
  return result;
}

Strided broadcast_view(Strided view, const Shape& shape) {
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    if (view.shape[dim] != shape[dim]) view.strides[dim] = 0;
  }
  view.shape = shape;
  return view;
}

}  // namespace

Builder::Builder(Program& program, Function& function, WeightTable& weights)
    : program_(program),
      function_(function),
      weights_(weights),
      steps_(&function.steps),
      bound_(function.signature.symbols) {}

Strided Builder::allocate(DType dtype, const Shape& shape, const Dims& order) {
  Shape in_memory = shape;
  for (std::size_t k = 0; k < order.size(); ++k) in_memory[k] = shape[order[k]];
  Buffer* buffer =
      &program_.buffers.emplace_back(Buffer{provenance_.current().name, dtype, in_memory});
  return {buffer, 0, shape, dense_strides(shape, order)};
}

Strided Builder::store_anew(const Tensor& tensor, const Dims& order) {
  const Strided target = allocate(tensor.dtype(), tensor.shape(), order);
  if (tensor.elements() == 0) return target;
  Provenance provenance = provenance_.of_stored(tensor.body());
  target.buffer->name = provenance.name;
  add(make_assignment(target, tensor), std::move(provenance));
  return target;
}

Strided Builder::stored(const Tensor& tensor, const Dims& order) {
  const Shape strides = dense_strides(tensor.shape(), order);
  if (Buffer* entry = weights_.rearranged(order.empty() ? tensor : permute(tensor, order), {})) {
    return {entry, 0, tensor.shape(), strides};
  }
  std::vector<std::int64_t> layout;
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    layout.insert(layout.end(), {tensor.size(dim).id(), strides[dim].id()});
  }
  const std::tuple key(tensor.body()->id, tensor.dtype(), std::move(layout));
  if (const auto found = stored_.find(key); found != stored_.end()) return found->second;
  return stored_[key] = store_anew(tensor, order);
}

Strided Builder::copy_of(const Tensor& tensor) { return store_anew(tensor, natural_order(tensor)); }

void Builder::assign(const Strided& target, const Tensor& source) {
  if (element_count(target.shape) == 0) return;
  add(make_assignment(target, source), provenance_.of({source.body()}));
}

Strided Builder::strided(const Tensor& tensor) {
  if (const auto view = find_exact(tensor)) return *view;
  const Tensor distinct = compact(tensor, -1);
  return broadcast_view(stored(distinct, natural_order(distinct)), tensor.shape());
}

Strided Builder::with_unit_stride(const Tensor& tensor, int dim) {
  std::optional<Strided> view = find_exact(tensor);
  if (!view || (tensor.size(dim) != 1 && view->strides[dim] != 1)) {
    const Tensor distinct = compact(tensor, dim);
    Dims order = natural_order(distinct);
    std::erase(order, dim);
    order.push_back(dim);
    view = broadcast_view(stored(distinct, order), tensor.shape());
  }
  view->strides[dim] = 1;
  return *view;
}

Strided Builder::dense(const Tensor& tensor, const Dims& order) {
  const Shape strides = dense_strides(tensor.shape(), order);
  const std::optional<Strided> view = find_exact(tensor);
  if (!view || !has_strides(*view, strides)) return stored(tensor, order);
  return {view->buffer, view->offset, view->shape, strides};
}

Pointer Builder::packed(const Tensor& tensor, const Packing& packing) {
  if (Buffer* entry = weights_.rearranged(tensor, packing)) return {entry};
  invariant(packing.encoding == Encoding::kPanels, "only weights can be transformed");
  const Tensor matrices = reshape(tensor, {packing.matrices, packing.rows, packing.columns});
  const Tensor panels(DType::kFloat32, packing.shape(), [&](const Indices& index) {
    const Sym column = index[1] * kPanelWidth + index[3];
    return branch(less(column, packing.columns), matrices.at({index[0], index[2], column}),
                  constant(DType::kFloat32, 0));
  });
  return dense(panels).reading();
}

Tensor Builder::realize(const Tensor& tensor) { return strided(tensor).tensor(); }

Tensor Builder::reused(const Tensor& tensor) {
  return !tensor || is_cheap(tensor) ? tensor : realize(tensor);
}

Tensor Builder::broadcast(const Tensor& tensor, const Shape& shape) {
  invariant(std::ssize(shape) >= tensor.rank(), "a broadcast drops dimensions");
  const std::size_t added = shape.size() - tensor.rank();
  bool repeats = element_count(shape.without_last(tensor.rank())) != 1;
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    const Sym size = tensor.size(dim), wanted = shape[added + dim];
    if (size != 1) require_equal(size, wanted, "the operands' sizes must match");
    repeats |= size == 1 && wanted != 1;
  }
  // What depends on no index is computed once, ahead of the loops that use it.
  const bool is_hoisted = !tensor.body()->reads_memory && tensor.elements() == 1;
  return expand(repeats && !is_hoisted ? reused(tensor) : tensor, shape);
}

Shape Builder::broadcast_shape(const std::vector<Tensor>& tensors) {
  Shape shape;
  for (const Tensor& tensor : tensors) {
    if (tensor.rank() > std::ssize(shape))
      shape.insert(shape.begin(), tensor.rank() - shape.size(), 1);
    for (int dim = 0; dim < tensor.rank(); ++dim) {
      Sym& size = shape[shape.size() - tensor.rank() + dim];
      if (size == 1 || (tensor.size(dim) != 1 && tensor.size(dim).constant()))
        size = tensor.size(dim);
    }
  }
  return shape;
}

Tensor Builder::map(DType dtype, const std::vector<Tensor>& operands,
                    const std::function<Expr(const std::vector<Expr>&)>& element) {
  const Shape shape = broadcast_shape(operands);
  std::vector<Expr> elements;
  for (const Tensor& operand : operands) {
    elements.push_back(operand ? broadcast(operand, shape).body() : Expr());
  }
  return {dtype, shape, [&](const Indices&) { return element(elements); }};
}

void Builder::loop(const Shape& shape, const Dims& ordered,
                   const std::function<std::vector<Store>(const Indices&)>& stores) {
  if (element_count(shape) != 0) add(make_loop(shape, ordered, stores));
}

void Builder::call(Kernel kernel, std::optional<Epilogue> epilogue) {
  add(Call{std::move(kernel), epilogue}, provenance_.current());
}

Tensor Builder::kernel(Kernel kernel, DType dtype, const Shape& shape,
                       const std::function<Expr(Expr, const Indices&)>& finish) {
  const Strided target = allocate(dtype, shape);
  if (element_count(shape) == 0) return target.tensor();
  const Shape leading = shape.without_last(1);
  const Symbol row = Symbol::axis(element_count(leading)), column = Symbol::axis(shape.back());
  Buffer* block = &program_.buffers.emplace_back(
      Buffer{"result", compute_type(dtype), {*row->extent, shape.back()}, Storage::kBlock});
  const Sym offset = row * shape.back() + column;
  Expr value = load(block, offset);
  if (finish) value = finish(value, inserted(unflatten(row, leading), std::ssize(leading), column));
  call(std::move(kernel),
       Epilogue{row, column, block, {target.buffer, offset, cast(dtype, value)}});
  return target.tensor();
}

Sym Builder::bind_size(Expr value, std::optional<Sym> limit) {
  const Range range{0, limit ? limit->range().max : Range::kInfinity};
  const Symbol size = Symbol::size("count", range, limit ? limit->hint() : 8);
  bound_.push_back(size);
  add(Bind{size, cast(DType::kInt64, value), limit});
  return size;
}

void Builder::bind(Symbol symbol, Expr value) {
  std::optional<Sym> limit;
  if (value.dtype() == DType::kInt64) {
    const Range range = symbol->range;
    const std::string message = "a value that depends on data must be at {} {}, as it was exported";
    if (range.min > -Range::kInfinity) {
      require(less_equal(integer(range.min), value),
              fmt::format(fmt::runtime(message), "least", range.min));
    }
    if (range.max < Range::kInfinity) {
      require(less_equal(value, integer(range.max)),
              fmt::format(fmt::runtime(message), "most", range.max));
    }
    if (!value->reads_memory) limit = as_index(value);
  }
  bound_.push_back(symbol);
  add(Bind{symbol, value, limit});
}

bool Builder::bind_if_new(Sym recorded, Sym value) {
  const std::optional<Symbol> symbol = recorded.symbol();
  if (!symbol || (*symbol)->definition || is_bound(*symbol)) return false;
  bind(*symbol, integer(value));
  return true;
}

bool Builder::is_bound(Symbol symbol) const { return contains(bound_, symbol); }

void Builder::require(Expr condition, const std::string& message) {
  if (is_true(condition) || holds_by_cases(condition)) return;
  Signature& signature = function_.signature;
  const auto is_input = [&](Symbol symbol) { return contains(signature.symbols, symbol); };
  if (steps_ != &function_.steps || condition->reads_memory || is_false(condition) ||
      !std::ranges::all_of(condition->symbols, is_input)) {
    add(Require{condition, message});
  } else if (std::ranges::count(signature.guards, condition, &Guard::condition) == 0) {
    const std::string origin = to_string(provenance_.current().origin);
    signature.guards.push_back({condition, origin.empty() ? message : message + " in " + origin});
  }
}

void Builder::expect(Expr condition, const std::string& message) {
  if (!condition->reads_memory) return require(condition, message);
  add(Require{condition, message, /*is_relied_on=*/false});
}

void Builder::require_equal(Sym a, Sym b, const std::string& message) {
  require(a.id() < b.id() ? equal(a, b) : equal(b, a), message);
}

void Builder::add(decltype(Step::action) action) {
  Step step{std::move(action)};
  Provenance provenance = provenance_.of(expressions_of(step));
  add(std::move(step.action), std::move(provenance));
}

void Builder::add(decltype(Step::action) action, Provenance provenance) {
  if (provenance.operators.empty()) provenance.operators = {"copy"};
  steps_->push_back(
      {std::move(action), std::move(provenance.operators), std::move(provenance.origin)});
  Step& step = steps_->back();
  if (std::ranges::any_of(expressions_of(step), [](Expr each) { return each->can_fault; }))
    replace_in(step, blaming(describe(provenance_.current().origin)));
}

Builder::Checkpoint Builder::checkpoint() const {
  return {steps_->size(), program_.buffers.size(), bound_.size(),
          function_.signature.guards.size()};
}

void Builder::roll_back(const Checkpoint& checkpoint) {
  const auto truncate = [](auto& list, std::size_t size) {
    list.erase(list.begin() + size, list.end());
  };
  truncate(*steps_, checkpoint.steps);
  truncate(bound_, checkpoint.bound);
  truncate(function_.signature.guards, checkpoint.guards);
  for (std::size_t k = checkpoint.buffers; k < program_.buffers.size(); ++k) {
    const Buffer* buffer = &program_.buffers[k];
    std::erase_if(stored_, [&](const auto& entry) { return entry.second.buffer == buffer; });
  }
}

Steps Builder::capture(const std::function<void()>& body) {
  struct Restore {
    Builder& builder;
    Steps* steps;
    decltype(stored_) stored;
    std::vector<Symbol> bound;
    ProvenanceTracker provenance;
    ~Restore() {
      builder.steps_ = steps;
      builder.stored_ = std::move(stored);
      builder.bound_ = std::move(bound);
      builder.provenance_ = std::move(provenance);
    }
  };
  Steps block;
  const Restore restore{*this, std::exchange(steps_, &block), stored_, bound_, provenance_};
  body();
  return block;
}

}  // namespace ingot::compiler
