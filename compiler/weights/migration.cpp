#include "compiler/weights/migration.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <ranges>
#include <set>

#include "compiler/frontend/refuse.h"
#include "compiler/weights/decode.h"
#include "compiler/weights/identity.h"

namespace ingot::compiler {
namespace {

using Entries = std::vector<const TableEntry*>;
/// The entries of the old file that hold parts of each value.
using Matches = std::map<const Value*, Entries>;

constexpr const char* kAdvice = "give the archive and the options that it was made with";

Matches match_by_recipe(const Model& model, const std::vector<TableEntry>& old) {
  std::map<std::uint64_t, Entries> by_recipe;
  for (const TableEntry& entry : old) by_recipe[entry.weight.recipe].push_back(&entry);
  Matches matches;
  Recipes recipes;
  const auto match = [&](const Value* value) {
    const auto found = by_recipe.find(recipes.of(*value));
    if (found != by_recipe.end()) matches[value] = found->second;
  };
  for (const StoredTensor& tensor : model.tensors) match(tensor.value);
  for (const Node* node : model.weights.nodes) std::ranges::for_each(node->results, match);
  return matches;
}

/// Format 1 has only names. Different values may have the same, as when two norms are folded into
/// one layer; those are told apart by their order.
Matches match_by_name(const Model& model, const std::vector<TableEntry>& old,
                      const std::vector<TableEntry>& wanted) {
  std::map<std::string, std::pair<Entries, std::vector<const Value*>>> namesakes;
  for (const TableEntry& entry : old) namesakes[entry.quoted_name].first.push_back(&entry);
  for (const TableEntry& entry : wanted) {
    if (!is_companion(entry.weight.encoding))
      namesakes[entry.quoted_name].second.push_back(entry.weight.source);
  }
  // A value may no longer be stored itself, if it is tied to another or has been split.
  std::map<std::string, const Value*> latest;
  for (const StoredTensor& tensor : model.tensors)
    latest[fmt::format("{:?}", tensor.value->name)] = tensor.value;
  for (const Node* node : model.weights.nodes) {
    if (!node->results.empty() && node->results[0] != nullptr) {
      const Value*& known = latest[fmt::format("{:?}", node->results[0]->name)];
      if (known == nullptr || known->type == node->results[0]->type) known = node->results[0];
    }
  }
  Matches matches;
  for (auto& [name, sides] : namesakes) {
    auto& [entries, sources] = sides;
    if (sources.empty() && latest.contains(name)) sources = {latest.at(name)};
    if (sources.empty()) refuse("it has {}, which this model lacks; {}", name, kAdvice);
    if (entries.empty()) continue;
    std::set<std::string> layouts;
    for (const TableEntry* entry : entries) layouts.insert(entry->layout());
    if (layouts.size() == entries.size() &&
        std::ranges::count(sources, sources[0]) == std::ssize(sources)) {
      matches[sources[0]] = entries;
      continue;
    }
    if (entries.size() != sources.size())
      refuse("it has {} entries called {}, where this model has {}; {}", entries.size(), name,
             sources.size(), kAdvice);
    for (std::size_t i = 0; i < entries.size(); ++i) matches[sources[i]].push_back(entries[i]);
  }
  return matches;
}

/// A file may hold two tensors that are equal in the archive, and that this model stores once.
void check_twins_agree(const Model& model, const ShippedFile& old,
                       const std::vector<TableEntry>& entries) {
  for (const auto& [twin, kept] : model.twins) {
    const auto is_of = [](const Value* value) {
      return std::views::filter([name = fmt::format("{:?}", value->name)](const TableEntry& entry) {
        return entry.quoted_name == name;
      });
    };
    for (const TableEntry& a : entries | is_of(twin)) {
      for (const TableEntry& b : entries | is_of(kept)) {
        if (a.layout() == b.layout() && !std::ranges::equal(old.data_of(a), old.data_of(b)))
          refuse("its {} and {} differ, but are equal in the archive; give --no-folding",
                 a.quoted_name, b.quoted_name);
      }
    }
  }
}

bool lies_within(const Weight& view, std::int64_t elements) {
  if (std::ranges::count(view.sizes, 0) > 0) return true;
  // In floating point, so that the numbers of a damaged table cannot overflow.
  long double last = view.offset, count = 1;
  for (std::size_t dim = 0; dim < view.sizes.size(); ++dim) {
    last += static_cast<long double>(view.sizes[dim] - 1) * view.strides[dim];
    count *= view.sizes[dim];
  }
  return last < elements && count <= elements;
}

/// Calls `action` with the place in its source of each element of the view, in row-major order.
void for_each_place(const Weight& view, const auto& action, std::size_t dim = 0,
                    std::int64_t place = 0) {
  if (dim == view.sizes.size()) return action(view.offset + place);
  for (std::int64_t i = 0; i < view.sizes[dim]; ++i)
    for_each_place(view, action, dim + 1, place + i * view.strides[dim]);
}

class Migration {
 public:
  Migration(Model& model, const ShippedFile& old, Matches matches)
      : model_(model), old_(old), matches_(std::move(matches)) {}

  std::optional<std::span<const std::byte>> provide(const TableEntry& wanted) {
    const Weight& weight = wanted.weight;
    const Entries& entries = matches_[weight.source];
    const auto same = std::ranges::find(entries, wanted.layout(), &TableEntry::layout);
    if (same != entries.end()) return old_.data_of(**same);
    bool is_held = !entries.empty();
    if (is_held) {
      const std::vector<bool>& held = recover(*weight.source);
      for_each_place(weight, [&](std::int64_t place) { is_held &= held[place]; });
    }
    if (!is_held) derive(*weight.source);
    for (const Value* parameter : weight.parameters) derive(*parameter);
    return std::nullopt;
  }

 private:
  /// Sees to it that all of the value comes from the old file.
  void derive(const Value& value) {
    if (!derived_.insert(&value).second) return;
    if (!matches_[&value].empty()) {
      if (std::ranges::count(recover(value), false) == 0) return;
      refuse("it has {:?} only in part, or in a form that cannot be converted; {}", value.name,
             kAdvice);
    }
    if (value.producer == nullptr) refuse("it lacks {:?}; {}", value.name, kAdvice);
    // A file without such a flag could only be written if it was true.
    if (value.producer->op == "ingot.is_computable")
      return install(value, DType::kBool, {std::byte{1}});
    for (const Value* operand : operands_of(*value.producer)) derive(*operand);
  }

  /// Installs what the value's entries hold, and says which elements those are.
  const std::vector<bool>& recover(const Value& value) {
    const std::int64_t count = element_count(value.type.shape).hint();
    const auto [place, is_new] = held_.try_emplace(&value, count);
    std::vector<bool>& held = place->second;
    Entries entries = matches_.at(&value);
    std::erase_if(entries, [](const TableEntry* entry) { return !is_decodable(*entry); });
    if (!is_new || entries.empty()) return held;

    // The most accurate goes last, over the others.
    std::ranges::stable_sort(entries, std::greater(), [](const TableEntry* entry) {
      return std::tuple(entry->weight.precision, -size_of(entry->dtype), entry->weight.encoding);
    });
    const DType dtype = decoded_type(*entries.back());
    const std::int64_t size = size_of(dtype);
    std::vector<std::byte> elements(count * size);
    for (const TableEntry* entry : entries) {
      if (decoded_type(*entry) != dtype) continue;
      const bool converts =
          dtype == value.type.dtype || (is_floating(dtype) && is_floating(value.type.dtype));
      if (!converts || !lies_within(entry->weight, count))
        refuse("its {} is not {}; {}", entry->quoted_name, to_string(value.type), kAdvice);
      const std::vector<std::byte> decoded =
          decode(*entry, old_.data_of(*entry), scales_of(*entry, value));
      const std::byte* next = decoded.data();
      for_each_place(entry->weight, [&](std::int64_t at) {
        std::memcpy(&elements[at * size], std::exchange(next, next + size), size);
        held[at] = true;
      });
    }
    install(value, dtype, std::move(elements));
    return held;
  }

  std::span<const std::byte> scales_of(const TableEntry& rows, const Value& value) const {
    const auto view_of = [](const Weight& weight) {
      return std::tie(weight.sizes, weight.strides, weight.offset, weight.precision);
    };
    for (const TableEntry* entry : matches_.at(&value)) {
      if (entry->weight.encoding == Encoding::kRowScales &&
          view_of(entry->weight) == view_of(rows.weight))
        return old_.data_of(*entry);
    }
    return {};
  }

  /// Makes the value the result of a node that converts these elements to its type.
  void install(const Value& value, DType dtype, std::vector<std::byte> elements) {
    const auto storage = std::make_shared<const std::vector<std::byte>>(std::move(elements));
    Value* stored = model_.store.make_value(value.name, {dtype, value.type.shape});
    model_.tensors.push_back({stored, *storage, storage});
    model_.store.make_node("aten.alias.default", {{"self", stored}}, {const_cast<Value*>(&value)},
                           {});
  }

  Model& model_;
  const ShippedFile& old_;
  Matches matches_;
  std::set<const Value*> derived_;
  std::map<const Value*, std::vector<bool>> held_;
};

}  // namespace

ReadyEntries migrate(Model& model, const Plan& plan, const ShippedFile& old) {
  old.verify();
  const bool has_recipes = old.header().version > 1;
  if (has_recipes && old.header().graph_hash != plan.graph_hash) {
    refuse("it is for another model: its graph is {:016x}, but the archive's is {:016x}",
           old.header().graph_hash, plan.graph_hash);
  }
  const std::vector<TableEntry> entries = parse_table(old.table()), wanted = table_entries(plan);
  check_twins_agree(model, old, entries);
  Migration migration(
      model, old,
      has_recipes ? match_by_recipe(model, entries) : match_by_name(model, entries, wanted));
  model.folded_scales.clear();  // They are in the file's values already.
  ReadyEntries ready;
  for (const TableEntry& entry : wanted) ready.push_back(migration.provide(entry));
  return ready;
}

}  // namespace ingot::compiler
