// Finding the matches, which are runs (runs.h) at the distance of a voxel or of a row.
#include "planes.h"

#include "blocks.h"
#include "common/runs.h"

namespace {

enum Neighbour { kVoxel, kRow };

// Shorter runs are matched many at once, and only with the voxel before, whose distance is cheap.
constexpr Index kLongRun = 16;
// Fewer matched bytes than this in a glance save too little to be worth the time.
constexpr Index kLeastMatched = 8;
// A code of its own pays for itself, in time and in bytes, over about this many tokens.
constexpr Index kBlockTokens = 48 << 10;
constexpr Index kFarthestRun = 256 * kLongestMatch;
constexpr Index kSpareTokens = kFarthestRun / kLongestMatch + kGlance;

ALWAYS_INLINE Mask long_run_starts(Mask equal) {
    UNROLLED for (Index shift = 1; shift < kLongRun; shift *= 2) equal &= equal >> shift;
    return equal;
}

#if VECTOR_BITS == 512
// Moves the bytes whose bits are set to the front, and notes where they stood.
ALWAYS_INLINE void keep_bytes(const Byte* here, Mask kept, Byte* bytes, Byte* places) {
    const auto rising = Vector<std::uint64_t>{0, 1, 2, 3, 4, 5, 6, 7} * 0x0808080808080808;
    write(bytes, _mm512_maskz_compress_epi8(kept, Packed(read<Bytes>(here))));
    write(places, _mm512_maskz_compress_epi8(kept, Packed(rising + 0x0706050403020100)));
}
#else
// The places of the set bits in each byte, in rising order.
constexpr auto kPlaces = [] {
    std::array<std::uint64_t, 256> places{};
    for (Index bits = 0; bits < 256; ++bits) {
        for (Index place = 7; place >= 0; --place) {
            if (bits >> place & 1) places[bits] = places[bits] << 8 | place;
        }
    }
    return places;
}();

ALWAYS_INLINE void keep_bytes(const Byte* here, Mask kept, Byte* bytes, Byte* places) {
    UNROLLED for (Index at = 0, count = 0; at < kGlance; at += 8) {
        const std::uint64_t picks = kPlaces[Byte(kept >> at)];
        const auto front = shuffle(Bytes(Vector<std::uint64_t>{read<std::uint64_t>(here + at)}),
                                   Bytes(Vector<std::uint64_t>{picks}));
        write(bytes + count, Vector<std::uint64_t>(front)[0]);
        write(places + count, picks + at * 0x0101010101010101);
        count += __builtin_popcount(Byte(kept >> at));
    }
}
#endif

// Writes kGlance - kLongRun tokens, each right if another start follows its own. A token that
// reaches further than one byte is a match with the voxel before.
ALWAYS_INLINE void write_tokens(const Byte* here, Mask starts, Token* tokens) {
    Byte bytes[kGlance + 8] = {}, places[kGlance + 8] = {};
    keep_bytes(here, starts, bytes, places);
    for (Index i = 0; i < kGlance - kLongRun; ++i) {
        const Byte length = places[i + 1] - places[i];
        const Token byte = bytes[i], match = match_token(kVoxel, length);
        tokens[i] = length == 1 ? byte : match;
    }
}

// Turns a plane into tokens, from `start` on, and looks at nothing outside it.
class Matcher {
  public:
    Matcher(const Byte* plane, Index start, Index length, Distances distances)
        : plane_(plane), length_(length), at_(start), distances_(distances) {}

    bool is_done() const { return at_ == length_; }

    // Returns the count of tokens. It may write kBlockTokens + kSpareTokens.
    Index match_block(Token* const first) {
        const Index voxel = distances_[kVoxel];
        Token* tokens = first;
        Index at = at_;
        while (at < length_ && tokens < first + kBlockTokens) {
            const Byte* const here = plane_ + at;
            if (at < voxel || length_ - at < kGlance) {
                *tokens++ = plane_[at++];
                continue;
            }
            const Index row = at < distances_[kRow] ? voxel : distances_[kRow];
            const Mask equal = equal_bytes(here, voxel);
            const Mask starts = long_run_starts(equal) | long_run_starts(equal_bytes(here, row));
            if (starts & 1) {
                at += match_long_run(here, row, std::min(length_ - at, kFarthestRun), tokens);
            } else {
                const Index count = __builtin_ctzll(starts | Mask(1) << (kGlance - kLongRun));
                at += match_short_runs(here, equal, count, tokens);
            }
        }
        at_ = at;
        return tokens - first;
    }

  private:
    // These two return how many bytes they covered.

    ALWAYS_INLINE Index match_long_run(const Byte* here, Index row, Index most, Token*& tokens) {
        Index length = run_length(here, distances_[kVoxel], most);
        Neighbour neighbour = kVoxel;
        if (length < kLongestMatch) {
            const Index below = run_length(here, row, most);
            if (below > length) length = below, neighbour = kRow;
        }
        if (length < kLongestMatch) {
            *tokens++ = match_token(neighbour, length);
            return length;
        }
        // What is left over may match better with the other neighbour.
        const Index count = length / kLongestMatch;
        tokens = std::fill_n(tokens, count, match_token(neighbour, kLongestMatch));
        return count * kLongestMatch;
    }

    // No long run starts in the first `count` bytes, so any that does ends within the glance.
    ALWAYS_INLINE Index match_short_runs(const Byte* here, Mask equal, Index count,
                                         Token*& tokens) {
        const Mask triples = equal & equal >> 1 & equal >> 2;
        const Mask matched = triples | triples << 1 | triples << 2, first = (Mask(1) << count) - 1;
        if (__builtin_popcountll(matched & first) * (kGlance - kLongRun) < kLeastMatched * count) {
            Byte bytes[kGlance];  // a copy, which the tokens cannot overlap
            std::memcpy(bytes, here, kGlance);
            for (Index i = 0; i < kGlance; ++i) tokens[i] = bytes[i];
            tokens += count;
            return count;
        }
        const Mask starts = ~(matched & matched << 1);
        write_tokens(here, starts, tokens);
        tokens += __builtin_popcountll(starts & first);
        return count + __builtin_ctzll(starts >> count);
    }

    const Byte* plane_;
    Index length_, at_;
    Distances distances_;
};

}  // namespace

std::optional<Index> deflate_planes(const Byte* source, Span bytes, Strides strides, Byte* target,
                                    Index capacity) {
    const Index voxel = strides.voxel <= kFarthestMatch ? strides.voxel : 1;
    const Distances distances{voxel, strides.row <= kFarthestMatch ? strides.row : voxel};
    const std::unique_ptr<Token[]> tokens(new Token[kBlockTokens + kSpareTokens]);
    BlockWriter blocks(target, capacity, distances);
    Span last_output;
    for (Index at = bytes.begin; at < bytes.end; at += strides.plane) {
        const Index length = std::min(strides.plane, bytes.end - at), before = blocks.size();
        if (at > bytes.begin && length == strides.plane &&
            std::memcmp(source + at, source + at - length, length) == 0) {
            if (!blocks.repeat(last_output)) return std::nullopt;
            continue;
        }
        // With a history, a plane's output would not stand for another that repeats it.
        const Index history = at == bytes.begin && at + length == bytes.end ? at : 0;
        Matcher matcher(source + at - history, history, history + length, distances);
        while (!matcher.is_done()) {
            const Index count = matcher.match_block(tokens.get());
            if (!blocks.write(tokens.get(), count)) return std::nullopt;
        }
        blocks.align();
        last_output = {before, blocks.size()};
    }
    return blocks.size();
}
