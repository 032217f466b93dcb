// Compiling and running the shuffles of row_gather.h, which defines the terms.
#include "row_gather.h"

#include "fixed_size.h"

namespace {

// Past these, shuffles would take too much memory or gain nothing.
constexpr Index kLongestShuffledRow = 1 << 20;
constexpr Index kLongestShuffledSource = Index(1) << 31;
constexpr Index kLargestShuffledVoxel = 15;

struct Shuffle {
    Index start;
    std::array<Byte, kWindowBytes> picks;
};

// Appends the shuffles that together bring these bytes of the input, a window of them.
void add_shuffles(const Index* sources, Index source_bytes, std::vector<Shuffle>& shuffles) {
    const Index last = *std::max_element(sources, sources + kWindowBytes);
    for (Index done = 0; done <= last;) {
        Index start = source_bytes - kWindowBytes;
        for (Index i = 0; i < kWindowBytes; ++i) {
            start = std::min(start, sources[i] >= done ? sources[i] : start);
        }
        Shuffle& shuffle = shuffles.emplace_back();
        shuffle.start = start;
        done = start + kWindowBytes;
        for (Index i = 0; i < kWindowBytes; ++i) {
            const auto place = std::uint64_t(sources[i] - start);
            shuffle.picks[i] = place < kWindowBytes ? Byte(place) : kPickZero;
        }
    }
}

template <Index Size>
void copy_each(const Index* indices, Index count, Index origin, const Byte* from, Byte* to,
               Index any_size) {
    const Index size = Size ? Size : any_size;
    for (Index i = 0; i < count; ++i) {
        std::memcpy(to + i * size, from + (indices[i] - origin) * size, size);
    }
}

}  // namespace

RowGather::RowGather(Picks picks, Index voxel_bytes)
    : indices_(std::move(picks.indices)),
      voxel_bytes_(voxel_bytes),
      row_bytes_(Index(indices_.size()) * voxel_bytes) {
    for (size_t o = 1; o < indices_.size(); ++o) is_run_ &= indices_[o] == indices_[o - 1] + 1;
    // One copy for the whole row gains 13% and 21% on 16-byte voxels, which are not shuffled.
    is_run_ = is_run_ && takes(FastPath::whole_row_copies);
    const Index source_bytes = picks.source_length * voxel_bytes;
    // Shuffles gain 290% and 150% over copying voxel by voxel.
    if (!is_run_ && voxel_bytes <= kLargestShuffledVoxel &&  //
        row_bytes_ >= kVectorBytes && row_bytes_ <= kLongestShuffledRow &&
        source_bytes >= kWindowBytes && source_bytes <= kLongestShuffledSource &&
        takes(FastPath::shuffled_copies)) {
        compile(source_bytes);
    }
}

void RowGather::compile(Index source_bytes) {
    const Index groups = ceil_div(row_bytes_, kVectorBytes);
    std::vector<Shuffle> shuffles;
    std::vector<Index> firsts{0};  // of each window of each group, in `shuffles`
    for (Index window = 0; window < groups * kWindows; ++window) {
        const Index first_byte = group_start(window / kWindows) + window % kWindows * kWindowBytes;
        Index sources[kWindowBytes], o = first_byte / voxel_bytes_,
                                     byte = first_byte % voxel_bytes_;
        for (Index& source : sources) {
            source = indices_[o] * voxel_bytes_ + byte;
            if (++byte == voxel_bytes_) byte = 0, ++o;
        }
        add_shuffles(sources, source_bytes, shuffles);
        depth_ = std::max(depth_, Index(shuffles.size()) - firsts.back());
        firsts.push_back(Index(shuffles.size()));
    }

    reach_.assign(groups, {source_bytes, 0});
    windows_.resize(groups * depth_);
    steps_.resize(groups * depth_);
    for (Index window = 0; window < groups * kWindows; ++window) {
        const Index group = window / kWindows, half = window % kWindows;
        for (Index d = 0; d < depth_; ++d) {
            // Repeating its last shuffle brings a window to the common depth.
            const Shuffle& shuffle = shuffles[std::min(firsts[window] + d, firsts[window + 1] - 1)];
            windows_[group * depth_ + d][half] = std::uint32_t(shuffle.start);
            write(reinterpret_cast<Byte*>(&steps_[group * depth_ + d]) + half * kWindowBytes,
                  shuffle.picks);
            reach_[group] = {std::min(reach_[group].begin, shuffle.start),
                             std::max(reach_[group].end, shuffle.start + kWindowBytes)};
        }
    }
}

RowGather::Route RowGather::route(Span outputs, Span readable) const {
    const Span target{outputs.begin * voxel_bytes_, outputs.end * voxel_bytes_};
    const Span source{readable.begin * voxel_bytes_, readable.end * voxel_bytes_};
    const auto fits = [&](Index group) {
        const Index start = group_start(group);
        return target.holds({start, start + kVectorBytes}) && source.holds(reach_[group]);
    };
    const Index stop = std::min(ceil_div(target.end, kVectorBytes), Index(reach_.size()));
    Index first = target.begin / kVectorBytes;
    while (first < stop && !fits(first)) ++first;
    if (first >= stop) return {outputs, readable, {}, {outputs.end, outputs.end}};
    Index end = first + 1;
    while (end < stop && fits(end)) ++end;
    const Span shuffled{ceil_div(group_start(first), voxel_bytes_),
                        (group_start(end - 1) + kVectorBytes) / voxel_bytes_};
    return {outputs, readable, {first, end}, shuffled};
}

// A Depth of 0 stands for any.
template <Index Depth>
void RowGather::copy_groups(const Route& route, const Byte* from, Byte* to) const {
    const Index depth = Depth ? Depth : depth_;
    const auto source_origin = std::uint32_t(route.readable.begin * voxel_bytes_);
    const Index target_origin = route.outputs.begin * voxel_bytes_;
    const WindowStarts* windows = windows_.data() + route.groups.begin * depth;
    const Step* steps = steps_.data() + route.groups.begin * depth;
    const auto next_group = [&] {
        Bytes bytes{};
        for (Index d = 0; d < depth; ++d) {
            WindowStarts starts = *windows++;
            for (auto& start : starts) start -= source_origin;
            bytes |= shuffle(read_windows(from, starts), steps++->picks);
        }
        return bytes;
    };
    const Index last = group_start(route.groups.end - 1) - target_origin;
    for (Index at = group_start(route.groups.begin) - target_origin; at < last;
         at += kVectorBytes) {
        write(to + at, next_group());
    }
    write(to + last, next_group());
}

void RowGather::copy_voxels(const Route& route, Span outputs, const Byte* from, Byte* to) const {
    const Index* indices = indices_.data() + outputs.begin;
    const Index count = outputs.size(), origin = route.readable.begin;
    to += (outputs.begin - route.outputs.begin) * voxel_bytes_;
    with_fixed_size<1, 2, 3, 4, 8, 16>(voxel_bytes_, [&](auto size) {
        copy_each<size()>(indices, count, origin, from, to, voxel_bytes_);
    });
}

void RowGather::copy(const Route& route, const Byte* from, Byte* to) const {
    if (is_run_) {
        const Index skipped = indices_[route.outputs.begin] - route.readable.begin;
        std::memcpy(to, from + skipped * voxel_bytes_, route.outputs.size() * voxel_bytes_);
        return;
    }
    const Span head{route.outputs.begin, route.shuffled.begin};
    const Span tail{route.shuffled.end, route.outputs.end};
    if (head.size() > 0) copy_voxels(route, head, from, to);
    if (route.groups.size() > 0) {
        if (depth_ == 1)
            copy_groups<1>(route, from, to);
        else if (depth_ == 2)
            copy_groups<2>(route, from, to);
        else
            copy_groups<0>(route, from, to);
    }
    if (tail.size() > 0) copy_voxels(route, tail, from, to);
}
