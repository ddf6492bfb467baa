// The Loops IR: ordered steps over flat buffers. Layout is whatever the offsets say.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <variant>
#include <vector>

#include "compiler/ir/expr.h"
#include "compiler/ir/graph.h"
#include "compiler/ir/kernel_queries.h"
#include "compiler/ir/signature.h"
#include "compiler/ir/target.h"

namespace ingot::compiler {

struct Store {
  Buffer* buffer = nullptr;
  Sym offset;
  Expr value;
  Expr condition = boolean(true);
};

struct Axis {
  Symbol symbol;
  /// If not set, no two iterations that differ along this axis touch an element that one writes.
  bool is_ordered = false;
};

/// A loop nest, outermost axis first. Each iteration performs the stores in order.
struct Loop {
  std::vector<Axis> axes;
  std::vector<Store> stores;
};

/// What becomes of element (row, column) of a tuned kernel's result, which `store` reads as
/// block[row * columns + column].
struct Epilogue {
  Symbol row, column;
  Buffer* block;
  Store store;
};

/// A call of the support library.
struct Call {
  Kernel kernel;
  std::optional<Epilogue> epilogue;
  /// Whether it takes the form of the kernel that needs the least memory.
  bool is_compact = false;
};

/// Row-major elements, as libtorch takes and gives them.
struct DenseTensor {
  Pointer pointer;
  Shape shape;
};

struct LibtorchArgument {
  /// As much of the schema's type as the C++ for it depends on. All but the first two are lists.
  enum class Form : std::uint8_t {
    kPlain,
    kTensor,  ///< A number is made into a tensor, and None is an undefined one.
    kTensors,
    kOptionalTensors,
    kScalars,
    kIntegers,
    kSizes,
    kReals,
    kFlags,
  };
  /// std::monostate is None.
  using Element = std::variant<std::monostate, DenseTensor, Expr, std::string, DType, Option>;

  std::string name;
  Form form = Form::kPlain;
  std::vector<Element> elements;  ///< Just one, unless it is a list.

  bool is_list() const { return form > Form::kTensor; }
};

/// A call of one of libtorch's operators. It may fail, and may have effects that no buffer shows.
struct LibtorchCall {
  std::string op;      ///< As a node names it.
  std::string schema;  ///< As PyTorch prints it.
  std::vector<LibtorchArgument> arguments;
  /// Where to copy what it returns, with lists flattened. Those that nothing needs are empty.
  std::vector<std::optional<DenseTensor>> results;
  /// The symbols that it binds. Each is one dimension of a result, and has no upper bound.
  std::vector<Symbol> sizes;
};

/// An argument of a user's kernel, or an item of one.
struct UserArgument {
  std::string name;  ///< The parameter's.
  std::string type;  ///< As C++ spells it. Empty for an item whose list says it.
  /// std::monostate stands for a list, a tuple or an optional, which is made of `items`.
  std::variant<std::monostate, DenseTensor, Expr, std::string> value;
  std::vector<UserArgument> items;
};

/// A call of a function in a user's header. It may have effects that no buffer shows.
struct UserKernelCall {
  /// What it takes before `arguments`. Only a kernel that takes a stream works on device memory.
  enum class Context : std::uint8_t { kNone, kThreads, kStream };

  std::string function;  ///< Qualified, and with its template arguments.
  Context context = Context::kNone;
  std::vector<UserArgument> arguments;  ///< Its results are among them.
  bool returns_error = false;
  /// The symbols that it binds: every dimension of each result that it has allocated itself.
  std::vector<Symbol> sizes;
};

/// Copies a whole buffer to another of the same type and size.
struct Copy {
  Buffer* from;
  Buffer* to;
};

/// Copies the part of the state, or of an input, that is about to be overwritten. If the call
/// fails, the copies go back, the last one first.
struct Save {
  Pointer target, copy;
  /// The offsets of `runs` runs of `length` elements. A negative one is skipped. Without them there
  /// is one run, from the start.
  std::optional<Pointer> starts;
  Sym runs = 1, length;
};

/// Gives a symbol its value in mid-call: int64 for a size, float64 for a `variable`.
struct Bind {
  Symbol symbol;
  Expr value;
  std::optional<Sym> upper_bound;
};

/// Ends the call with an error unless `condition` holds.
struct Require {
  Expr condition;
  std::string message;
  /// If not, the steps after it stay within their buffers even when it does not hold.
  bool is_relied_on = true;
};

struct Step;
using Steps = std::vector<Step>;

struct Branch {
  Expr condition;
  Steps if_true, if_false;
};

/// for (counter = 0;; ++counter) { test; if (!condition) break; body; }
struct Repeat {
  Symbol counter;
  Steps test;
  Expr condition;
  Steps body;
  /// Whether data decides when it ends, so that the caller may have to interrupt it.
  bool is_open_ended = false;
};

/// Branches that may run on different threads at once: none writes an element that another uses.
/// They hold only loops and calls that cannot fail.
struct SideBySide {
  std::vector<Steps> branches;
};

/// Runs `body` for each `tile` below `count`. No tile uses an element that another writes, but for
/// the temporaries that only the body uses: each tile has those to itself.
struct Tiles {
  enum class Schedule : std::uint8_t {
    kOneByOne,   ///< All threads work on each.
    kAtOnce,     ///< Each thread takes whole tiles.
    kEndInTurn,  ///< The same, but the last step runs in the tiles' order, and may see theirs.
  };

  Symbol tile;
  Sym count;
  Schedule schedule = Schedule::kAtOnce;
  /// Only loops, calls, further tiles and the binding of sizes.
  Steps body;

  bool is_threaded() const { return schedule != Schedule::kOneByOne; }
};

/// The expressions of any but a Loop or a Call may load, but hold no reduction or check.
struct Step {
  std::variant<Loop, Call, LibtorchCall, UserKernelCall, Copy, Save, Bind, Require, Branch, Repeat,
               SideBySide, Tiles>
      action;
  /// The operators that it computes, by their short names, in order.
  std::vector<std::string> operators;
  Origin origin;
};

enum class Encoding : std::uint8_t {
  kDense,
  /// Each matrix as [ceil(columns / 16)][rows][16], padded with zeros. In a precision narrower than
  /// float32, as ingot/narrow_weights.h has it.
  kPanels,
  /// A [3, 3, rows, columns] filter g as the matrices of G g G', in panels, for tiles of 2 or 4.
  kWinograd2,
  kWinograd4,
  /// Rows of 8-bit or 4-bit integers and their float32 scales, for generated loops to read.
  kIntegerRows,
  kRowScales,
  /// An archive's own int8 matrices, in panels. A parameter, if any, is each column's zero point.
  /// At Precision::kInt4, their bytes have only 16 values, and take half the room.
  kQuantizedPanels,
  /// What Winograd's inner product needs beside the panels of one matrix: ingot/cpu/pair_sums.h.
  kPairSums,
  /// A [taps, rows, columns] filter for Winograd's algorithm along one dimension, beside its
  /// panels.
  kWinogradLine,
};

/// Whether such an entry only serves another of the same view, and cannot stand for it.
inline bool is_companion(Encoding encoding) {
  return encoding == Encoding::kPairSums || encoding == Encoding::kWinogradLine;
}

/// An entry of the weights file: `source` in row-major order, viewed by `sizes`, `strides` and
/// `offset`, converted to the buffer's type, read as [matrices, rows, columns] and encoded.
struct Weight {
  Buffer* buffer = nullptr;
  const Value* source = nullptr;
  std::vector<std::int64_t> sizes, strides;
  std::int64_t offset = 0;
  Encoding encoding = Encoding::kDense;
  std::int64_t matrices = 1, rows = 1, columns = 1;  ///< Unused for kDense.
  Precision precision = Precision::kArchive;
  /// Further values of the weights graph that the encoding takes in.
  std::vector<const Value*> parameters;
  /// A hash of how `source` follows from the stored tensors.
  std::uint64_t recipe = 0;
};

/// The precision that the user wants for each stored tensor.
struct PrecisionPolicy {
  Precision precision = Precision::kArchive;
  std::unordered_map<const Value*, Precision> exceptions;
  /// The stored tables of embeddings that are also the weight of a product.
  std::unordered_set<const Value*> tied_tables;
  /// The stored bytes that hold just 4-bit integers: from -8 to 7, or unsigned from 0 to 15.
  std::unordered_set<const Value*> nibble_tensors;
};

/// What a product, convolution or embedding with a stored weight has come to.
struct WeightedLayer {
  std::string name;
  const Value* weight = nullptr;
  Precision precision = Precision::kArchive;
  /// Why that is not the model's precision; empty if it is.
  std::string reason;
};

struct State {
  Buffer* buffer = nullptr;
  /// Indexes Program::weights. The generator of random numbers has none: the runner gives it its
  /// first values, which are the seed and a count of draws.
  int initial_weight = -1;

  bool is_generator() const { return initial_weight < 0; }
};

struct Function {
  std::string name;
  Signature signature;
  /// Parallel to the signature's ports; null for those that are not tensors. All are row-major.
  std::vector<Buffer*> inputs, outputs;
  Steps steps;
  /// What each CPU thread needs for the kernels, apart from the tensors of its tile.
  std::int64_t scratch_bytes = 0;
};

/// How often an operator occurs with one kind of implementation.
struct Dispatch {
  enum class Kind : std::uint8_t { kView, kLoops, kKernel, kLibtorch, kUserKernel };
  std::string op;
  Kind kind;
  int count = 0;
};

struct Program {
  Target target;
  bool allows_winograd = true;
  PrecisionPolicy precision;
  std::vector<WeightedLayer> layers;
  std::deque<Buffer> buffers;
  std::vector<Weight> weights;
  std::vector<State> state;
  std::vector<Function> functions;
  std::vector<Dispatch> dispatch;
  /// The file names, without folders, of the headers that declare the user's kernels.
  std::vector<std::string> kernel_headers;
};

/// The buffers that a step reads and writes, without repeats, its nested steps included.
struct Accesses {
  std::vector<Buffer*> reads, writes;
  bool is_read(const Buffer* buffer) const;
  bool is_written(const Buffer* buffer) const;
  bool is_used(const Buffer* buffer) const { return is_read(buffer) || is_written(buffer); }
};
Accesses accesses_of(const Step& step);

/// The stores of a loop or an epilogue, and the pointers that a call passes.
std::vector<const Store*> stores_of(const Step& step);
std::vector<const Pointer*> pointers_of(const Step& step);
/// The symbols that a call into libtorch or of a user's kernel binds.
std::vector<Symbol> sizes_bound_by(const Step& step);
/// Its operators, without repeats.
std::vector<std::string> distinct_operators(const Step& step);
std::vector<Symbol> symbols_of(const std::vector<Axis>& axes);

/// The expressions of the step itself, offsets and extents included, but not of nested steps.
std::vector<Expr> expressions_of(const Step& step);
std::vector<const Steps*> blocks_of(const Step& step);
std::vector<Steps*> blocks_of(Step& step);
/// Visits the steps in order, each before those nested in it.
void for_each_step(const Steps& steps, const std::function<void(const Step&)>& action);
/// In the step itself.
void replace_in(Step& step, const Replacement& replacement);
/// Makes the step, and those nested in it, use `to` wherever they used `from`.
void replace_buffer(Step& step, const Buffer* from, Buffer* to);
Store substitute(const Store& store, const Substitution& substitution);

/// As `for_each_step`, with the hinted number of tiles for which each step runs.
void for_each_tiled_step(const Steps& steps,
                         const std::function<void(const Step&, std::int64_t tiles)>& action);

/// Arithmetic operations of one execution, counting a multiply-add as two.
Sym flops_of(const Step& step);
Sym operations_in(Expr value);

std::string to_string(const Step& step);
std::string to_string(const Program& program);
/// Throws InternalError for a temporary read before it is written, a write to a weight, a store of
/// the wrong type or a symbol that nothing binds.
void verify(const Program& program);

}  // namespace ingot::compiler
