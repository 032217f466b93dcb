// The fast path of Separable for the levels of a pyramid.
#pragma once

#include "common/operations.h"

// The result is null unless these tables halve an image, of a type that there is a loop for.
std::unique_ptr<Kernel> make_halve(const Format&, const Tables<double>&);
