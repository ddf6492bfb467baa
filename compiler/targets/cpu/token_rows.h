// Finds the tensors of a padded batch whose rows matter only for some of its tokens.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "compiler/ir/loops.h"

namespace ingot::compiler {

/// A score that a mask takes from zero to this or less has a weight of exactly zero, as long as the
/// model's values are of ordinary size.
constexpr double kMaskedScore = -1e9;

/// How a buffer has a row for each token.
enum class TokenOrder : std::uint8_t { kBySequence, kByPosition };

/// A batch of sequences, and a loop variable over each of its two sizes.
struct Tokens {
  Tokens(Sym batch, Sym length);

  Sym count() const { return batch * length; }
  /// The elements of each row, if the buffer has as many for each token.
  std::optional<Sym> width_of(const Buffer* buffer) const {
    return divide_exactly(buffer->elements(), count());
  }
  Sym row(TokenOrder order, Sym of_sequence, Sym at) const {
    return order == TokenOrder::kBySequence ? of_sequence * length + at : at * batch + of_sequence;
  }
  /// The sequence and the position.
  std::pair<Sym, Sym> token(TokenOrder order, Sym row) const;
  /// Of an operand of attention with these sizes, if it has a row for each token.
  std::optional<TokenOrder> order_of(const Heads& operand, Sym heads, Sym rows, Sym size) const;

  Sym batch, length;
  Symbol sequence, position;
};

/// A load that matters only where `guard` holds, or that reaches only some rows.
struct PartialRead {
  Expr load, guard;
  /// The product that the guard is a factor of, if that has more in it than the load.
  Expr product;
  std::vector<Symbol> axes;  ///< Those that the row depends on, outermost first.
};

/// A loop that makes each token's row from other rows of that token, and from whatever else.
struct RowLoop {
  Sym column;  ///< Within the row.
  Expr value;  ///< In terms of that and of Tokens::sequence and position.
};

struct TokenRows {
  /// The buffers that need only some rows.
  std::map<const Buffer*, TokenOrder> sparse;
  /// By the position of their step: how the loops that write them go, and the loads of them by
  /// steps that compute everything.
  std::map<int, RowLoop> loops;
  std::map<int, std::vector<PartialRead>> partial_reads;
  /// The first step that writes one.
  int start = 0;
  /// The steps after that one which compute masks, and have to go ahead of it.
  std::set<int> mask_steps;
};

/// What the map of an attention makes of a score of zero.
Expr mask_of(const Epilogue& map, const Attention& attention, Sym sequence, Sym head, Sym query,
             Sym key);

/// Empty unless the keys of some masked attention are among the sparse buffers.
std::optional<TokenRows> find_token_rows(const Steps& steps, const Tokens& tokens);

}  // namespace ingot::compiler
