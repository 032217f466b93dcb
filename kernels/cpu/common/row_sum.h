// A weighted sum of whole rows: the y and z passes, and every change of type.
//
//     target[i] = weights[0] * rows[0][i] + weights[1] * rows[1][i] + ...
//
// for i < length elements, added in that order. Lanes run along i. One side is always of the
// sums' type, which keeps the variants to two for each stored type.
//
// Two targets can be summed at once, to the same bits, and then share the reading of their rows.
#pragma once

#include "kernel.h"

// With two targets, a row's two weights lie side by side, and plus zero stands for no term.
template <class Sum>
struct Terms {
    const Byte* const* rows;
    const Sum* weights;
    Index count;
    Index ahead = 0;     // as in Rows
    Index repeated = 0;  // this many rows were terms of the last sum, which prefetched for them
};

template <class Sum>
class RowSum {
  public:
    RowSum(Type source, Type target);

    // Fills the one or two rows `ys` of the target, which are none of the terms' rows.
    void operator()(Terms<Sum> terms, Rows target, Span ys, Index length) const;

    void convert(const Rows& source, const Rows& target, Index y, Index length) const {
        const Byte* row = source[y];
        const Sum one = 1;
        // Starting from minus zero keeps the sign of a zero.
        loops_[0]({&row, &one, 1, source.ahead}, -Sum(0), false, target, y, length);
    }

    // With `resumes`, the sums start from what the target holds.
    using Loop = void (*)(const Terms<Sum>& terms, Sum start, bool resumes, const Rows& target,
                          Index y, Index length);

  private:
    Loop loops_[2];  // for one target and for two
    bool can_resume_;
};
