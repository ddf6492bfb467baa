// The stack machine of pickle protocols 2 to 5.
#include "compiler/frontend/pickle.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <map>

#include "compiler/frontend/refuse.h"
#include "compiler/ir/limits.h"

namespace ingot::compiler {
namespace {

using PickledKind = Pickled::Kind;

enum class Opcode : std::uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kBytes4 = 'B',
  kBytes1 = 'C',
  kFloat = 'G',
  kInt4 = 'J',
  kInt1 = 'K',
  kInt2 = 'M',
  kNone = 'N',
  kPersistentId = 'Q',
  kReduce = 'R',
  kText4 = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kBuild = 'b',
  kGlobal = 'c',
  kAppends = 'e',
  kGet1 = 'h',
  kGet4 = 'j',
  kPut1 = 'q',
  kPut4 = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProtocol = 0x80,
  kNewObject = 0x81,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kTrue = 0x88,
  kFalse = 0x89,
  kLong = 0x8a,
  kText1 = 0x8c,
  kEmptySet = 0x8f,
  kAddItems = 0x90,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
};

void require(bool holds) { require_well_formed(holds, "a pickle in it is damaged"); }

class Unpickler {
 public:
  Unpickler(std::string_view data, std::deque<Pickled>& store)
      : data_(data), store_(store), copies_left_(kMaxPickleCopies * data.size()) {}

  const Pickled& run() {
    for (;;) {
      const auto opcode = static_cast<Opcode>(take_unsigned(1));
      if (opcode == Opcode::kStop) return top();
      if (!push_leaf(opcode) && !combine(opcode) && !keep_books(opcode)) {
        refuse("a pickle in the archive uses the unknown opcode {:#x}", static_cast<int>(opcode));
      }
    }
  }

 private:
  std::string_view take(std::size_t count) {
    require(count <= data_.size());
    const std::string_view taken = data_.substr(0, count);
    data_.remove_prefix(count);
    return taken;
  }

  std::string take_line() {
    std::string line(take(data_.find('\n')));
    take(1);
    return line;
  }

  /// Little-endian. Only the low 64 bits are kept.
  std::uint64_t take_unsigned(std::size_t count) {
    const std::string_view bytes = take(count);
    std::uint64_t value = 0;
    for (std::size_t i = count; i-- > 0;) value = value << 8 | static_cast<std::uint8_t>(bytes[i]);
    return value;
  }

  std::int64_t take_signed(std::size_t count) {
    const int unused_bits = count == 0 || count >= 8 ? 0 : 64 - 8 * count;
    return static_cast<std::int64_t>(take_unsigned(count) << unused_bits) >> unused_bits;
  }

  double take_big_endian_double() {
    std::uint64_t bits = 0;
    for (const char byte : take(8)) bits = bits << 8 | static_cast<std::uint8_t>(byte);
    return std::bit_cast<double>(bits);
  }

  bool push(Pickled value) {
    stack_.push_back(&store_.emplace_back(std::move(value)));
    return true;
  }
  bool push_integer(std::int64_t value) {
    return push({.kind = PickledKind::kInteger, .integer = value});
  }
  bool push_text(std::size_t length_bytes) {
    return push(
        {.kind = PickledKind::kText, .text = std::string(take(take_unsigned(length_bytes)))});
  }
  bool push_global(const std::string& module, const std::string& name) {
    return push({.kind = PickledKind::kGlobal, .text = module + "." + name});
  }

  /// A few bytes can copy a container of any size, and so double it over and over.
  template <class Container>
  Container copy_of(const Container& container) {
    require(container.size() <= copies_left_);
    copies_left_ -= container.size();
    return container;
  }

  Pickled& top() {
    require(!stack_.empty());
    return *stack_.back();
  }

  std::vector<const Pickled*> pop(std::size_t count) {
    require(count <= stack_.size());
    std::vector<const Pickled*> popped(stack_.end() - count, stack_.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }

  std::vector<const Pickled*> pop_to_mark() {
    require(!marks_.empty());
    const std::size_t mark = marks_.back();
    marks_.pop_back();
    return pop(stack_.size() - mark);
  }

  bool push_leaf(Opcode opcode) {
    switch (opcode) {
      case Opcode::kNone:
        return push({});
      case Opcode::kTrue:
      case Opcode::kFalse:
        return push_integer(opcode == Opcode::kTrue);
      case Opcode::kInt1:
        return push_integer(take_unsigned(1));
      case Opcode::kInt2:
        return push_integer(take_unsigned(2));
      case Opcode::kInt4:
        return push_integer(take_signed(4));
      case Opcode::kLong:
        return push_integer(take_signed(take_unsigned(1)));
      case Opcode::kFloat:
        return push({.kind = PickledKind::kFloat, .real = take_big_endian_double()});
      case Opcode::kText1:
      case Opcode::kBytes1:
        return push_text(1);
      case Opcode::kText4:
      case Opcode::kBytes4:
        return push_text(4);
      case Opcode::kEmptyTuple:
      case Opcode::kEmptyList:
      case Opcode::kEmptyDict:
      case Opcode::kEmptySet:
        return push({.kind = PickledKind::kContainer});
      case Opcode::kGlobal: {
        const std::string module = take_line();
        return push_global(module, take_line());
      }
      default:
        return false;
    }
  }

  bool append(const std::vector<const Pickled*>& items) {
    top().items.insert(top().items.end(), items.begin(), items.end());
    return true;
  }

  bool set_items(const std::vector<const Pickled*>& pairs) {
    require(pairs.size() % 2 == 0);
    for (std::size_t i = 0; i < pairs.size(); i += 2) {
      top().entries.emplace_back(pairs[i], pairs[i + 1]);
    }
    return true;
  }

  /// The state of an object is a dict of attributes, or a tuple of them if it has slots.
  bool set_state(const Pickled& state) {
    std::vector<const Pickled*> parts = copy_of(state.items);
    parts.push_back(&state);
    for (const Pickled* part : parts) {
      if (part == &top()) continue;
      std::ranges::copy(copy_of(part->entries), std::back_inserter(top().entries));
    }
    return true;
  }

  bool combine(Opcode opcode) {
    switch (opcode) {
      case Opcode::kTuple:
        return push({.kind = PickledKind::kContainer, .items = pop_to_mark()});
      case Opcode::kTuple1:
        return push({.kind = PickledKind::kContainer, .items = pop(1)});
      case Opcode::kTuple2:
        return push({.kind = PickledKind::kContainer, .items = pop(2)});
      case Opcode::kTuple3:
        return push({.kind = PickledKind::kContainer, .items = pop(3)});
      case Opcode::kAppend:
        return append(pop(1));
      case Opcode::kAppends:
      case Opcode::kAddItems:
        return append(pop_to_mark());
      case Opcode::kSetItem:
        return set_items(pop(2));
      case Opcode::kSetItems:
        return set_items(pop_to_mark());
      case Opcode::kBuild:
        return set_state(*pop(1)[0]);
      case Opcode::kPersistentId:
        return push({.kind = PickledKind::kPersistentId, .items = copy_of(pop(1)[0]->items)});
      case Opcode::kStackGlobal: {
        const auto names = pop(2);
        return push_global(copy_of(names[0]->text), copy_of(names[1]->text));
      }
      case Opcode::kReduce:
      case Opcode::kNewObject: {
        const auto call = pop(2);
        return push({.kind = PickledKind::kObject,
                     .text = copy_of(call[0]->text),
                     .items = copy_of(call[1]->items)});
      }
      default:
        return false;
    }
  }

  bool keep_books(Opcode opcode) {
    switch (opcode) {
      case Opcode::kProtocol:
      case Opcode::kFrame:
        take(opcode == Opcode::kProtocol ? 1 : 8);
        return true;
      case Opcode::kMark:
        marks_.push_back(stack_.size());
        return true;
      case Opcode::kPut1:
      case Opcode::kPut4:
        memo_[take_unsigned(opcode == Opcode::kPut1 ? 1 : 4)] = &top();
        return true;
      case Opcode::kMemoize:
        memo_.emplace(memo_.size(), &top());
        return true;
      case Opcode::kGet1:
      case Opcode::kGet4: {
        const auto found = memo_.find(take_unsigned(opcode == Opcode::kGet1 ? 1 : 4));
        require(found != memo_.end());
        stack_.push_back(found->second);
        return true;
      }
      default:
        return false;
    }
  }

  std::string_view data_;
  std::deque<Pickled>& store_;
  std::size_t copies_left_;
  std::vector<Pickled*> stack_;
  std::vector<std::size_t> marks_;
  std::map<std::uint64_t, Pickled*> memo_;
};

}  // namespace

const Pickled& Pickled::item(std::size_t index) const {
  require(index < items.size());
  return *items[index];
}

const Pickled* Pickled::find(std::string_view key) const {
  const auto found = std::ranges::find_if(entries, [key](const auto& entry) {
    const Pickled& name = *entry.first;
    return key == (name.kind == PickledKind::kInteger ? std::to_string(name.integer) : name.text);
  });
  return found == entries.end() ? nullptr : found->second;
}

const Pickled& unpickle(std::string_view data, std::deque<Pickled>& store) {
  return Unpickler(data, store).run();
}

}  // namespace ingot::compiler
