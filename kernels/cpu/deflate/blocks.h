// Writes tokens as deflate blocks (RFC 1951), each with a Huffman code of its own.
//
// A *token* is a byte as it is, or a match of 3 to 258 bytes at one of just two distances. So a
// whole match has one entry in a table, and is written as quickly as a byte.
#pragma once

#include "common/deflate_format.h"
#include "common/simd.h"

using Token = std::uint16_t;
using Distances = std::array<Index, 2>;

constexpr Index kTokenKinds = 3 * 256;

// `which` is the place of the match's distance in Distances.
constexpr Token match_token(Index which, Index length) {
    return Token(256 * (which + 1) + length - kShortestMatch);
}

// Least significant bit first. It stores 8 bytes at a time, so it needs that many to spare.
struct BitStream {
    static constexpr Index kMostBits = 56;

    Byte* next;
    std::uint64_t waiting = 0, waiting_bits = 0;

    ALWAYS_INLINE void put(std::uint64_t bits, std::uint64_t count) {
        waiting |= bits << waiting_bits;
        waiting_bits += count;
        write(next, waiting);
        next += waiting_bits / 8;
        waiting >>= waiting_bits & ~7;
        waiting_bits &= 7;
    }
};

class BlockWriter {
  public:
    BlockWriter(Byte* target, Index capacity, Distances distances)
        : start_(target), capacity_(capacity), distances_(distances), stream_{target} {}

    // Writes one block. Returns false if the target has no room for it and an `align`.
    bool write(const Token* tokens, Index count);
    // Goes on to the next whole byte, by way of an empty block.
    void align();
    // Writes again what was written between two aligned sizes. Returns false if out of room.
    bool repeat(Span written);

    Index size() const { return stream_.next - start_; }

  private:
    void put_tokens(const Token* tokens, Index count);

    Byte* start_;
    Index capacity_;
    Distances distances_;
    BitStream stream_;
    std::uint32_t bits_[kTokenKinds];
    Byte widths_[kTokenKinds];
};
