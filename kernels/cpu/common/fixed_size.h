// A loop that copies items is far quicker where their size is a constant, which makes each copy one
// instruction. Such a loop is a template of `Size`, and a Size of 0 stands for any.
#pragma once

#include <type_traits>

#include "kernel.h"

// Calls visit(constant), where the constant is `size` if that is among those listed, and else 0.
template <Index First, Index... Rest, class Visit>
auto with_fixed_size(Index size, Visit visit) {
    if (size == First) return visit(std::integral_constant<Index, First>{});
    if constexpr (sizeof...(Rest) > 0)
        return with_fixed_size<Rest...>(size, visit);
    else
        return visit(std::integral_constant<Index, 0>{});
}
