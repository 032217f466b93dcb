// A small hash table drops most repeated voxels, and runs of equal ones are skipped whole.
#include "thin_out.h"

#include "common/runs.h"

namespace {

constexpr int kSlotBits = 12;

// `Size` is Index, or a constant that makes each copy and comparison one instruction.
template <class Size>
Index thin_out_sized(const Byte* source, Index length, Size size, Byte* target) {
    // For each hash, a voxel that is already copied.
    std::array<const Byte*, 1 << kSlotBits> copied{};
    Index count = 0;
    for (Index at = 0; at < length;) {
        const Byte* voxel = source + at;
        std::uint64_t start = 0;
        std::memcpy(&start, voxel, std::min<Index>(size, sizeof start));
        const Byte*& slot = copied[start * kHashFactor >> (64 - kSlotBits)];
        if (!slot || std::memcmp(slot, voxel, size)) {
            slot = static_cast<Byte*>(std::memcpy(target + count++ * size, voxel, size));
        }
        at += size;
        at += run_length(source + at, size, length - at) / size * size;
    }
    return count;
}

template <Index Size>
constexpr std::integral_constant<Index, Size> kFixed;

}  // namespace

Index thin_out(const Byte* source, Index length, Index voxel_bytes, Byte* target) {
    if (voxel_bytes == 1) return thin_out_sized(source, length, kFixed<1>, target);
    if (voxel_bytes == 2) return thin_out_sized(source, length, kFixed<2>, target);
    if (voxel_bytes == 4) return thin_out_sized(source, length, kFixed<4>, target);
    return thin_out_sized(source, length, voxel_bytes, target);
}
