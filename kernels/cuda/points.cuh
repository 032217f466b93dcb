// What a call gives the kernels that work on points. With HAS_POINTS, each voxel of the target has
// a point of the type Point. Without, its point is its own index.

struct Given {
    const char* points;
    i64 axis_stride, z_stride, y_stride, x_stride;  // in bytes
    int axes;                                       // If there are only two, z is 0.
    int first_item, item_step;

    __device__ int item(u32 batch) const { return first_item + batch * item_step; }

    // The indices count from the start of the target's box.
    __device__ const char* at(u32 z, u32 y, u32 x) const {
        return points + z * z_stride + y * y_stride + x * x_stride;
    }
    __device__ void read(const char* point, Point (&to)[3]) const {
        const char* last_two = point + (axes - 2) * axis_stride;
        to[0] = axes == 3 ? __ldcs((const Point*)point) : 0;
        to[1] = __ldcs((const Point*)last_two);
        to[2] = __ldcs((const Point*)(last_two + axis_stride));
    }
};

// One row of a matrix times (z, y, x, 1), rounded as the CPU's kernels round it.
template <class T>
__device__ double times(const double (&row)[4], const T (&point)[3]) {
    return fma(row[2], double(point[2]),
               fma(row[1], double(point[1]), fma(row[0], double(point[0]), row[3])));
}
