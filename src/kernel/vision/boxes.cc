#include "kernel/vision/boxes.h"

#include "kernel/elementwise/math.h"

namespace requant::kernel {

float Overlap(const Box& a, const Box& b, float edge) {
  const float width = std::min(a.right, b.right) - std::max(a.left, b.left) + edge;
  const float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top) + edge;
  if (!(width > 0 && height > 0)) return 0;
  const auto area = [&](const Box& box) {
    return (box.right - box.left + edge) * (box.bottom - box.top + edge);
  };
  return width * height / (area(a) + area(b) - width * height);
}

Box Decode(const std::array<float, 4>& anchor, const std::array<float, 4>& offsets) {
  const auto [x, y, width, height] = anchor;
  return Box::Around(offsets[0] * width + x, offsets[1] * height + y, Exp(offsets[2]) * width,
                     Exp(offsets[3]) * height);
}

int64_t Suppress(const Suppression& rule, Detection* detections, int64_t count) {
  const auto is_better = [](const Detection& a, const Detection& b) {
    return a.score != b.score ? a.score > b.score : a.index < b.index;
  };
  Detection* end = detections + std::min(count, rule.most_considered);
  std::nth_element(detections, end, detections + count, is_better);
  std::sort(detections, end, is_better);
  std::for_each(detections, end, [](Detection& detection) { detection.kept = true; });
  int64_t kept = 0;
  for (Detection* best = detections; best != end; ++best) {
    if (!best->kept) continue;
    if (kept++ == rule.most_kept) return best - detections;
    for (Detection* other = best + 1; other != end; ++other) {
      if (other->kept && other->label == best->label &&
          Overlap(best->box, other->box, rule.edge) > rule.threshold) {
        other->kept = false;
      }
    }
  }
  return end - detections;
}

}  // namespace requant::kernel
