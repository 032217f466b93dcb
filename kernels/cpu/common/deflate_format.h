// The numbers of RFC 1951 that deflating and inflating share.
//
// A block has one code for bytes, its end and the lengths of matches, and one for their distances.
// A third code *spells* the widths of those two, and its own widths come first in the block.
#pragma once

#include "kernel.h"

constexpr int kEndSymbol = 256, kLengthSymbols = 286, kDistanceSymbols = 30, kSpellingSymbols = 19;
constexpr Index kShortestMatch = 3, kLongestMatch = 258, kFarthestMatch = 32 << 10;

// A block states the widths of the spelling code in this order of its symbols.
constexpr Byte kSpellingOrder[kSpellingSymbols] = {16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
                                                   11, 4,  12, 3, 13, 2, 14, 1, 15};
