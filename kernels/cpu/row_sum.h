// A weighted sum of whole rows: the y and z passes, the 2-D filter and every change of type.
//
//     target[i] = start + weights[0] * rows[0][i] + weights[1] * rows[1][i] + ...
//
// for i < length elements, added in that order. Lanes run along i. One side is always of the
// sums' type, which keeps the variants to two for each stored type.
#pragma once

#include "kernel.h"

template <class Sum>
class RowSum {
  public:
    RowSum(Type source, Type target);

    // The target is none of the rows.
    void operator()(const Byte* const* rows, const Sum* weights, Index count, Byte* target,
                    Index length) const;

    // Starting from minus zero keeps the sign of a zero.
    void convert(const Byte* row, Byte* target, Index length) const {
        const Sum one = 1;
        loop_(&row, &one, 1, -Sum(0), false, target, length);
    }

    // With `resumes`, the sums start from what the target holds.
    using Loop = void (*)(const Byte* const* rows, const Sum* weights, Index count, Sum start,
                          bool resumes, Byte* target, Index length);

  private:
    Loop loop_;
    bool can_resume_;
};
