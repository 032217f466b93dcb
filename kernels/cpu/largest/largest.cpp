// Largest: the greatest of each output's taps. The rows of an output row are first merged into one,
// which the compiler does by the vector, and the taps along x are then taken from that.
#include "common/elements.h"
#include "common/taps.h"

namespace {

constexpr Index kStripInputs = 8192;

// A NaN is larger than any number.
template <class T>
ALWAYS_INLINE T larger(T a, T b) {
    return (b > a) | (b != b) ? b : a;
}

template <class T>
class Largest : public Kernel {
  public:
    Largest(const Format& format, const Tables<double>& tables)
        : samples_(format.samples),
          taps_{Taps<float>(tables[Z]), Taps<float>(tables[Y]), Taps<float>(tables[X])} {
        const double step = std::max(1.0, double(taps_[X].source_length) / taps_[X].length());
        block_shape = {1, 64, strip_width(taps_[X].length(), Index(kStripInputs / step), 1)};
        cycles_per_voxel =
            samples_ * step * (1 + taps_[Z].mean_count() * taps_[Y].mean_count() / 8);
    }

    std::unique_ptr<Worker> make_worker(Scratch& scratch) const override {
        const Index longest_row = longest(taps_[X].strip_spans(block_shape[X])) * samples_;
        return std::make_unique<Merger>(*this, scratch.take<T>(longest_row));
    }

  private:
    struct Merger : Worker {
        Merger(const Largest& kernel, T* merged) : kernel(kernel), merged(merged) {}

        void fill(const Tile& source, const Tile& target, const Block& block) override {
            const Span inputs = kernel.taps_[X].source_span(block.x);
            for (Index z = block.z.begin; z < block.z.end; ++z) {
                for (Index y = block.y.begin; y < block.y.end; ++y) {
                    kernel.merge_rows(source, block.batch, z, y, inputs, merged);
                    kernel.merge_columns(merged, inputs, block.x,
                                         target.at(block.batch, z, y, block.x.begin));
                }
            }
        }

        const Largest& kernel;
        T* merged;
    };

    void merge_rows(const Tile& source, Index batch, Index z, Index y, Span inputs,
                    T* __restrict merged) const {
        const Span planes = taps_[Z].reach[z], rows = taps_[Y].reach[y];
        const Index length = inputs.size() * samples_;
        std::memcpy(merged, source.at(batch, planes.begin, rows.begin, inputs.begin),
                    length * sizeof(T));
        for (Index plane = planes.begin; plane < planes.end; ++plane) {
            for (Index row = rows.begin + (plane == planes.begin); row < rows.end; ++row) {
                const Byte* const from = source.at(batch, plane, row, inputs.begin);
                for (Index i = 0; i < length; ++i)
                    merged[i] = larger(merged[i], read<T>(from + i * sizeof(T)));
            }
        }
    }

    void merge_columns(const T* merged, Span inputs, Span outputs, Byte* to) const {
        const Span* const reach = taps_[X].reach.data();
        for (Index x = outputs.begin, samples = samples_; x < outputs.end; ++x) {
            for (Index sample = 0; sample < samples; ++sample, to += sizeof(T)) {
                const T* tap = merged + (reach[x].begin - inputs.begin) * samples + sample;
                T best = *tap;
                for (Index left = reach[x].size(); --left > 0;)
                    best = larger(best, *(tap += samples));
                write(to, best);
            }
        }
    }

    Index samples_;
    std::array<Taps<float>, 3> taps_;
};

}  // namespace

std::unique_ptr<Kernel> make_largest(const Format& format, const Tables<double>& tables) {
    return with_element_type<double>(format.source, [&](auto element) -> std::unique_ptr<Kernel> {
        if constexpr (std::is_same_v<decltype(element), Half>)
            throw std::invalid_argument("float16 must be widened before it is compared");
        else
            return std::make_unique<Largest<decltype(element)>>(format, tables);
    });
}
