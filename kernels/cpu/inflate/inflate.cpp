// Decoding blocks to symbols, and finding where one starts. inflate.h defines the terms.
#include "inflate.h"

#include <numeric>

#include "bits.h"

namespace {

enum BlockKind { kStored, kFixed, kOwnCode };

// A block's first three bits, where it has a code of its own and is not the last.
constexpr unsigned kUsualStart = kOwnCode << 1;
// Matches are copied in steps of this many symbols, and so run on a little.
constexpr Index kStep = 16, kSpareSymbols = kLongestMatch + 4 * kStep;

// Ranges double in size after every 2^`precision` symbols.
Meaning range_of(int symbol, int precision, int least) {
    const int extra = std::max((symbol >> precision) - 1, 0);
    return {0, Byte(extra), std::uint16_t(least + ((symbol - (extra << precision)) << extra))};
}

Meaning literal_or_length(int symbol) {
    if (symbol < kEndSymbol) return {0, Meaning::kLiteral, std::uint16_t(symbol)};
    if (symbol == kEndSymbol) return {0, Meaning::kEnd, 0};
    if (symbol >= kLengthSymbols) return {0, Meaning::kInvalid, 0};
    if (symbol == kLengthSymbols - 1) return {0, 0, kLongestMatch};
    return range_of(symbol - (kEndSymbol + 1), 2, kShortestMatch);
}

Meaning distance(int symbol) {
    return symbol < kDistanceSymbols ? range_of(symbol, 1, 1) : Meaning{0, Meaning::kInvalid, 0};
}

struct Codes {
    Decoder<11> lengths;
    Decoder<9> distances;

    bool build(const Byte* widths, int length_count, int distance_count) {
        return widths[kEndSymbol] && lengths.build(widths, length_count, literal_or_length) &&
               distances.build(widths + length_count, distance_count, distance);
    }

    bool take_fixed() {
        Byte widths[288 + 32];
        std::fill_n(widths, 288, 8);
        std::fill(widths + 144, widths + 256, 9);
        std::fill(widths + 256, widths + 280, 7);
        std::fill_n(widths + 288, 32, 5);
        return build(widths, 288, 32);
    }

    bool read(BitReader& reader) {
        reader.refill();
        const int length_count = 257 + reader.take(5), distance_count = 1 + reader.take(5);
        const int spelled = 4 + reader.take(4), total = length_count + distance_count;
        if (length_count > kLengthSymbols || distance_count > kDistanceSymbols) return false;

        Byte spelling_widths[kSpellingSymbols] = {};
        for (int i = 0; i < spelled; ++i) {
            reader.refill();
            spelling_widths[kSpellingOrder[i]] = Byte(reader.take(3));
        }
        Decoder<7> spelling;
        const auto itself = [](int symbol) { return Meaning{0, 0, std::uint16_t(symbol)}; };
        if (!spelling.build(spelling_widths, kSpellingSymbols, itself)) return false;

        Byte widths[kLengthSymbols + kDistanceSymbols];
        for (int count = 0; count < total;) {
            reader.refill();
            // The word 16 repeats the last width, and 17 and 18 stand for runs of zeros.
            const Meaning word = spelling.take(reader);
            const int repeats = word.value < 16    ? 1
                                : word.value == 16 ? 3 + reader.take(2)
                                : word.value == 17 ? 3 + reader.take(3)
                                                   : 11 + reader.take(7);
            if (word.extra || count + repeats > total || (word.value == 16 && !count)) return false;
            const int width = word.value < 16    ? word.value
                              : word.value == 16 ? widths[count - 1]
                                                 : 0;
            std::fill_n(widths + count, repeats, Byte(width));
            count += repeats;
        }
        return !reader.is_past_end() && build(widths, length_count, distance_count);
    }
};

ALWAYS_INLINE void copy_match(Symbol* target, Index length, Index distance) {
    const Symbol* const stop = target + length;
    if (__builtin_expect(distance < kStep, false)) {
        // A short period is written out until a multiple of it lies a whole step back.
        const Index multiple =
            length <= kStep ? length : (kStep + distance - 1) / distance * distance;
        for (Index i = 0; i < multiple; ++i) target[i] = target[i - distance];
        if ((target += multiple) >= stop) return;
        distance = multiple;
    }
    do {
        std::memcpy(target, target - distance, kStep * sizeof(Symbol));
    } while ((target += kStep) < stop);
}

// Returns true at the end of the block. Otherwise the reader and the target are left after the last
// symbol that was sound.
bool take_block(const Codes& codes, BitReader& shared_reader, Symbol*& shared_target,
                const Symbol* limit) {
    // The compiler keeps local copies in registers.
    BitReader reader = shared_reader;
    Symbol* target = shared_target;
    bool has_ended = false;
    while (target < limit) {
        reader.refill();
        Meaning first = codes.lengths.look_up(reader.peek());
        if (first.extra == Meaning::kLiteral && !reader.is_near_end()) {
            for (int i = 0; i < 4 && first.extra == Meaning::kLiteral; ++i) {
                *target++ = first.value;
                reader.skip(first.width);
                first = codes.lengths.look_up(reader.peek());
            }
            continue;
        }
        const BitReader before = reader;
        first = codes.lengths.take(reader);
        if (__builtin_expect(first.extra < Meaning::kLiteral, true)) {
            const Index length = first.value + reader.take(first.extra);
            const Meaning second = codes.distances.take(reader);
            const Index back = second.value + reader.take(second.extra & 15);
            if (second.extra != Meaning::kInvalid && !reader.is_past_end()) {
                copy_match(target, length, back);
                target += length;
                continue;
            }
        } else if (first.extra != Meaning::kInvalid && !reader.is_past_end()) {
            if ((has_ended = first.extra == Meaning::kEnd)) break;
            *target++ = first.value;
            continue;
        }
        reader = before;
        break;
    }
    shared_reader = reader, shared_target = target;
    return has_ended;
}

// A stored block is taken whole, or not at all.
bool take_stored(const Byte* source, Index size, BitReader& reader, Symbol*& target,
                 const Symbol* limit) {
    const Index start = (reader.position() + 7) / 8 + 4;
    reader.seek(8 * (start - 4));
    const Index length = reader.take(16), inverted = reader.take(16);
    if ((length ^ inverted) != 0xFFFF || start + length > size || length > limit - target)
        return false;
    target = std::copy_n(source + start, length, target);
    reader.seek(8 * (start + length));
    return true;
}

// The code that spells a block's widths is complete, which rules out nearly all false starts.
bool has_complete_spelling(BitReader reader) {
    reader.skip(13);  // These bits hold the kind of block and the sizes of its two codes.
    const int count = 4 + reader.take(4);
    unsigned sum = 0;
    for (int i = 0; i < count; ++i) {
        if (i % 16 == 0) reader.refill();
        sum += (128 >> reader.take(3)) & 127;
    }
    return sum == 128;
}

}  // namespace

Index find_block(const Byte* source, Index size, Index stop) {
    Codes codes;
    for (Index base = 0; base < std::min(stop, 8 * size); base += 32) {
        const std::uint64_t bits = BitReader(source, size, base).peek();
        // Bit i of `usual` is set where the three bits from i on are kUsualStart.
        for (auto usual = std::uint32_t(~bits & ~bits >> 1 & bits >> 2); usual;
             usual &= usual - 1) {
            const Index position = base + __builtin_ctz(usual);
            BitReader reader(source, size, position);
            if (position >= stop || !has_complete_spelling(reader)) continue;
            reader.skip(3);
            if (codes.read(reader)) return position;
        }
    }
    return -1;
}

Inflated inflate_symbols(const Byte* source, Index size, InflatePlace from, Index stop,
                         Symbol* target, Index capacity) {
    Inflated done{from, 0, false};
    if (capacity < kWindowSymbols + kSpareSymbols) return done;
    Symbol* const first = target + kWindowSymbols;
    const Symbol* const limit = target + capacity - kSpareSymbols;
    std::iota(target, first, Symbol(256));
    target = first;

    Codes codes;
    for (BitReader reader(source, size, from.block); !done.is_last;) {
        const bool resumes = done.end.position != done.end.block;
        reader.refill();
        const unsigned start = reader.take(3), kind = start >> 1;
        if (start == kUsualStart && done.end.block >= stop && !resumes) break;
        bool has_ended = true;
        if (kind == kStored) {
            if (!take_stored(source, size, reader, target, limit)) break;
        } else {
            if (!(kind == kFixed ? codes.take_fixed() : kind == kOwnCode && codes.read(reader)))
                break;
            if (resumes) reader.seek(done.end.position);
            has_ended = take_block(codes, reader, target, limit);
        }
        if (reader.is_past_end()) break;
        const Index position = reader.position();
        done = {{has_ended ? position : done.end.block, position},
                target - first,
                has_ended && (start & 1)};
        if (!has_ended) break;
    }
    return done;
}

void resolve_symbols(const Symbol* symbols, Index count, const Byte* window, Byte* target) {
    Byte values[1 << 16];
    std::iota(values, values + 256, Byte(0));
    std::fill(std::copy_n(window, kWindowSymbols, values + 256), std::end(values), 0);
    Index i = 0;
    for (; i + 8 <= count; i += 8) {
        std::uint64_t bytes = 0;
        UNROLLED for (int k = 0; k < 8; ++k) bytes |= std::uint64_t(values[symbols[i + k]])
                                                      << 8 * k;
        std::memcpy(target + i, &bytes, 8);
    }
    for (; i < count; ++i) target[i] = values[symbols[i]];
}
