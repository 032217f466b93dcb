// What any function that Python calls needs: its arguments, its arrays, the GIL, and exceptions.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <deque>
#include <stdexcept>

#include "common/kernel.h"

// This is thrown once Python's own exception has been set.
struct PythonError {};

inline void require(bool holds, const char* message) {
    if (holds) return;
    PyErr_SetString(PyExc_ValueError, message);
    throw PythonError{};
}

template <class... Targets>
void parse(PyObject* tuple, const char* format, Targets... targets) {
    if (!PyArg_ParseTuple(tuple, format, targets...)) throw PythonError{};
}

// The bytes of a contiguous array.
struct Buffer {
    Byte* data;
    Index size;
};

// Holds arrays for the length of a call.
class Borrowed {
  public:
    ~Borrowed() {
        for (Py_buffer& view : views_) PyBuffer_Release(&view);
    }

    const Py_buffer& view(PyObject* array, int flags) {
        if (PyObject_GetBuffer(array, &views_.emplace_back(), flags) < 0) throw PythonError{};
        return views_.back();
    }

    Buffer readable(PyObject* array) { return buffer(array, PyBUF_C_CONTIGUOUS); }
    Buffer writable(PyObject* array) { return buffer(array, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE); }

    template <class T>
    const T* values(PyObject* array) {
        return static_cast<const T*>(view(array, PyBUF_C_CONTIGUOUS).buf);
    }

    // The array's bytes as whole records, each a T.
    template <class T>
    std::vector<T> records(PyObject* array) {
        const Py_buffer& bytes = view(array, PyBUF_C_CONTIGUOUS);
        const auto* first = static_cast<const T*>(bytes.buf);
        return {first, first + bytes.len / sizeof(T)};
    }

  private:
    Buffer buffer(PyObject* array, int flags) {
        const Py_buffer& bytes = view(array, flags);
        return {static_cast<Byte*>(bytes.buf), bytes.len};
    }

    std::deque<Py_buffer> views_;
};

// Returns what work() does, and lets other threads run Python meanwhile.
template <class Work>
auto without_gil(Work work) {
    const std::unique_ptr<PyThreadState, decltype(&PyEval_RestoreThread)> released(
        PyEval_SaveThread(), PyEval_RestoreThread);
    return work();
}

// Lends a function its arrays, and turns what it throws into Python's exceptions.
template <PyObject* (*Function)(PyObject*, Borrowed&)>
PyObject* guarded(PyObject*, PyObject* args) {
    try {
        Borrowed arrays;
        return Function(args, arrays);
    } catch (const PythonError&) {
    } catch (const std::bad_alloc&) {
        PyErr_NoMemory();
    } catch (const std::invalid_argument& error) {
        PyErr_SetString(PyExc_TypeError, error.what());
    } catch (const std::exception& error) {
        PyErr_SetString(PyExc_RuntimeError, error.what());
    }
    return nullptr;
}
