// Inflating from the middle of a deflate stream, so that threads can share one.
//
// What came before is not yet known there. So the result is *symbols* of 16 bits: a byte, or 256
// plus a place in the *window*, which is the 32 KiB before the start. They are resolved later.
// Positions count bits.
#pragma once

#include "common/deflate_format.h"

using Symbol = std::uint16_t;

constexpr Index kWindowSymbols = kFarthestMatch;

// Where inflating stands: in the block that starts at `block`. Between blocks the two are equal.
struct InflatePlace {
    Index block, position;
};

struct Inflated {
    InflatePlace end;
    Index count;
    bool is_last;  // The stream ends here.
};

// The first position before `stop` that looks like the start of a block with a code of its own,
// other than the last block, or else -1. It may be a false one.
Index find_block(const Byte* source, Index size, Index stop);

// Goes on up to the first such block at or after `stop`. It ends sooner if the source runs out,
// the target fills up, or the data is faulty. Symbols start at `target + kWindowSymbols`.
Inflated inflate_symbols(const Byte* source, Index size, InflatePlace from, Index stop,
                         Symbol* target, Index capacity);

// Turns symbols into bytes, once the window is known.
void resolve_symbols(const Symbol* symbols, Index count, const Byte* window, Byte* target);
