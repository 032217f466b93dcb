// A small hash table drops most repeated voxels, and runs of equal ones are skipped whole.
#include "thin_out.h"

#include "common/fixed_size.h"
#include "common/runs.h"

namespace {

constexpr int kSlotBits = 12;

template <Index Size>
Index thin_out_sized(const Byte* source, Index length, Index any_size, Byte* target) {
    const Index size = Size ? Size : any_size;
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

}  // namespace

Index thin_out(const Byte* source, Index length, Index voxel_bytes, Byte* target) {
    return with_fixed_size<1, 2, 4>(voxel_bytes, [&](auto size) {
        return thin_out_sized<size()>(source, length, voxel_bytes, target);
    });
}
