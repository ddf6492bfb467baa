// The steps with which a call finds the tokens that it has to compute.
#pragma once

#include "compiler/targets/cpu/token_rows.h"

namespace ingot::compiler {

/// Each sequence keeps one span of positions. The rows of those lie end to end.
struct TokenSpans {
  Buffer *firsts, *ends;  ///< For each sequence. An empty span may end before it starts.
  Buffer* starts;         ///< For each sequence, the row of its first position.
  /// For each row.
  Buffer *sequences, *positions;
  Sym rows;
  /// Whether something unusual has the call keep every token.
  Expr keeps_all;

  Expr is_kept(Sym sequence, Sym position) const {
    return less_equal(load(firsts, sequence), integer(position)) &
           less(integer(position), load(ends, sequence));
  }
};

/// Appends to `into` what goes ahead of step `rows.start` of `steps`.
TokenSpans find_spans(Program& program, const Steps& steps, const Tokens& tokens,
                      const TokenRows& rows, Steps& into);

}  // namespace ingot::compiler
