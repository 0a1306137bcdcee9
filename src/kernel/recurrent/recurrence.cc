#include "kernel/recurrent/recurrence.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "kernel/vectorized.h"
#include "requant/plugin/parallel.h"

namespace requant::kernel {
namespace {

bool ResetsState(const Cell& cell) {
  return cell.kind == CellKind::kGru && !cell.resets_after_product;
}

/// Null for a tensor without data.
const float* ElementAt(const Tensor& tensor, int64_t index) {
  return tensor.has_data() ? tensor.data<float>() + index : nullptr;
}

void Add(const float* values, int64_t count, float* sums) {
  Vectorized([=] {
    for (int64_t i = 0; i < count; ++i) sums[i] += values[i];
  });
}

void AddProduct(const float* a, const float* b, int64_t count, float* sums) {
  for (int64_t i = 0; i < count; ++i) sums[i] += a[i] * b[i];
}

}  // namespace

Recurrence::Recurrence(Cell cell, const RecurrentWeights& weights, int64_t direction)
    : cell_(std::move(cell)),
      direction_(direction),
      directions_(weights.hidden.values.shape()[0]),
      width_(weights.hidden.values.shape()[1]),
      units_(width_ / static_cast<int>(cell_.kind)),
      state_size_(weights.hidden.values.shape()[2]),
      input_(weights.input, direction * width_, width_,
             ElementAt(weights.bias, 2 * direction * width_)),
      hidden_(weights.hidden, direction * width_, ResetsState(cell_) ? 2 * units_ : width_,
              ElementAt(weights.bias, (2 * direction + 1) * width_)) {
  if (ResetsState(cell_)) {
    after_reset_.emplace(weights.hidden, (direction + 1) * width_ - units_, units_,
                         ElementAt(weights.bias, (2 * direction + 2) * width_ - units_));
  }
  if (weights.projection.values.has_data()) {
    projection_.emplace(weights.projection, direction * state_size_, state_size_, nullptr);
  }
  if (const float* peephole = ElementAt(weights.peephole, direction * 3 * units_)) {
    peephole_.assign(peephole, peephole + 3 * units_);
  }
  if (weights.input.values.dtype() == weights.hidden.values.dtype()) return;
  const int64_t inputs = weights.input.values.shape()[2];
  columns_.resize((1 + inputs) * width_);
  if (const float* bias = ElementAt(weights.bias, 2 * direction * width_))
    std::copy_n(bias, width_, columns_.begin());
  const float* rows = ElementAt(weights.input.values, direction * width_ * inputs);
  for (int64_t i = 0; i < width_ * inputs; ++i)
    columns_[(1 + i % inputs) * width_ + i / inputs] = rows[i];
}

void Recurrence::MultiplyData(const float* data, int64_t rows, float* out,
                              std::byte* scratch) const {
  if (columns_.empty()) return input_.Run(data, rows, out, scratch);
  // Unlike oneDNN, this adds in one order on every CPU, as a quantized layer must.
  const auto size = static_cast<int64_t>(columns_.size());
  ParallelFor(rows, GrainFor(size / 8), [&](int64_t begin, int64_t end, int) {
    Vectorized([=, columns = columns_.data(), width = width_, inputs = size / width_ - 1] {
      for (int64_t row = begin; row < end; ++row) {
        float* sums = out + row * width;
        const float* x = data + row * inputs;
        const float* w = columns + width;
        std::copy_n(columns, width, sums);
        int64_t input = 0;
        for (; input + 4 <= inputs; input += 4, w += 4 * width) {
          const float a = x[input], b = x[input + 1], c = x[input + 2], d = x[input + 3];
          for (int64_t i = 0; i < width; ++i)
            sums[i] +=
                (a * w[i] + b * w[width + i]) + (c * w[2 * width + i] + d * w[3 * width + i]);
        }
        for (; input < inputs; ++input, w += width) {
          const float a = x[input];
          for (int64_t i = 0; i < width; ++i) sums[i] += a * w[i];
        }
      }
    });
  });
}

size_t Recurrence::ScratchBytes(int64_t steps, int64_t batch) const {
  const auto floats = [](int64_t count) { return Aligned(count * sizeof(float)); };
  return floats(steps * batch * width_) + floats(batch * width_) + floats(batch * units_) +
         floats(batch * state_size_) +
         std::max({input_.ScratchBytes(steps * batch), hidden_.ScratchBytes(batch),
                   after_reset_ ? after_reset_->ScratchBytes(batch) : 0,
                   projection_ ? projection_->ScratchBytes(batch) : 0});
}

void Recurrence::PlainStep(float* gates, const float* from_state, float* next) const {
  Add(from_state, units_, gates);
  cell_.activations[0].Apply(gates, units_, next);
}

void Recurrence::LstmStep(float* gates, const float* from_state, float* cell, float* next) const {
  const int64_t units = units_;
  float* const input = gates;
  float* const output = gates + units;
  float* const forget = gates + 2 * units;
  float* const candidate = gates + 3 * units;
  const Function& open = cell_.activations[0];
  Add(from_state, width_, gates);
  if (!peephole_.empty()) {
    AddProduct(peephole_.data(), cell, units, input);
    AddProduct(peephole_.data() + 2 * units, cell, units, forget);
  }
  // The gates lie side by side, and one long loop waits less than three short ones.
  const bool at_once = peephole_.empty() && !cell_.forgets_as_it_adds;
  open.Apply(input, at_once ? 3 * units : units, input);
  if (cell_.forgets_as_it_adds) {
    std::transform(input, input + units, forget, [](float gate) { return 1 - gate; });
  } else if (!at_once) {
    open.Apply(forget, units, forget);
  }
  cell_.activations[1].Apply(candidate, units, candidate);
  Vectorized([=, lowest = cell_.cell_min, highest = cell_.cell_max] {
    for (int64_t i = 0; i < units; ++i) {
      cell[i] = std::min(std::max(forget[i] * cell[i] + input[i] * candidate[i], lowest), highest);
    }
  });
  if (!peephole_.empty()) AddProduct(peephole_.data() + units, cell, units, output);
  if (!at_once) open.Apply(output, units, output);
  cell_.activations[2].Apply(cell, units, next);
  for (int64_t i = 0; i < units; ++i) next[i] *= output[i];
}

void Recurrence::GruGates(float* gates, const float* from_state) const {
  Add(from_state, 2 * units_, gates);
  cell_.activations[0].Apply(gates, 2 * units_, gates);
}

void Recurrence::GruStep(float* gates, const float* product, const float* state,
                         float* next) const {
  const int64_t units = units_;
  const float* update = gates;
  const float* reset = gates + units;
  float* const candidate = gates + 2 * units;
  after_reset_ ? Add(product, units, candidate) : AddProduct(reset, product, units, candidate);
  cell_.activations[1].Apply(candidate, units, candidate);
  for (int64_t i = 0; i < units; ++i) {
    next[i] = (1 - update[i]) * candidate[i] + update[i] * state[i];
  }
}

void Recurrence::Run(const Sequences& sequences, std::byte* scratch) const {
  const int64_t batch = sequences.batch;
  float* const from_data = TakeScratch<float>(scratch, sequences.steps * batch * width_);
  float* const from_state = TakeScratch<float>(scratch, batch * width_);
  float* const next = TakeScratch<float>(scratch, batch * units_);
  float* const projected = TakeScratch<float>(scratch, batch * state_size_);
  float* const state = sequences.state + direction_ * batch * state_size_;
  // Rows that have ended still pass through the products.
  std::fill_n(next, batch * units_, 0.0F);
  MultiplyData(sequences.data, sequences.steps * batch, from_data, scratch);

  for (int64_t done = 0; done < sequences.steps; ++done) {
    const int64_t step = cell_.runs_backwards ? sequences.steps - 1 - done : done;
    const auto is_running = [&](int64_t row) {
      return sequences.lengths == nullptr || step < sequences.lengths[row];
    };
    const auto for_each_row = [&](const auto& body) {
      // An activation costs as much as many of the plain steps that GrainFor assumes.
      ParallelFor(batch, GrainFor(8 * width_), [&](int64_t begin, int64_t end, int) {
        for (int64_t row = begin; row < end; ++row) {
          float* gates = from_data + (step * batch + row) * width_;
          if (is_running(row)) body(row * units_, gates, from_state + row * hidden_.outputs());
        }
      });
    };

    hidden_.Run(state, batch, from_state, scratch);
    for_each_row([&](int64_t at, float* gates, const float* product) {
      if (cell_.kind == CellKind::kPlain) return PlainStep(gates, product, next + at);
      if (cell_.kind == CellKind::kLstm) {
        return LstmStep(gates, product, sequences.cell + direction_ * batch * units_ + at,
                        next + at);
      }
      GruGates(gates, product);
      if (!after_reset_) return GruStep(gates, product + 2 * units_, state + at, next + at);
      std::transform(state + at, state + at + units_, gates + units_, next + at,
                     std::multiplies<>());
    });
    if (after_reset_) {
      after_reset_->Run(next, batch, from_state, scratch);
      for_each_row([&](int64_t at, float* gates, const float*) {
        GruStep(gates, from_state + at, state + at, next + at);
      });
    }
    if (projection_) projection_->Run(next, batch, projected, scratch);

    for (int64_t row = 0; row < batch; ++row) {
      const float* result = (projection_ ? projected : next) + row * state_size_;
      float* out =
          sequences.output + ((step * batch + row) * directions_ + direction_) * state_size_;
      if (is_running(row)) {
        std::copy_n(result, state_size_, out);
        std::copy_n(result, state_size_, state + row * state_size_);
      } else {
        std::fill_n(out, state_size_, 0.0F);
      }
    }
  }
}

}  // namespace requant::kernel
