// The x pass: a tap table compiled into byte shuffles, so that lanes run along the row.
//
// A *group* is one vector of consecutive output elements, counted from the start of the whole row.
// It is summed in *steps*. A step reads a window of the input row, shuffles to each lane its next
// tap, or zero if that lies outside the window, and does one multiply-add. Each lane thus adds its
// own taps in order, whatever the scale and the samples, and never meets a NaN that is not its
// own. The shuffle also widens 8- and 16-bit integers, which need no pass of their own.
//
// Windows count bytes from the first input of the group's strip, and end within the strip unless
// that is shorter than a window.
#pragma once

#include "common/simd.h"
#include "common/taps.h"

template <class Sum>
class ShuffleSum {
  public:
    static constexpr Index kRows = 8;  // how many rows share the loads of a step

    static bool can_read(Type input) {
        return input == Type{'f', sizeof(Sum)} || (sizeof(Sum) == 4 && input.kind != 'f');
    }
    // Estimates the cost of a group that has kModelLanes lanes.
    static double cycles_per_group(const Taps<Sum>& taps, Index samples, Type input);

    ShuffleSum(const Taps<Sum>& taps, Index samples, Type input, Index strip_width);

    // Sums the voxels `xs`, all of one strip, in the rows `ys`. Input rows hold the strip's whole
    // span, and at least a window. Output rows point at xs.begin, and may be overrun by a vector at
    // both ends.
    void operator()(Rows input, Rows output, Span ys, Span xs) const;

  private:
    struct Pattern {
        Bytes picks;
        Vector<Sum> weights;
    };
    struct Group {
        std::uint32_t first_step, steps;
    };

    void add_group(const Taps<Sum>& taps, Index first_element, Span strip);

    template <Index RowCount, bool Integers, bool Shared>
    void sum_groups(Rows input, Rows output, Index y, Span elements) const;
    template <bool Integers, bool Shared>
    void sum_rows(Rows input, Rows output, Span ys, Span elements) const;

    Index samples_;
    Type input_;
    bool shares_window_;
    std::vector<Group> groups_;
    std::vector<WindowStarts> windows_;
    std::vector<Pattern> patterns_;
};
