// The Python module, on the stable ABI. resample_cli/native/_cpu_baseline.pyi has its signatures,
// and backends/cpu.py checks the kernels' arguments. Arrays come through the buffer protocol.
//
// Each instruction set is a module of its own, built whole with its own flags, so the linker has
// no chance to put an AVX2 copy of some inline function into the baseline.
// clang-format off
#include "python_calls.h"  // Python.h must come before any standard header.
// clang-format on

#include <cstring>

#include "common/operations.h"
#include "common/run_kernel.h"
#include "deflate/planes.h"
#include "inflate/inflate.h"
#include "labels/thin_out.h"
#include "rearrange/rearrange.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace {

constexpr const char* kCapsuleName = "resample_cli.kernel";
constexpr Index kBookkeepingBytes = 4096;  // a worker's own objects, besides its scratch

Triple to_triple(PyObject* tuple) {
    Py_ssize_t z, y, x;
    parse(tuple, "nnn", &z, &y, &x);
    return {z, y, x};
}

template <class Convert>
auto for_three(PyObject* tuple, Convert convert) {
    PyObject *z, *y, *x;
    parse(tuple, "OOO", &z, &y, &x);
    return std::array{convert(z), convert(y), convert(x)};
}

Format to_format(PyObject* tuple) {
    int kinds[3];
    Py_ssize_t sizes[3], samples;
    parse(tuple, "(Cn)(Cn)(Cn)n", kinds, sizes, kinds + 1, sizes + 1, kinds + 2, sizes + 2,
          &samples);
    const auto type = [&](int i) { return Type{char(kinds[i]), sizes[i]}; };
    return {type(0), type(1), type(2), samples};
}

template <class Weight>
Tables<Weight> to_tables(PyObject* tuples, Borrowed& arrays) {
    return for_three(tuples, [&](PyObject* tuple) {
        Py_ssize_t source_length, length, width;
        PyObject *first, *count, *weights;
        parse(tuple, "n(nn)OOO", &source_length, &length, &width, &first, &count, &weights);
        return Table<Weight>{source_length,
                             length,
                             width,
                             arrays.values<Index>(first),
                             arrays.values<Index>(count),
                             arrays.values<Weight>(weights)};
    });
}

std::array<Picks, 3> to_picks(PyObject* tuples, Borrowed& arrays) {
    return for_three(tuples, [&](PyObject* tuple) {
        Py_ssize_t source_length;
        PyObject* array;
        parse(tuple, "nO", &source_length, &array);
        return Picks{source_length, arrays.records<Index>(array)};
    });
}

Tile to_tile(const Py_buffer& view, Triple origin) {
    const Py_ssize_t *shape = view.shape, *strides = view.strides;
    Tile tile{static_cast<Byte*>(view.buf),
              shape[0],
              strides[0],
              {},
              {strides[1], strides[2], shape[4] * view.itemsize}};
    for (Axis axis : {Z, Y, X}) tile.box[axis] = {origin[axis], origin[axis] + shape[axis + 1]};
    return tile;
}

Kernel& to_kernel(PyObject* capsule) {
    void* kernel = PyCapsule_GetPointer(capsule, kCapsuleName);
    if (!kernel) throw PythonError{};
    return *static_cast<Kernel*>(kernel);
}

using MakeKernel = std::unique_ptr<Kernel>(const Format&, PyObject* operation, Borrowed&);

// Every kernel is built from a format, a tuple that states the operation, and the forbidden paths.
template <MakeKernel make>
PyObject* build(PyObject* args, Borrowed& arrays) {
    PyObject *format, *operation;
    unsigned long long forbidden;
    parse(args, "OOK", &format, &operation, &forbidden);
    path_log = {forbidden, 0};
    auto kernel = make(to_format(format), operation, arrays);
    kernel->paths = path_log;
    PyObject* capsule = PyCapsule_New(kernel.get(), kCapsuleName, [](PyObject* capsule) {
        delete static_cast<Kernel*>(PyCapsule_GetPointer(capsule, kCapsuleName));
    });
    if (capsule) kernel.release();
    return capsule;
}

std::unique_ptr<Kernel> gather(const Format& format, PyObject* picks, Borrowed& arrays) {
    return make_gather(format, to_picks(picks, arrays));
}

std::unique_ptr<Kernel> separable(const Format& format, PyObject* tables, Borrowed& arrays) {
    return make_separable(format, to_tables<double>(tables, arrays));
}

std::unique_ptr<Kernel> largest(const Format& format, PyObject* tables, Borrowed& arrays) {
    return make_largest(format, to_tables<double>(tables, arrays));
}

std::unique_ptr<Kernel> vote(const Format& format, PyObject* operation, Borrowed& arrays) {
    PyObject *tables, *nearest;
    parse(operation, "OO", &tables, &nearest);
    return make_vote(format, to_tables<Index>(tables, arrays), to_picks(nearest, arrays));
}

std::unique_ptr<Kernel> filter2d(const Format& format, PyObject* operation, Borrowed& arrays) {
    PyObject *shape, *weights, *taps, *up, *down, *pad;
    parse(operation, "OOOOOO", &shape, &weights, &taps, &up, &down, &pad);
    return make_filter2d(format, {to_triple(shape), to_triple(taps), to_triple(up), to_triple(down),
                                  to_triple(pad), arrays.values<double>(weights)});
}

std::unique_ptr<Kernel> warp(const Format& format, PyObject* operation, Borrowed& arrays) {
    PyObject *source_shape, *margin, *shape, *frames, *subsamples, *fill, *table;
    Py_ssize_t snap;
    int holds_edges, has_points, label_bits;
    parse(operation, "OOOOOnOppiO", &source_shape, &margin, &shape, &frames, &subsamples, &snap,
          &fill, &holds_edges, &has_points, &label_bits, &table);
    Warp warp{to_triple(source_shape),
              to_triple(margin),
              to_triple(shape),
              arrays.records<Frame>(frames),
              to_triple(subsamples),
              snap,
              {},
              bool(holds_edges),
              bool(has_points),
              label_bits,
              {}};
    std::memcpy(warp.fill.data(), arrays.values<Byte>(fill), warp.fill.size());
    if (table != Py_None) {
        warp.curve = {arrays.view(table, PyBUF_C_CONTIGUOUS).shape[1],
                      arrays.records<double>(table)};
    }
    return make_warp(format, warp);
}

std::unique_ptr<Kernel> displace(const Format& format, PyObject* operation, Borrowed& arrays) {
    PyObject *source_shape, *moves;
    int degree, fills_outside;
    parse(operation, "OOip", &source_shape, &moves, &degree, &fills_outside);
    return make_displace(format, {to_triple(source_shape), arrays.records<Move>(moves), degree,
                                  bool(fills_outside)});
}

Given to_given(Index first_item, Index item_step, PyObject* points, Borrowed& arrays) {
    if (points == Py_None) return {first_item, item_step};
    const Py_buffer& view = arrays.view(points, PyBUF_STRIDED_RO);
    const Py_ssize_t* strides = view.strides;
    return {first_item, item_step,     static_cast<const Byte*>(view.buf),  view.shape[0],
            strides[0], view.itemsize, {strides[1], strides[2], strides[3]}};
}

PyObject* run(PyObject* args, Borrowed& arrays) {
    PyObject *capsule, *source, *target, *source_origin, *target_origin, *points;
    Py_ssize_t first_item, item_step;
    int threads, streams;
    parse(args, "OOO(OO(nn)O)ip", &capsule, &source, &target, &source_origin, &target_origin,
          &first_item, &item_step, &points, &threads, &streams);
    const Kernel& kernel = to_kernel(capsule);
    const Tile from = to_tile(arrays.view(source, PyBUF_STRIDED_RO), to_triple(source_origin));
    Tile to = to_tile(arrays.view(target, PyBUF_STRIDED), to_triple(target_origin));
    to.streams = streams;
    to.given = to_given(first_item, item_step, points, arrays);
    const PathSet taken = without_gil([&] { return run_kernel(kernel, from, to, threads); });
    return PyLong_FromUnsignedLongLong(taken);
}

PyObject* fast_paths(PyObject*, Borrowed&) {
#define AS_WORD(name) #name " "
    return PyUnicode_FromString(FOR_EACH_FAST_PATH(AS_WORD));
}

PyObject* costs(PyObject* args, Borrowed&) {
    PyObject* capsule;
    parse(args, "O", &capsule);
    const Kernel& kernel = to_kernel(capsule);
    Scratch scratch;
    kernel.make_worker(scratch);
    return Py_BuildValue("dn", kernel.cycles_per_voxel,
                         Py_ssize_t(scratch.bytes() + kBookkeepingBytes));
}

PyObject* deflate(PyObject* args, Borrowed& arrays) {
    PyObject *source, *target;
    Py_ssize_t start, voxel, row, plane;
    parse(args, "On(nnn)O", &source, &start, &voxel, &row, &plane, &target);
    const Buffer from = arrays.readable(source), to = arrays.writable(target);
    require(start >= 0 && std::min({voxel, row, plane}) >= 1,
            "a start cannot be negative, nor a stride less than 1");
    const std::optional<Index> size = without_gil([&] {
        return deflate_planes(from.data, {start, from.size}, {voxel, row, plane}, to.data, to.size);
    });
    if (!size) Py_RETURN_NONE;
    return PyLong_FromLongLong(*size);
}

PyObject* find_block(PyObject* args, Borrowed& arrays) {
    PyObject* source;
    Py_ssize_t stop;
    parse(args, "On", &source, &stop);
    const Buffer from = arrays.readable(source);
    const Index found = without_gil([&] { return ::find_block(from.data, from.size, stop); });
    if (found < 0) Py_RETURN_NONE;
    return PyLong_FromLongLong(found);
}

PyObject* inflate(PyObject* args, Borrowed& arrays) {
    PyObject *source, *target;
    Py_ssize_t block, position, stop;
    parse(args, "O(nn)nO", &source, &block, &position, &stop, &target);
    const Buffer from = arrays.readable(source), to = arrays.writable(target);
    require(0 <= block && block <= position, "a position cannot lie before its block, or before 0");
    const Inflated done = without_gil([&] {
        return inflate_symbols(from.data, from.size, {block, position}, stop,
                               reinterpret_cast<Symbol*>(to.data), to.size / sizeof(Symbol));
    });
    return Py_BuildValue("(nn)nO", Py_ssize_t(done.end.block), Py_ssize_t(done.end.position),
                         Py_ssize_t(done.count), done.is_last ? Py_True : Py_False);
}

PyObject* resolve(PyObject* args, Borrowed& arrays) {
    PyObject *symbols, *window, *target;
    parse(args, "OOO", &symbols, &window, &target);
    const Buffer from = arrays.readable(symbols), before = arrays.readable(window);
    const Buffer to = arrays.writable(target);
    require(before.size == kWindowSymbols && from.size == to.size * Index(sizeof(Symbol)),
            "it takes a whole window, and a byte for each symbol");
    without_gil([&] {
        resolve_symbols(reinterpret_cast<const Symbol*>(from.data), to.size, before.data, to.data);
    });
    Py_RETURN_NONE;
}

PyObject* thin_out(PyObject* args, Borrowed& arrays) {
    PyObject *source, *target;
    parse(args, "OO", &source, &target);
    const Py_buffer& from = arrays.view(source, PyBUF_C_CONTIGUOUS);
    const Buffer to = arrays.writable(target);
    require(from.ndim == 2 && to.size >= from.len,
            "the source must be rows, and the target as large");
    return PyLong_FromLongLong(without_gil([&] {
        return ::thin_out(static_cast<const Byte*>(from.buf), from.len,
                          from.shape[1] * from.itemsize, to.data);
    }));
}

PyObject* rearrange(PyObject* args, Borrowed& arrays) {
    PyObject *source, *target;
    int threads;
    parse(args, "OOi", &source, &target, &threads);
    const Py_buffer& from = arrays.view(source, PyBUF_STRIDED_RO);
    const Py_buffer& to = arrays.view(target, PyBUF_STRIDED);
    require(from.ndim == to.ndim && from.itemsize == to.itemsize &&
                std::equal(from.shape, from.shape + from.ndim, to.shape),
            "the source and the target must be of one shape and type");
    if (from.len == 0) Py_RETURN_NONE;
    std::vector<CopiedAxis> axes;
    for (int i = 0; i < from.ndim; ++i)
        axes.push_back({from.shape[i], from.strides[i], to.strides[i]});
    without_gil([&] {
        ::rearrange(static_cast<const Byte*>(from.buf), static_cast<Byte*>(to.buf), from.itemsize,
                    axes, threads);
    });
    Py_RETURN_NONE;
}

// Lists the builds that this CPU can run, fastest first. The features match the flags that
// CMakeLists.txt gives each build.
PyObject* instruction_sets(PyObject*, Borrowed&) {
#if defined(__x86_64__)
#define HAS __builtin_cpu_supports
    unsigned a, b, c, d;
    const bool has_f16c = __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
    if (has_f16c && HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2")) {
        const bool has_avx512 = HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl") &&
                                HAS("avx512vbmi") && HAS("avx512vbmi2");
        if (has_avx512) return Py_BuildValue("[sss]", "avx512", "avx2", "baseline");
        return Py_BuildValue("[ss]", "avx2", "baseline");
    }
#endif
    return Py_BuildValue("[s]", "baseline");
}

#define FUNCTION(name) {#name, guarded<name>, METH_VARARGS, nullptr}
#define BUILDER(name) {#name, guarded<build<name>>, METH_VARARGS, nullptr}
PyMethodDef functions[] = {BUILDER(gather),     BUILDER(separable),         BUILDER(largest),
                           BUILDER(vote),       BUILDER(filter2d),          BUILDER(warp),
                           BUILDER(displace),   FUNCTION(fast_paths),       FUNCTION(run),
                           FUNCTION(costs),     FUNCTION(deflate),          FUNCTION(find_block),
                           FUNCTION(inflate),   FUNCTION(resolve),          FUNCTION(thin_out),
                           FUNCTION(rearrange), FUNCTION(instruction_sets), {}};

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, MODULE_NAME, nullptr, 0, functions, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC MODULE_INIT() {
    return PyModuleDef_Init(&definition);
}
