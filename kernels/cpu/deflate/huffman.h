// A canonical Huffman code, with its bits reversed as deflate sends them.
#pragma once

#include <numeric>

#include "common/kernel.h"

template <Index Symbols>
class Code {
  public:
    std::uint16_t bits[Symbols] = {};
    Byte widths[Symbols] = {};  // 0 for a symbol that has no code

    // 2^`widest` must be at least the number of symbols in use, and each is used under 2^22 times.
    Code(const std::array<std::uint32_t, Symbols>& uses, int widest) {
        std::uint32_t leaves[Symbols], total = 0;
        Index count = 0;
        for (Index symbol = 0; symbol < Symbols; ++symbol) {
            leaves[count] = uses[symbol] << kSymbolBits | symbol;
            count += uses[symbol] > 0;
            total += uses[symbol];
        }
        // Some inflaters take only a complete code, which needs two symbols.
        for (Index symbol = 0; count < 2; ++symbol) {
            if (uses[symbol] == 0) leaves[count++] = symbol;
        }
        sort_by_uses(leaves, count);
        // Counting rare symbols as commoner than they are flattens the tree.
        std::uint32_t least = (total >> widest) + 1;
        while (assign_widths(leaves, count, least) > widest) least *= 2;
        assign_bits();
    }

  private:
    static constexpr int kSymbolBits = 9;

    // This is a radix sort, since sorting by comparison would be the slowest step for a small
    // plane.
    static void sort_by_uses(std::uint32_t* leaves, Index count) {
        if (count < 32) return std::sort(leaves, leaves + count);
        const std::uint32_t most = *std::max_element(leaves, leaves + count);
        for (int shift = kSymbolBits; shift < 32 && most >> shift; shift += 7) {
            std::uint16_t next[128 + 1] = {};
            std::uint32_t unsorted[Symbols];
            std::copy_n(leaves, count, unsorted);
            for (Index i = 0; i < count; ++i) ++next[(unsorted[i] >> shift & 127) + 1];
            std::partial_sum(next, next + 128, next);
            for (Index i = 0; i < count; ++i)
                leaves[next[unsorted[i] >> shift & 127]++] = unsorted[i];
        }
    }

    // Leaves are in rising order, and so are the nodes as they are made, so no heap is needed.
    // Returns the greatest width.
    int assign_widths(const std::uint32_t* leaves, Index count, std::uint32_t least) {
        std::uint32_t weights[2 * Symbols];
        std::uint16_t parents[2 * Symbols];
        for (Index i = 0; i < count; ++i) weights[i] = std::max(leaves[i] >> kSymbolBits, least);
        const Index root = 2 * count - 2;
        for (Index made = count, leaf = 0, node = count; made <= root; ++made) {
            weights[made] = UINT32_MAX;
            const auto adopt_lightest = [&] {
                const bool is_leaf = (leaf < count) & (weights[leaf] <= weights[node]);
                const Index child = is_leaf ? leaf : node;
                leaf += is_leaf, node += !is_leaf;
                parents[child] = std::uint16_t(made);
                return weights[child];
            };
            const std::uint32_t first = adopt_lightest();
            weights[made] = first + adopt_lightest();
        }
        Byte depths[2 * Symbols];
        depths[root] = 0;
        for (Index i = root - 1; i >= 0; --i) depths[i] = depths[parents[i]] + 1;
        for (Index i = 0; i < count; ++i) widths[leaves[i] % (1 << kSymbolBits)] = depths[i];
        return *std::max_element(depths, depths + count);
    }

    void assign_bits() {
        // Codes stand at the top of 16 bits, the narrowest first.
        std::uint32_t next[17] = {};
        for (Byte width : widths) next[width + 1] += width ? 0x10000 >> width : 0;
        for (Index width = 2; width < 17; ++width) next[width] += next[width - 1];
        for (Index symbol = 0; symbol < Symbols; ++symbol) {
            if (widths[symbol] == 0) continue;
            std::uint32_t code = next[widths[symbol]];
            next[widths[symbol]] += 0x10000 >> widths[symbol];
            code = (code & 0x5555) << 1 | (code >> 1 & 0x5555);
            code = (code & 0x3333) << 2 | (code >> 2 & 0x3333);
            code = (code & 0x0F0F) << 4 | (code >> 4 & 0x0F0F);
            bits[symbol] = __builtin_bswap16(std::uint16_t(code));
        }
    }
};
