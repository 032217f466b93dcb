// A *symbol* is what RFC 1951 gives a code to: a byte, the end of a block, or a range of lengths
// or distances, which *extra* bits then narrow down. A *width* is a number of bits.
#include "blocks.h"

#include "huffman.h"

namespace {

// With 5 extra bits of length, and 1 + 13 of distance, a token then fits 32 bits.
constexpr int kWidestCode = 13, kWidestSpellingCode = 7;
// A header, an end, an alignment and the stream's overrun take less than this.
constexpr Index kSpareBytes = 512;

struct Ranged {
    Index symbol, extra, extra_width;
};

// Ranges double in size after every 2^`precision` symbols.
Ranged ranged(Index value, int precision) {
    const Index width = std::max(63 - __builtin_clzll(value | 1) - precision, 0);
    return {(width << precision) + (value >> width), value & ((1 << width) - 1), width};
}

Ranged ranged_length(Index length) {
    if (length == kLongestMatch) return {kLengthSymbols - 1, 0, 0};
    Ranged range = ranged(length - kShortestMatch, 2);
    range.symbol += kEndSymbol + 1;
    return range;
}

std::array<std::uint32_t, kTokenKinds> count_tokens(const Token* tokens, Index count) {
    // With a single tally, each addition would wait for the last wherever one token is common.
    std::array<std::uint32_t, kTokenKinds> tallies[4] = {};
    Index i = 0;
    for (; i + 4 <= count; i += 4) {
        UNROLLED for (Index t = 0; t < 4; ++t) tallies[t][tokens[i + t]] += 1;
    }
    for (; i < count; ++i) ++tallies[0][tokens[i]];
    for (Index token = 0; token < kTokenKinds; ++token) {
        tallies[0][token] += tallies[1][token] + tallies[2][token] + tallies[3][token];
    }
    return tallies[0];
}

// Writes the widths of both codes. The spelling symbols 17 and 18 stand for runs of zeros.
void write_header(BitStream& stream, const Code<kLengthSymbols>& code,
                  const Code<kDistanceSymbols>& distance_code) {
    Byte widths[kLengthSymbols + kDistanceSymbols];
    std::copy_n(distance_code.widths, kDistanceSymbols,
                std::copy_n(code.widths, kLengthSymbols, widths));
    Ranged spelled[std::size(widths)];
    Index count = 0;
    std::array<std::uint32_t, kSpellingSymbols> uses{};
    for (const Byte* width = widths; width < std::end(widths); ++count) {
        const Index most = std::min<Index>(138, std::end(widths) - width);
        Index zeros = 0;
        while (zeros < most && width[zeros] == 0) ++zeros;
        spelled[count] = zeros >= 11  ? Ranged{18, zeros - 11, 7}
                         : zeros >= 3 ? Ranged{17, zeros - 3, 3}
                                      : Ranged{*width, 0, 0};
        width += zeros >= 3 ? zeros : 1;
        ++uses[spelled[count].symbol];
    }
    const Code<kSpellingSymbols> spelling(uses, kWidestSpellingCode);

    // These bits say that more blocks follow, and that this one brings its own code.
    stream.put(0b100, 3);
    stream.put(kLengthSymbols - 257, 5);
    stream.put(kDistanceSymbols - 1, 5);
    stream.put(kSpellingSymbols - 4, 4);
    for (Index symbol : kSpellingOrder) stream.put(spelling.widths[symbol], 3);
    for (const Ranged* next = spelled; next < spelled + count; ++next) {
        const Index width = spelling.widths[next->symbol];
        stream.put(spelling.bits[next->symbol] | next->extra << width, width + next->extra_width);
    }
}

}  // namespace

bool BlockWriter::write(const Token* tokens, Index count) {
    const auto token_uses = count_tokens(tokens, count);
    const Ranged distances[] = {ranged(distances_[0] - 1, 1), ranged(distances_[1] - 1, 1)};
    const auto for_each_match = [&](auto visit) {
        for (Index which : {0, 1}) {
            for (Index length = kShortestMatch; length <= kLongestMatch; ++length) {
                const Token token = match_token(which, length);
                if (token_uses[token]) visit(token, ranged_length(length), distances[which]);
            }
        }
    };

    std::array<std::uint32_t, kLengthSymbols> uses{};
    std::array<std::uint32_t, kDistanceSymbols> distance_uses{};
    std::copy_n(token_uses.begin(), 256, uses.begin());
    uses[kEndSymbol] = 1;
    for_each_match([&](Token token, Ranged length, Ranged distance) {
        uses[length.symbol] += token_uses[token];
        distance_uses[distance.symbol] += token_uses[token];
    });
    const Code<kLengthSymbols> code(uses, kWidestCode);
    const Code<kDistanceSymbols> distance_code(distance_uses, 1);

    std::copy_n(code.bits, 256, bits_);
    std::copy_n(code.widths, 256, widths_);
    Index total_width = 0;
    for (Index byte = 0; byte < 256; ++byte) total_width += token_uses[byte] * widths_[byte];
    for_each_match([&](Token token, Ranged length, Ranged distance) {
        Index bits = 0, width = 0;
        const auto append = [&](const auto& from, Ranged range) {
            bits |= (from.bits[range.symbol] | range.extra << from.widths[range.symbol]) << width;
            width += from.widths[range.symbol] + range.extra_width;
        };
        append(code, length);
        append(distance_code, distance);
        bits_[token] = std::uint32_t(bits), widths_[token] = Byte(width);
        total_width += token_uses[token] * width;
    });

    if (size() + total_width / 8 + kSpareBytes > capacity_) return false;
    write_header(stream_, code, distance_code);
    put_tokens(tokens, count);
    stream_.put(code.bits[kEndSymbol], code.widths[kEndSymbol]);
    return true;
}

void BlockWriter::put_tokens(const Token* tokens, Index count) {
    // The compiler keeps a local copy in registers, which it cannot do for a member.
    BitStream stream = stream_;
    const Token* const stop = tokens + count;
    for (; stop - tokens >= 4; tokens += 4) {
        const std::uint64_t a = widths_[tokens[0]], ab = a + widths_[tokens[1]];
        const std::uint64_t c = widths_[tokens[2]], all = ab + c + widths_[tokens[3]];
        const auto bits = [&](Index i) -> std::uint64_t { return bits_[tokens[i]]; };
        if (__builtin_expect(all <= BitStream::kMostBits, true)) {
            stream.put(bits(0) | bits(1) << a | (bits(2) | bits(3) << c) << ab, all);
        } else {
            for (Index i = 0; i < 4; ++i) stream.put(bits(i), widths_[tokens[i]]);
        }
    }
    for (; tokens < stop; ++tokens) stream.put(bits_[*tokens], widths_[*tokens]);
    stream_ = stream;
}

void BlockWriter::align() {
    // These bits begin a stored block, whose contents start on a whole byte.
    stream_.put(0, 3);
    stream_.put(0, -stream_.waiting_bits % 8);
    // A stored block states its length, which is 0, and then the same bits inverted.
    stream_.put(0xFFFF0000, 32);
}

bool BlockWriter::repeat(Span written) {
    if (size() + written.size() > capacity_) return false;
    stream_.next = std::copy_n(start_ + written.begin, written.size(), stream_.next);
    return true;
}
