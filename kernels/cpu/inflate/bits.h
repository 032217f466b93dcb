// Reading deflate's bits (RFC 1951), and the Huffman codes that they spell.
#pragma once

#include "common/simd.h"

// Least significant bit first. Past the end it reads zeros, so callers check `position` afterwards.
class BitReader {
  public:
    BitReader(const Byte* source, Index size, Index position) : source_(source), size_(size) {
        seek(position);
    }

    void seek(Index position) {
        next_ = position / 8, waiting_ = 0, count_ = 0;
        refill();
        skip(position % 8);
    }

    // Afterwards at least 56 bits wait, which is more than a length and a distance take.
    ALWAYS_INLINE void refill() {
        std::uint64_t word = 0;
        if (__builtin_expect(next_ + 8 <= size_, true)) {
            std::memcpy(&word, source_ + next_, 8);
        } else {
            for (Index i = 0; next_ + i < size_; ++i)
                word |= std::uint64_t(source_[next_ + i]) << 8 * i;
        }
        waiting_ |= word << count_;
        next_ += (63 - count_) >> 3;
        count_ |= 56;
    }

    std::uint64_t peek() const { return waiting_; }
    void skip(unsigned count) { waiting_ >>= count, count_ -= count; }
    ALWAYS_INLINE unsigned take(unsigned count) {
        const auto bits = unsigned(waiting_ & ((std::uint64_t(1) << count) - 1));
        skip(count);
        return bits;
    }

    Index position() const { return 8 * next_ - count_; }
    bool is_past_end() const { return position() > 8 * size_; }
    bool is_near_end() const { return next_ + 16 > size_; }

  private:
    const Byte* source_;
    Index size_, next_;
    std::uint64_t waiting_;
    unsigned count_;
};

// What a code stands for: a literal value, or the least of a range that `extra` bits narrow down.
struct Meaning {
    static constexpr Byte kLiteral = 0x20, kEnd = 0x40, kInvalid = 0x80;

    Byte width;  // of the code; 0 in a table means that the code is too wide for it
    Byte extra;  // a count of bits, or else one of the constants above
    std::uint16_t value;
};

// Looks up codes of up to `Quick` bits at once. The rare wider ones are found a bit at a time.
template <int Quick>
class Decoder {
  public:
    static constexpr int kWidest = 15;

    // Returns false if the widths make no prefix code that zlib would take.
    template <class MeaningOf>
    bool build(const Byte* widths, int symbols, MeaningOf meaning_of) {
        std::fill_n(counts_, kWidest + 1, 0);
        for (int symbol = 0; symbol < symbols; ++symbol) ++counts_[widths[symbol]];
        int starts[kWidest + 2] = {}, unused = 1 << kWidest;
        for (int width = 1; width <= kWidest; ++width) {
            starts[width + 1] = starts[width] + counts_[width];
            unused -= counts_[width] << (kWidest - width);
        }
        const int used = starts[kWidest + 1];
        if (unused != 0 && (used > 1 || used != counts_[1])) return false;
        for (int symbol = 0; symbol < symbols; ++symbol) {
            if (widths[symbol] == 0) continue;
            Meaning& meaning = sorted_[starts[widths[symbol]]++] = meaning_of(symbol);
            meaning.width = widths[symbol];
        }
        fill_table();
        return true;
    }

    ALWAYS_INLINE Meaning look_up(std::uint64_t bits) const {
        return table_[bits & ((1 << Quick) - 1)];
    }

    ALWAYS_INLINE Meaning take(BitReader& reader) const {
        Meaning meaning = look_up(reader.peek());
        if (__builtin_expect(meaning.width == 0, false)) meaning = search(reader.peek());
        reader.skip(meaning.width);
        return meaning;
    }

  private:
    // Codes arrive with their highest bit first, so a table of twice the size starts as two copies.
    void fill_table() {
        table_[0] = {0, Meaning::kInvalid, 0};
        const Meaning* next = sorted_;
        unsigned reversed = 0;
        for (int width = 1; width <= Quick; ++width) {
            const unsigned half = 1u << (width - 1);
            std::copy_n(table_, half, table_ + half);
            for (int i = 0; i < counts_[width]; ++i) {
                table_[reversed] = *next++;
                unsigned bit = half;
                for (; reversed & bit; bit >>= 1) reversed ^= bit;
                reversed |= bit;
            }
        }
    }

    __attribute__((noinline)) Meaning search(std::uint64_t bits) const {
        for (int width = 1, place = 0, before = 0; width <= kWidest; ++width, bits >>= 1) {
            place = 2 * place + int(bits & 1);
            if (place < counts_[width]) return sorted_[before + place];
            place -= counts_[width], before += counts_[width];
        }
        return {0, Meaning::kInvalid, 0};
    }

    Meaning table_[1 << Quick], sorted_[288];
    int counts_[kWidest + 1];
};
