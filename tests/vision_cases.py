"""The table of operators for detection and segmentation, each with the arrays that it is fed."""

from dataclasses import dataclass

import numpy as np

RNG = np.random.default_rng(0)
IMAGE = (2, 6, 9, 11)


@dataclass(frozen=True)
class Case:
    name: str
    operator: str
    feed: dict
    attrs: dict
    params: dict  # The inputs after those that are fed, by the operator's names for them.


def case(operator, *arrays, note="", params=None, **attrs):
    feed = {f"data{index}": np.asarray(x, np.float32) for index, x in enumerate(arrays)}
    params = {name: x.astype(np.float32) for name, x in (params or {}).items()}
    words = [operator, note, *(f"{key}={value}".replace(" ", "") for key, value in attrs.items())]
    return Case("-".join(filter(None, words)), operator, feed, attrs, params)


def normal(*shape, deviation=1):
    return RNG.normal(0, deviation, shape)


def corners(*shape, size=1):
    """Boxes that overlap often, and some of which reach past the picture."""
    centres, halves = RNG.uniform(0.1, 0.9, (*shape, 2)), RNG.uniform(0.05, 0.3, (*shape, 2))
    return size * np.concatenate([centres - halves, centres + halves], -1)


def detections(*shape, scores=None):
    """Rows of class, score and box."""
    scores = RNG.uniform(-0.2, 1, shape) if scores is None else np.broadcast_to(scores, shape)
    first = np.stack([RNG.integers(-1, 3, shape), scores], -1)
    return np.concatenate([first, corners(*shape)], -1)


def shares(*shape):
    powers = np.exp(normal(*shape, deviation=2))
    return powers / powers.sum(1, keepdims=True)


ROWS = detections(2, 60)
# The first overlaps the second by exactly a half, and the third is turned inside out.
EXACT = [[[0, 0.9, 0, 0, 1, 1], [0, 0.8, 0, 0, 1, 0.5], [0, 0.7, 1, 1, 0, 0]]]
SSD = shares(2, 4, 50), normal(2, 200), corners(1, 50)
TIED_SSD = np.round(SSD[0], 1), *SSD[1:]
EXACT_SSD = [[[0.1, 0.2], [0.9, 0.8]]], np.zeros((1, 8)), np.array(EXACT)[:, :2, 2:]

BOXES = [
    case("_contrib_box_nms", ROWS),
    case("_contrib_box_nms", ROWS, id_index=0, overlap_thresh=0.2),
    case("_contrib_box_nms", ROWS, id_index=0, background_id=1, valid_thresh=0.3, topk=12),
    case("_contrib_box_nms", ROWS, id_index=0, force_suppress=True, overlap_thresh=0.2),
    case("_contrib_box_nms", ROWS[..., 1:], coord_start=1, score_index=0, topk=100),
    case("_contrib_box_nms", ROWS, in_format="center"),
    case("_contrib_box_nms", ROWS, out_format="center"),
    case("_contrib_box_nms", ROWS, topk=0),
    case("_contrib_box_nms", ROWS, note="none_left", valid_thresh=2),
    case("_contrib_box_nms", ROWS[0], note="no_batch"),
    case("_contrib_box_nms", detections(2, 3, 20), note="two_batch_axes"),
    case("_contrib_box_nms", detections(2, 60, scores=np.arange(60) % 3), note="ties", topk=30),
    case("_contrib_box_nms", detections(2, 9, scores=[[-1], [1]]), note="one_picture_empty"),
    case("_contrib_box_nms", EXACT, note="at_the_threshold"),
    case("_contrib_box_iou", corners(2, 5), corners(7)),
    case("_contrib_box_iou", corners(5), corners(7), format="center"),
    case("_contrib_box_decode", normal(2, 9, 4), corners(1, 9)),
    case("_contrib_box_decode", normal(2, 9, 4), corners(1, 9), format="corner", clip=0.3),
    case("_contrib_box_decode", normal(1, 9, 4), corners(1, 9), std0=0.1, std1=0.2, std3=0.4),
    case("_contrib_MultiBoxPrior", normal(*IMAGE)),
    case("_contrib_MultiBoxPrior", normal(*IMAGE), sizes=(0.2, 0.5), ratios=(2, 1, 0.5), clip=True),
    case("_contrib_MultiBoxPrior", normal(*IMAGE), steps=(0.1, 0.2), offsets=(0.25, 0)),
    case("_contrib_MultiBoxDetection", *SSD),
    case("_contrib_MultiBoxDetection", *SSD, threshold=0.5, nms_threshold=0.2, clip=False),
    case("_contrib_MultiBoxDetection", *SSD, force_suppress=True, variances=(0.2, 0.1, 0.3, 0.1)),
    case("_contrib_MultiBoxDetection", *SSD, nms_threshold=0, threshold=0.4),
    case("_contrib_MultiBoxDetection", *SSD, note="none_left", threshold=2),
    case("_contrib_MultiBoxDetection", *TIED_SSD, note="ties", nms_topk=20),
    case("_contrib_MultiBoxDetection", *EXACT_SSD, note="at_the_threshold"),
]


def proposal(operator, pictures, **attrs):
    arrays = RNG.uniform(0, 1, (len(pictures), 12, 6, 8)), normal(len(pictures), 24, 6, 8) / 4
    return case(operator, *arrays, pictures, scales=(2, 3), rpn_post_nms_top_n=30, **attrs)


PROPOSALS = [
    proposal("_contrib_Proposal", [[96, 128, 1]], output_score=True),
    proposal("_contrib_Proposal", [[70, 100, 1.5]], rpn_pre_nms_top_n=40, threshold=0.3),
    proposal("_contrib_Proposal", [[48, 64, 1]], iou_loss=True, feature_stride=8, rpn_min_size=4),
    proposal("_contrib_MultiProposal", [[96, 128, 1], [80, 90, 1]], output_score=True),
]

# The last three are a point, outside the picture, and far larger than it.
REGIONS = np.concatenate(
    [
        np.concatenate([RNG.integers(0, 2, (8, 1)), corners(8, size=22)], 1),
        [[1, 5, 5, 5, 5], [0, 40, 40, 50, 50], [1, -300, -200, 400, 500]],
    ]
)
HALF = {"spatial_scale": 0.5}
PICTURES, DEEP = normal(*IMAGE), normal(2, 18, 9, 11)

POOLED_REGIONS = [
    case("_contrib_ROIAlign", PICTURES, REGIONS, pooled_size=(2, 3), **HALF),
    case("_contrib_ROIAlign", PICTURES, REGIONS, pooled_size=(3, 3), sample_ratio=2, **HALF),
    case("_contrib_ROIAlign", PICTURES, REGIONS[:8], pooled_size=(3, 2), aligned=True, **HALF),
    case("_contrib_ROIAlign", DEEP, REGIONS, pooled_size=(2, 3), position_sensitive=True, **HALF),
    case("ROIPooling", PICTURES, REGIONS, pooled_size=(2, 3), **HALF),
    case("ROIPooling", PICTURES, REGIONS - [1, 0, 0, 0, 0], pooled_size=(4, 4), spatial_scale=0.3),
    case("_contrib_PSROIPooling", DEEP, REGIONS, output_dim=2, pooled_size=3, group_size=3, **HALF),
    case("_contrib_PSROIPooling", DEEP, REGIONS, output_dim=2, pooled_size=5, group_size=3, **HALF),
]

RESIZE = "_contrib_BilinearResize2D"
MIXED = normal(2, 5, 6, 7)
RESIZES = [
    case(RESIZE, PICTURES),
    case(RESIZE, PICTURES, height=20, width=7),
    case(RESIZE, PICTURES, height=9, width=11),
    case(RESIZE, PICTURES, height=4, width=25, align_corners=False),
    case(RESIZE, PICTURES, scale_height=1.5, scale_width=0.7, align_corners=False),
    case(RESIZE, normal(2, 3, 1, 1), height=4, width=5),
    case(RESIZE, PICTURES, normal(1, 2, 13, 5), mode="like"),
    case(RESIZE, MIXED, mode="odd_scale", scale_height=2, scale_width=2),
    *(case(RESIZE, MIXED, mode=f"to_{a}_{b}") for a in ("even", "odd") for b in ("up", "down")),
]

AFFINE = np.array([1, 0, 0, 0, 1, 0]) + normal(2, 6) / 3
TARGET = {"transform_type": "affine", "target_shape": (5, 8)}
SAME = {"kernel": (3, 3), "pad": (1, 1), "num_filter": 4}
GROUPED = {"kernel": (2, 3), "stride": (2, 1), "dilate": (1, 2), "num_filter": 6, "no_bias": True}
GROUPED |= {"num_group": 2, "num_deformable_group": 3}
SAME |= {"params": {"weight": normal(4, 6, 3, 3), "bias": normal(4)}}
GROUPED |= {"params": {"weight": normal(6, 3, 2, 3)}}
DEFORMABLE, MODULATED = "_contrib_DeformableConvolution", "_contrib_ModulatedDeformableConvolution"

SAMPLERS = [
    case("BilinearSampler", PICTURES, normal(2, 2, 5, 8)),
    case("GridGenerator", AFFINE, **TARGET),
    case("GridGenerator", normal(2, 2, 5, 8), transform_type="warp"),
    case("SpatialTransformer", PICTURES, AFFINE, sampler_type="bilinear", **TARGET),
    case(DEFORMABLE, PICTURES, normal(2, 18, 9, 11), **SAME),
    case(DEFORMABLE, PICTURES, normal(2, 36, 4, 7), **GROUPED),
    case(MODULATED, PICTURES[:1], normal(1, 18, 9, 11), normal(1, 9, 9, 11), **SAME),
    case(MODULATED, PICTURES[:1], normal(1, 36, 4, 7), normal(1, 18, 4, 7), **GROUPED),
]

NORMALIZATIONS = [
    case("GroupNorm", PICTURES, params={"gamma": normal(1), "beta": normal(1)}),
    case(
        "GroupNorm", PICTURES, params={"gamma": normal(3), "beta": normal(3)}, num_groups=3, eps=1
    ),
]

CASES = BOXES + PROPOSALS + POOLED_REGIONS + RESIZES + SAMPLERS + NORMALIZATIONS
