// What every kernel shares. Its settings (the types Source and Target, and the constants in
// capitals) come before this text, and its own file after.
//
// Arrays are [batch, z, y, x, sample]. An *element* is one sample of one voxel, and the elements
// of a row are contiguous. Tables are indexed by positions in the whole image; `source` and
// `target` hold one box of it each. Positions along an axis fit an int. Byte offsets take 64 bits.

using i64 = long long;
using u64 = unsigned long long;
using u32 = unsigned int;

constexpr u32 WHOLE_WARP = 0xffffffffu;

struct Box {
    i64 batch_stride, z_stride, y_stride;  // in bytes
    int z0, y0, x0;                        // where the box starts in the image
    int nz, ny, nx;

    // The byte offset of a row. z and y count from the box's start.
    __device__ i64 row(u32 batch, u32 z, u32 y) const {
        return batch * batch_stride + z * z_stride + y * y_stride;
    }
};

struct Block {
    u32 batch;
    int z, y, x;
};

// Divides numbers under 2^31 by a multiplication. True division would be much of a short thread.
struct Divisor {
    u32 value, multiplier, shift;
};
__device__ inline u32 operator/(u32 n, Divisor d) {
    return (__umulhi(n, d.multiplier) + n) >> d.shift;
}
__device__ inline u32 operator%(u32 n, Divisor d) { return n - n / d * d.value; }

struct Job {
    Box source, target;
    Divisor blocks_z, blocks_y, blocks_x;

    // The grid is flat, since only its first dimension is long enough for any array.
    __device__ Block block() const {
        const u32 line = blockIdx.x / blocks_x, plane = line / blocks_y;
        return {plane / blocks_z, int(plane % blocks_z), int(line % blocks_y),
                int(blockIdx.x % blocks_x)};
    }
};

// Values that move in one load or store.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
    T at[N];
};

template <class To, class From>
__device__ To bit_cast(const From& from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof(To));
    return to;
}

__device__ inline bool within(int index, int length) { return u32(index) < u32(length); }
__device__ inline int clamp(int value, int low, int high) { return min(max(value, low), high); }
__device__ inline i64 ceil_div(i64 a, i64 b) { return a / b + (a % b > 0); }

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;

// The same value, with its origin hidden. Left alone, the compiler takes a row's address apart and
// multiplies it out again for every element, in place of using an immediate offset.
template <class T>
__device__ T* opaque(T* pointer) {
    asm("" : "+l"(pointer));
    return pointer;
}

// A Source as it waits in a register. Small integers fill it, which spares masking them later.
template <class T>
__device__ auto load(const T* address) {
    if constexpr (is_same<T, Half>) {
        return Half(__ldg((const unsigned short*)address));
    } else if constexpr (sizeof(T) < 4) {
        int value = __ldg(address);
        asm("" : "+r"(value));
        return value;
    } else {
        return __ldg(address);
    }
}
using Loaded = decltype(load((const Source*)nullptr));

template <class Sum, class T>
__device__ Sum widen(T value) {
    if constexpr (is_same<T, Half>) {
        float wide;
        asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"((unsigned short)value));
        return wide;
    } else {
        return Sum(value);
    }
}

// Integers round half to even and saturate, with NaN as 0.
template <class T, class Sum>
__device__ T narrow(Sum sum) {
    if constexpr (is_same<T, float> || is_same<T, double>) {
        return T(sum);
    } else if constexpr (is_same<T, Half>) {
        unsigned short bits;
        if constexpr (is_same<Sum, float>) {
            asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(sum));
        } else {
            asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(sum));
        }
        return Half(bits);
    } else if constexpr (is_same<Sum, float>) {
        int whole;
        if (is_same<T, short>) asm("cvt.rni.s16.f32 %0, %1;" : "=r"(whole) : "f"(sum));
        if (is_same<T, signed char>) asm("cvt.rni.s8.f32 %0, %1;" : "=r"(whole) : "f"(sum));
        if (is_same<T, unsigned short>) asm("cvt.rni.u16.f32 %0, %1;" : "=r"(whole) : "f"(sum));
        if (is_same<T, unsigned char>) asm("cvt.rni.u8.f32 %0, %1;" : "=r"(whole) : "f"(sum));
        return T(whole);
    } else {
        constexpr bool is_signed = T(-1) < T(1);
        constexpr T high = T(~0ull >> (64 - 8 * sizeof(T) + is_signed)), low = T(~high);
        if (sum != sum) {
            return 0;
        } else if constexpr (is_signed) {
            return T(min(max(__double2ll_rn(sum), i64(low)), i64(high)));
        } else {
            return T(min(__double2ull_rn(sum), u64(high)));
        }
    }
}

// The IEEE form keeps denormals, which CuPy's compiler options would flush to zero.
__device__ inline float fused(float a, float b, float c) { return __fmaf_ieee_rn(a, b, c); }
__device__ inline double fused(double a, double b, double c) { return fma(a, b, c); }

// A weight of zero is no tap: whatever was loaded for it, NaN included, leaves the sum as it is.
// This is what lets kernels pad rows of taps to one length and clamp their reads to the box.
// Without TESTS, that holds only for a finite value.
template <bool TESTS = true, class Sum>
__device__ void add_tap(Sum& sum, Sum weight, Sum value) {
    if (!TESTS || weight != 0) sum = fused(weight, value, sum);
}

[[maybe_unused]] constexpr bool MAY_BE_NAN =
    is_same<Source, Half> || is_same<Source, float> || is_same<Source, double>;

// The same for a value from `load`. An integer is finite, and so needs no test.
template <bool TESTS = true, class Sum>
__device__ void add_input(Sum& sum, Sum weight, Loaded value) {
    add_tap<TESTS && MAY_BE_NAN>(sum, weight, widen<Sum>(value));
}

// Testing a weight costs as much as using it. So long sums are made without tests, and made again
// with them if any is not finite.
template <class Sum, int N, int M>
__device__ bool are_finite(const Pack<Sum, N> (&sums)[M]) {
    Sum zero = 0;
#pragma unroll
    for (int i = 0; i < N * M; ++i) zero = fused(sums[i / N].at[i % N], Sum(0), zero);
    return zero == 0;
}

// STREAMS marks output that nothing reads again soon, and that should leave the cache first.
template <bool STREAMS, class T>
__device__ void store(T* address, T value) {
    if constexpr (is_same<T, Half>) {
        store<STREAMS>((unsigned short*)address, (unsigned short)value);
    } else if constexpr (STREAMS) {
        __stcs(address, value);
    } else {
        __stwb(address, value);
    }
}
