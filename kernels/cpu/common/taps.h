// A tap table with its zeros taken out: output o owns taps starts[o] to starts[o + 1], and each
// tap is an input index and a weight, in rising order of index.
#pragma once

#include "operations.h"

template <class Weight>
struct Taps {
    Index source_length;
    std::vector<Index> starts, sources;
    std::vector<Weight> weights;
    std::vector<Span> reach;  // the inputs of each output, as TapTable.source_span gives them
    Index widest = 1;         // the longest reach

    template <class TableWeight>
    explicit Taps(const Table<TableWeight>& table)
        : source_length(table.source_length), starts(table.length + 1), reach(table.length) {
        sources.reserve(table.length * table.width);
        weights.reserve(table.length * table.width);
        for (Index o = 0; o < table.length; ++o) {
            for (Index k = 0; k < table.count[o]; ++k) {
                const auto weight = Weight(table.weights[o * table.width + k]);
                if (weight == 0) continue;
                sources.push_back(table.first[o] + k);
                weights.push_back(weight);
            }
            starts[o + 1] = Index(sources.size());
            reach[o] = {table.first[o], table.first[o] + std::max<Index>(table.count[o], 1)};
            widest = std::max(widest, reach[o].size());
        }
    }

    Index length() const { return Index(reach.size()); }
    Index count(Index o) const { return starts[o + 1] - starts[o]; }
    double mean_count() const { return double(sources.size()) / length(); }
    const Index* sources_of(Index o) const { return sources.data() + starts[o]; }
    const Weight* weights_of(Index o) const { return weights.data() + starts[o]; }

    Span source_span(Span outputs) const {
        Span span = reach[outputs.begin];
        for (Index o = outputs.begin + 1; o < outputs.end; ++o) {
            span = {std::min(span.begin, reach[o].begin), std::max(span.end, reach[o].end)};
        }
        return span;
    }

    // The inputs of each strip of outputs.
    std::vector<Span> strip_spans(Index width) const {
        std::vector<Span> spans;
        for (Index o = 0; o < length(); o += width) {
            spans.push_back(source_span({o, std::min(o + width, length())}));
        }
        return spans;
    }

    // Renumbers the inputs without those that no output reaches, and returns the old numbers.
    // If none is skipped, or the reaches go backwards, nothing changes and the list is empty.
    std::vector<Index> drop_skipped_inputs() {
        bool skips = false;
        for (Index o = 1; o < length(); ++o) {
            if (reach[o].begin < reach[o - 1].begin) return {};
            skips |= reach[o].begin > reach[o - 1].end;
        }
        // Leaving the skipped rows out gains 270% and 230%.
        if (!skips || !takes(FastPath::skipped_rows)) return {};
        std::vector<Index> used;
        for (Index o = 0, end = 0; o < length(); ++o) {
            for (end = std::max(end, reach[o].begin); end < reach[o].end; ++end)
                used.push_back(end);
            const Index dropped = end - Index(used.size());
            reach[o] = {reach[o].begin - dropped, reach[o].end - dropped};
            for (Index tap = starts[o]; tap < starts[o + 1]; ++tap) sources[tap] -= dropped;
        }
        source_length = Index(used.size());
        return used;
    }

    bool is_identity() const {
        if (length() != source_length) return false;
        for (Index o = 0; o < length(); ++o) {
            if (count(o) != 1 || sources[o] != o || weights[o] != 1) return false;
        }
        return true;
    }
};

inline Index longest(const std::vector<Span>& spans) {
    Index size = 0;
    for (Span span : spans) size = std::max(size, span.size());
    return size;
}
