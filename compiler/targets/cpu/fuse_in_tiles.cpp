// Finds the chains of steps that are worth running tile by tile, and makes one step of each.
#include <algorithm>

#include "compiler/ir/loop_queries.h"
#include "compiler/targets/cpu/chain.h"
#include "compiler/targets/cpu/passes.h"

namespace ingot::compiler {
namespace {

/// These bound the search, and the length of a generated function.
constexpr int kMaxChainSteps = 24, kMaxPassedInARow = 8, kNearbySteps = 6;
/// A chain ends only in a step that reads a temporary of at least this size, or of an unknown one.
constexpr std::int64_t kMinBytes = 256 * 1024, kMinBytesToSave = 1024;

struct Choice {
  Chain chain;
  Tiling tiling;

  int first() const { return chain.links.back().position; }
  int last() const { return chain.links.front().position; }
};

class TileFuser {
 public:
  TileFuser(Program& program, const Function& function) : program_(program), function_(function) {}

  void fuse(BlockIndex& block) {
    ChainGrower grower(block);
    for (const Choice& choice : best_choices(block, grower)) apply(choice, block);
  }

 private:
  /// The numbers of lines that a chain which ends here might have.
  std::vector<Sym> likely_lines(BlockIndex& block, int last) const {
    const std::int64_t least_bytes = program_.target.saves_memory ? kMinBytesToSave : kMinBytes;
    std::vector<Sym> all;
    const auto add = [&](Sym lines) {
      if (!known_le(lines, 1) && is_uniform(lines) && std::ranges::count(all, lines) == 0)
        all.push_back(lines);
    };
    for (const Buffer* buffer : block.accesses(last).reads) {
      if (!block.is_local(buffer) || known_lt(buffer->bytes(), least_bytes)) continue;
      const auto outermost =
          std::ranges::find_if(buffer->shape, [](Sym size) { return size != 1; });
      add(*outermost);
      add(element_count(buffer->shape.without_last(1)));
    }
    for (int position = last; !all.empty() && position >= std::max(last - kNearbySteps, 0);
         --position) {
      if (const std::optional<Sym> lines = LinedStep::natural_lines(*block.at(position)))
        add(*lines);
    }
    for (const Buffer* buffer : block.accesses(last).writes) {
      for (const Sym size : all.empty() ? Shape() : buffer->shape) {
        if (size == 1) continue;
        add(size);
        break;
      }
    }
    return all;
  }

  /// The planner needs the size of each buffer of a tile before the call starts.
  bool has_known_tiles(const Chain& chain) const {
    const auto is_input = [&](Symbol symbol) {
      return contains(function_.signature.symbols, symbol);
    };
    return std::ranges::all_of(chain.uses, [&](const auto& entry) {
      if (!entry.second.is_local()) return true;
      const std::optional<Sym> line =
          divide_exactly(entry.first->elements(), entry.second.band->lines);
      return line && definitions_in(*line).empty() &&
             std::ranges::all_of(line->symbols(), is_input);
    });
  }

  /// Those that do not overlap and together save the most.
  std::vector<Choice> best_choices(BlockIndex& block, ChainGrower& grower) const {
    // For the steps before each position.
    std::vector<double> savings(block.size() + 1);
    std::vector<std::optional<Choice>> endings(block.size() + 1);
    for (int last = 0; last < block.size(); ++last) {
      savings[last + 1] = savings[last];
      if (!blocks_of(*block.at(last)).empty()) continue;
      for (const Sym lines : likely_lines(block, last)) {
        std::optional<Chain> chain = grower.start(last, lines);
        for (int first = last - 1; chain && first >= std::max(last - kMaxChainSteps + 1, 0);
             --first) {
          if (!grower.extend(*chain, first) ||
              chain->links.back().position - first > kMaxPassedInARow)
            break;
          if (chain->links.back().position != first || !chain->is_sound() ||
              !has_known_tiles(*chain))
            continue;
          const Tiling tiling = program_.target.saves_memory ? choose_small_tiling(*chain, block)
                                                             : choose_tiling(*chain, block);
          if (tiling.saving == 0 || savings[first] + tiling.saving <= savings[last + 1]) continue;
          savings[last + 1] = savings[first] + tiling.saving;
          endings[last + 1] = {*chain, tiling};
        }
      }
    }
    std::vector<Choice> choices;
    for (int end = block.size(); end > 0; end = endings[end] ? endings[end]->first() : end - 1) {
      if (endings[end]) choices.push_back(*endings[end]);
    }
    return choices;
  }

  struct Run {
    Band band;
    Sym first, count;
  };

  /// The lines of `band` that a tile uses. Their sizes are bound in its body when first asked for.
  static Run run_of(const Band& band, std::vector<Run>& runs, std::int64_t size, Steps& body) {
    if (const auto known = std::ranges::find(runs, band, &Run::band); known != runs.end())
      return *known;
    const Run own = runs.front();
    const std::int64_t most = std::min(band.span(size), band.lines.range().max);
    Sym first = own.first * band.stride;
    if (band.before > 0) {
      const Symbol bound = Symbol::size("first_line", {0, band.lines.range().max}, 0);
      body.push_back({Bind{bound, integer(max(first - band.before, 0))}});
      first = bound;
    }
    const Sym end = min((own.first + own.count - 1) * band.stride + 1 + band.after, band.lines);
    const Symbol count = Symbol::size("lines", {0, most}, std::min(most, band.lines.hint()));
    body.push_back({Bind{count, integer(max(end - first, 0)), Sym(most)}});
    return runs.emplace_back(band, first, count);
  }

  Buffer* tile_buffer(const Buffer& whole, const Band& band, std::int64_t size) const {
    const Sym lines = std::min(band.span(size), band.lines.range().max);
    Buffer* buffer = &program_.buffers.emplace_back(whole);
    const auto outermost = std::ranges::find_if(buffer->shape, [](Sym each) { return each != 1; });
    if (const std::optional<Sym> each = divide_exactly(*outermost, band.lines)) {
      *outermost = lines * *each;
    } else {
      buffer->shape = {lines, *divide_exactly(whole.elements(), band.lines)};
    }
    return buffer;
  }

  Step tiles_of(const Choice& choice) {
    const Chain& chain = choice.chain;
    const std::int64_t size = choice.tiling.lines;
    const Sym count = ceil_div(chain.lines, size);
    const Range most = {
        0, count.range().max == Range::kInfinity ? Range::kInfinity : count.range().max - 1};
    Tiles tiles{Symbol::size("part", most, 0), count};
    if (chain.links.front().step->is_ordered()) tiles.schedule = Tiles::Schedule::kEndInTurn;
    if (!choice.tiling.is_threaded) tiles.schedule = Tiles::Schedule::kOneByOne;
    std::vector<Run> runs = {{{chain.lines}, tiles.tile * Sym(size), size}};
    if (!divide_exactly(chain.lines, size)) {
      const std::int64_t usual = chain.lines.hint() / std::max<std::int64_t>(count.hint(), 1);
      const Symbol lines = Symbol::size("lines", {1, size}, std::max<std::int64_t>(usual, 1));
      tiles.body.push_back(
          {Bind{lines, integer(min(chain.lines - runs[0].first, size)), Sym(size)}});
      runs[0].count = lines;
    }
    Steps steps;
    std::map<const Buffer*, Buffer*> own_buffers;
    for (auto link = chain.links.rbegin(); link != chain.links.rend(); ++link) {
      const Run run = run_of(link->band, runs, size, tiles.body);
      Step& step = steps.emplace_back(link->step->part(program_, run.first, run.count));
      const Accesses accesses = accesses_of(step);
      for (const auto* buffers : {&accesses.reads, &accesses.writes}) {
        for (const Buffer* buffer : *buffers) {
          const Chain::Use& use = chain.uses.at(buffer);
          if (!use.is_local()) continue;
          Buffer*& own = own_buffers[buffer];
          if (own == nullptr) own = tile_buffer(*buffer, *use.band, size);
          const Sym line = *divide_exactly(buffer->elements(), use.band->lines);
          move_buffer(step, buffer, own, run_of(*use.band, runs, size, tiles.body).first * line);
        }
      }
    }
    const Origin origin = steps.front().origin;
    std::ranges::move(steps, std::back_inserter(tiles.body));
    // A single image or head may be worth cutting in turn.
    if (!tiles.is_threaded() && size == 1) fuse_body(tiles.body, own_buffers);
    return {std::move(tiles), {}, origin};
  }

  void fuse_body(Steps& body, const std::map<const Buffer*, Buffer*>& own_buffers) {
    std::unordered_set<const Buffer*> outside;
    for (const Step& step : body) {
      const Accesses accesses = accesses_of(step);
      outside.insert(accesses.reads.begin(), accesses.reads.end());
      outside.insert(accesses.writes.begin(), accesses.writes.end());
    }
    for (const auto& [whole, own] : own_buffers) outside.erase(own);
    BlockIndex block(body, std::move(outside));
    fuse(block);
    block.finish();
  }

  void apply(const Choice& choice, BlockIndex& block) {
    Steps steps;
    for (auto passed = choice.chain.passed.rbegin(); passed != choice.chain.passed.rend(); ++passed)
      steps.push_back(*block.at(*passed));
    steps.push_back(tiles_of(choice));
    for (int position = choice.first(); position <= choice.last(); ++position)
      block.remove(position);
    int position = choice.first();
    for (Step& step : steps) block.replace(position++, std::move(step));
  }

  Program& program_;
  const Function& function_;
};

}  // namespace

void fuse_in_tiles(Program& program) {
  for (Function& function : program.functions) {
    // The body of a loop or a branch is left alone: its sizes may not be known ahead.
    BlockIndex block(function.steps, {});
    TileFuser(program, function).fuse(block);
    block.finish();
  }
}

}  // namespace ingot::compiler
