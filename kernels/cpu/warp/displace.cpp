// Displace: move points by a field of nodes, which are the coefficients of a B-spline.
//
// Nodes and points have three samples, Z Y X. All arithmetic is in double.
#include <limits>

#include "common/operations.h"
#include "points.h"

namespace {

// The nodes that have weight for one position along one axis.
template <int Degree>
struct NodeTaps {
    Index first = 0;  // It is the node of weights[0], and may lie before the grid.
    Span nodes{0, 1};
    double weights[4] = {1};

    ALWAYS_INLINE NodeTaps(double position, Index length) {
        if (length == 1) return;
        const double reach = Degree == 1 ? 0 : 3;
        const double held = std::clamp(position, -reach, double(length - 1) + reach);
        const double from = Degree == 2 ? held + 0.5 : held, whole = std::floor(from);
        const double t = from - whole, u = 1 - t;
        const double all[3][4] = {{u, t},
                                  {u * u / 2, 0.5 + t * u, t * t / 2},
                                  {u * u * u / 6, (0.5 * t - 1) * t * t + 2.0 / 3,
                                   (0.5 * u - 1) * u * u + 2.0 / 3, t * t * t / 6}};
        std::copy_n(all[Degree - 1], Degree + 1, weights);
        first = Index(whole) - Degree / 2;
        nodes = Span{first, first + Degree + (t != 0)} & Span{0, length};
    }
};

template <class Node, int Degree>
class DisplaceWorker : public Worker {
  public:
    DisplaceWorker(const Displace& field, Scratch& scratch)
        : field_(field),
          rows_(scratch.take<PointRow>(3)),
          // Taking a node as it is gains 92%.
          looks_for_nodes_(Degree == 1 && takes(FastPath::points_on_nodes)) {}

    void fill(const Tile& source, const Tile& target, const Block& block) override {
        const Move& move = field_.moves[target.given.item(block.batch)];
        PointRow &points = rows_[0], &in_grid = rows_[1], &bases = rows_[2];
        for (Index z = block.z.begin; z < block.z.end; ++z) {
            for (Index y = block.y.begin; y < block.y.end; ++y) {
                points.take(target, z, y, block.x);
                for (Axis axis : {Z, Y, X}) {
                    points.times(move.to_grid[axis], block.x.size(), in_grid.along[axis]);
                    points.times(move.base[axis], block.x.size(), bases.along[axis]);
                }
                Byte* to = target.at(block.batch, z, y, block.x.begin);
                for (Index i = 0; i < block.x.size(); ++i) {
                    const auto sums = value_at(source, move, in_grid, i);
                    UNROLLED for (Axis axis : {Z, Y, X}) {
                        double moved = bases.along[axis][i];
                        UNROLLED for (Axis s : {Z, Y, X}) {
                            moved = multiply_add(move.mix[axis][s], sums[s], moved);
                        }
                        write(to + (3 * i + axis) * sizeof moved, moved);
                    }
                }
            }
        }
    }

  private:
    // A dense field mostly has the output's own grid, and then needs no interpolating.
    ALWAYS_INLINE static bool is_on_a_node(const Tile& source, const double (&at)[3]) {
        UNROLLED for (Axis axis : {Z, Y, X}) {
            const Span held = source.box[axis];
            if (!(at[axis] == std::floor(at[axis]) && held.begin <= at[axis] &&
                  at[axis] < held.end))
                return false;
        }
        return true;
    }

    ALWAYS_INLINE std::array<double, 3> value_at(const Tile& source, const Move& move,
                                                 const PointRow& in_grid, Index i) const {
        const double at[3] = {in_grid.along[Z][i], in_grid.along[Y][i], in_grid.along[X][i]};
        bool is_inside = true;
        UNROLLED for (Axis axis : {Z, Y, X}) {
            is_inside &= (move.low[axis] <= at[axis]) & (at[axis] <= move.high[axis]);
        }
        std::array<double, 3> sums{};
        if (!is_inside) {
            if (field_.fills_outside) sums[0] = std::numeric_limits<double>::quiet_NaN();
            return sums;
        }
        if (looks_for_nodes_ && is_on_a_node(source, at)) {
            const Byte* node = source.at(0, Index(at[Z]), Index(at[Y]), Index(at[X]));
            UNROLLED for (Axis s : {Z, Y, X}) sums[s] = read<Node>(node + s * sizeof(Node));
            return sums;
        }
        const Triple& lengths = field_.source_shape;
        const NodeTaps<Degree> zs(at[Z], lengths[Z]), ys(at[Y], lengths[Y]), xs(at[X], lengths[X]);
        if (std::min({zs.nodes.size(), ys.nodes.size(), xs.nodes.size()}) < 1) return sums;
        const auto& held = source.box;
        if (!(held[Z].holds(zs.nodes) && held[Y].holds(ys.nodes) && held[X].holds(xs.nodes))) {
            throw_missing_inputs();
        }
        for (Index z = zs.nodes.begin; z < zs.nodes.end; ++z) {
            for (Index y = ys.nodes.begin; y < ys.nodes.end; ++y) {
                const double row_weight = zs.weights[z - zs.first] * ys.weights[y - ys.first];
                const Byte* node = source.at(0, z, y, xs.nodes.begin);
                for (Index x = xs.nodes.begin; x < xs.nodes.end; ++x, node += 3 * sizeof(Node)) {
                    const double weight = row_weight * xs.weights[x - xs.first];
                    UNROLLED for (Axis s : {Z, Y, X}) {
                        const double value = read<Node>(node + s * sizeof(Node));
                        sums[s] = multiply_add(weight, value, sums[s]);
                    }
                }
            }
        }
        return sums;
    }

    const Displace& field_;
    PointRow* rows_;
    const bool looks_for_nodes_;
};

class DisplaceKernel : public Kernel {
  public:
    DisplaceKernel(const Format& format, const Displace& field) : format_(format), field_(field) {
        const bool suits = format.source.kind == 'f' && format.source.bytes >= 4 &&
                           format.target == Type{'f', 8} && format.samples == 3;
        if (!suits || field.degree < 1 || field.degree > 3) {
            throw std::invalid_argument("a field has three floats a node, and a degree of 1 to 3");
        }
        block_shape = {8, 16, kLongestRun};
        cycles_per_voxel = 20.0 * field.degree * field.degree;
    }

    std::unique_ptr<Worker> make_worker(Scratch& scratch) const override {
        return format_.source.bytes == 4 ? worker_for<float>(scratch) : worker_for<double>(scratch);
    }

  private:
    template <class Node>
    std::unique_ptr<Worker> worker_for(Scratch& scratch) const {
        if (field_.degree == 1) return std::make_unique<DisplaceWorker<Node, 1>>(field_, scratch);
        if (field_.degree == 2) return std::make_unique<DisplaceWorker<Node, 2>>(field_, scratch);
        return std::make_unique<DisplaceWorker<Node, 3>>(field_, scratch);
    }

    Format format_;
    Displace field_;
};

}  // namespace

std::unique_ptr<Kernel> make_displace(const Format& format, const Displace& field) {
    return std::make_unique<DisplaceKernel>(format, field);
}
