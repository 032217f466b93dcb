// The label vote of one thread, for few taps.
//
// `for_each_tap(visit)` calls visit(label, weight). It is run once to see whether the taps differ,
// and then once for each label, in rising order, until the weight left cannot win. A tie goes to
// `nearest`, and else to the smallest label.
template <class Total, class ForEachTap>
__device__ Source elect(Source nearest, ForEachTap for_each_tap) {
    bool is_mixed = false;
    for_each_tap([&](Source label, Total) { is_mixed |= label != nearest; });
    if (!is_mixed) return nearest;

    Total best = 0, left = 0;
    Source winner = nearest, candidate = nearest, highest = nearest;
    for_each_tap([&](Source label, Total weight) {
        if (label == nearest) best += weight;
        else left += weight;
        if (label < candidate) candidate = label;
        if (label > highest) highest = label;
    });
    while (left > best) {
        Total sum = 0;
        Source next = highest;
        for_each_tap([&](Source label, Total weight) {
            if (label == candidate) sum += weight;
            if (label > candidate && label < next) next = label;
        });
        if (candidate != nearest) left -= sum;
        if (sum > best) best = sum, winner = candidate;
        candidate = next;
    }
    return winner;
}
