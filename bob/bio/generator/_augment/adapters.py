"""One adapter for each kind of transform. It seeds the transform, and converts one picture there and back."""

import functools
import sys
from typing import Any, Protocol

import numpy as np
from PIL import Image

from .._base.nested import Array, map_leaves
from .hidden import Draw, call_watched, channels_first_error
from .layouts import WHOLE, in_layout, interleaved, require_picture
from .seeding import ALL_GENERATORS, GlobalGenerators
from .sound import AudiomentationsAdapter, is_for_sound
from .steps import all_steps, is_builtin, is_plain_transform, names_in
from .together import Pictures

_FROM_PILLOW = {"ToTensor", "PILToTensor", "to_tensor", "pil_to_tensor"}
_TO_PILLOW = {"ToPILImage", "to_pil_image"}
_CHOOSES_LAYOUT = _FROM_PILLOW | {"ToImage", "to_image"}
_CHOOSES_TYPE = {"ConvertImageDtype", "LinearTransformation", "Normalize", "ToDtype"}
_CHOOSES_TYPE |= {"convert_image_dtype", "normalize", "to_dtype"}
_WHITE_16_BITS = 65535
_OPENCVS_NEAREST = (0, 6)  # INTER_NEAREST and INTER_NEAREST_EXACT


class Adapter(Protocol):
    """What `Augment` needs of an adapter."""

    transforms: Any
    global_generators: GlobalGenerators

    def apply(self, picture: Any, layout: str, rng: np.random.Generator) -> Any: ...


def adapter_for(transforms: Any) -> Adapter:
    if is_for_sound(transforms):
        return AudiomentationsAdapter(transforms)
    if names_in("albumentations", transforms) & {"BaseCompose", "BasicTransform"}:
        return AlbumentationsAdapter(transforms)
    if any(names_in("torchvision", step) for step in all_steps(transforms)):
        return TorchvisionAdapter(transforms)
    return FunctionAdapter(transforms)


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "__torch_function__")


def _to_numpy(result: Any, layout: str) -> Any:
    """Convert a tensor or a Pillow image. Only the latter has no layout of its own, and gets the record's."""
    if result is None:
        raise TypeError("The transform inside Augment returned None. Make it return the picture.")
    if _is_tensor(result):
        return result.numpy(force=True)
    if isinstance(result, Image.Image):
        return in_layout(np.array(result), layout)
    return result


class FunctionAdapter:
    """Runs any one-argument transform, on the data as it is."""

    def __init__(self, transforms: Any) -> None:
        self.transforms = transforms
        self.global_generators = ALL_GENERATORS

    def apply(self, picture: Any, layout: str, rng: np.random.Generator) -> Any:
        self.global_generators.seed(rng)
        result = call_watched(Draw(rng), self.transforms, picture)
        if type(result) is np.ndarray:
            return result
        if layout == "CHW" and _is_tensor(result) and _was_read_as_interleaved(tuple(result.shape), *picture.shape):
            raise channels_first_error("ToTensor", picture.shape)
        return map_leaves(lambda leaf: _to_numpy(leaf, "HWC" if layout == WHOLE else layout), result)


def _was_read_as_interleaved(result: tuple[int, ...], channels: int, height: int, width: int) -> bool:
    """The ToTensor of torchvision's v1 is no module of torch, so only its result shows that it got planes."""
    return result == (width, channels, height) and channels < min(height, width)


class AlbumentationsAdapter:
    """Runs an Albumentations transform, which takes (H, W, C) or (H, W) and has random generators of its own."""

    def __init__(self, transforms: Any) -> None:
        if not hasattr(transforms, "set_random_state"):
            raise TypeError("This Albumentations is too old for Augment to seed. Install albumentations>=2.")
        self.transforms = transforms
        only_builtins = all(is_builtin("albumentations", step) for step in all_steps(transforms))
        self.global_generators = GlobalGenerators() if only_builtins else ALL_GENERATORS
        self._runs_users_code = not only_builtins

    def apply(self, picture: Any, layout: str, rng: np.random.Generator) -> Any:
        require_picture(picture, layout, "Albumentations")
        return self._as_record(self._run({"image": interleaved(picture, layout)}, rng)["image"], layout)

    def apply_to_several(
        self, pictures: Pictures, masks: list[Array], rng: np.random.Generator
    ) -> tuple[list[Any], list[Array]]:
        if len(types := {picture.dtype.name for picture, _ in pictures}) > 1:
            raise TypeError(
                f"Albumentations scales its changes by the first image's type, and these are {sorted(types)}. "
                "Name depth and the like under masks, or give the loaders the same bits."
            )
        image_names, mask_names = self._targets("image", len(pictures)), self._targets("mask", len(masks))
        arrays = [interleaved(*picture) for picture in pictures] + masks
        result = self._run(dict(zip(image_names + mask_names, arrays, strict=True)), rng)
        images = [self._as_record(result[name], one[1]) for name, one in zip(image_names, pictures, strict=True)]
        return images, [_to_numpy(result[name], "HW") for name in mask_names]

    def _targets(self, kind: str, count: int) -> list[str]:
        """Names under which the pipeline takes so many of a kind. It has one of its own, and is told the others."""
        names = [f"{kind} {number}" if number else kind for number in range(count)]
        self.transforms.add_targets(dict.fromkeys(names[1:], kind))
        return names

    @functools.cached_property
    def obstacle(self) -> str | None:
        """Why the pipeline would not give several pictures one geometry."""
        for step in all_steps(self.transforms):
            kinds, name = names_in("albumentations", step), type(step).__name__
            if not kinds or kinds & {"Lambda", "SelectiveChannelTransform"}:
                return f"its {name} may move only one of them. Subclass ImageOnlyTransform or DualTransform instead"
            if getattr(step, "mask_interpolation", None) not in (None, *_OPENCVS_NEAREST):
                return f"the mask_interpolation of its {name} blends masks. Leave that unset"
        return None

    def _run(self, targets: dict[str, Array], rng: np.random.Generator) -> Any:
        self.global_generators.seed(rng)
        draw = Draw(rng)
        self.transforms.set_random_state(**draw.generators())
        if self._runs_users_code:
            return call_watched(draw, lambda given: self.transforms(**given), targets)
        return self.transforms(**targets)

    def _as_record(self, result: Any, layout: str) -> Any:
        return in_layout(result, layout) if isinstance(result, np.ndarray) else _to_numpy(result, layout)


class TorchvisionAdapter:
    """Runs a torchvision transform, v1 or v2, which takes a (C, H, W) tensor or a Pillow image."""

    def __init__(self, transforms: Any) -> None:
        self.transforms = transforms
        steps = all_steps(transforms)
        step_names = [names_in("torchvision", step) for step in steps]
        names = set().union(*step_names)
        only_builtins = all(is_builtin("torchvision", step) for step in steps)

        # The first conversion tells what the pipeline starts from.
        conversions = [found for found in step_names if found & (_FROM_PILLOW | _TO_PILLOW)]
        self._takes_pillow = bool(conversions and conversions[0] & _FROM_PILLOW)
        self._keeps_layout = not names & _CHOOSES_LAYOUT
        self._keeps_type = only_builtins and not names & _CHOOSES_TYPE and all(map(is_plain_transform, steps))
        self._runs_users_code = not only_builtins
        self._casts_unscaled = any(
            "ToDtype" in found and not step.scale for step, found in zip(steps, step_names, strict=True)
        )

        # These classes of v1 draw from Python's generator. All the others draw from torch's.
        uses_python = bool(names & {"RandomTransforms", "RandomHorizontalFlipVideo"})
        self.global_generators = GlobalGenerators(python=uses_python, torch=True) if only_builtins else ALL_GENERATORS

    def apply(self, picture: Any, layout: str, rng: np.random.Generator) -> Any:
        require_picture(picture, layout, "torchvision")
        pixels = interleaved(picture, layout)
        image = self._as_pillow(pixels) if self._takes_pillow else self._as_tensor(pixels)
        result = self._run(image, rng)
        if _is_tensor(result):
            return self._as_record(result, layout, picture.dtype)
        # FiveCrop, for one, gives a tuple.
        return map_leaves(lambda leaf: self._as_record(leaf, layout, picture.dtype), result)

    def apply_to_several(
        self, pictures: Pictures, masks: list[Array], rng: np.random.Generator
    ) -> tuple[list[Any], list[Array]]:
        # Of several plain tensors, torchvision would transform only the first.
        kinds = sys.modules["torchvision.tv_tensors"]
        images = [kinds.Image(self._as_tensor(interleaved(*picture))) for picture in pictures]
        images, planes = self._run((images, [kinds.Mask(mask[None]) for mask in masks]), rng)
        results = [
            map_leaves(functools.partial(self._as_record, layout=layout, record_type=picture.dtype), image)
            for image, (picture, layout) in zip(images, pictures, strict=True)
        ]
        return results, [plane.numpy(force=True)[0] for plane in planes]

    @functools.cached_property
    def obstacle(self) -> str | None:
        """Why the pipeline would not give several pictures one geometry."""
        steps = all_steps(self.transforms)
        for step in steps:
            kinds, name = names_in("torchvision", step), getattr(step, "__name__", type(step).__name__)
            if kinds & _FROM_PILLOW or ("ToPureTensor" in kinds and step is not steps[-1]):
                return f"its {name} makes plain tensors. Leave it out; v2.ToDtype(torch.float32, scale=True) scales"
            # Only v2 has a class named Transform. It draws once, and then transforms each input.
            if "Lambda" in kinds or not ("Transform" in kinds or is_builtin("torch", step)):
                return f"its {name} takes one picture. Use the classes of transforms.v2, or subclass v2.Transform"
        return None

    def _run(self, given: Any, rng: np.random.Generator) -> Any:
        self.global_generators.seed(rng)
        return call_watched(Draw(rng), self.transforms, given) if self._runs_users_code else self.transforms(given)

    def _as_pillow(self, pixels: Array) -> Image.Image:
        if pixels.dtype != np.uint8:
            raise TypeError(
                f"ToTensor and PILToTensor need an 8-bit picture, but the record is {pixels.dtype}. "
                "Use v2.ToDtype(torch.float32, scale=True) in their place, or give the loader a color."
            )
        return Image.fromarray(pixels[:, :, 0] if pixels.shape[2:] == (1,) else pixels)

    def _as_tensor(self, pixels: Array) -> Any:
        if pixels.dtype == np.uint16:
            if self._casts_unscaled:
                raise TypeError("torchvision gets uint16 records as floats from 0 to 1. Give ToDtype scale=True.")
            # Few of torch's operations take uint16. Every value survives the way to float32 and back.
            pixels = pixels / np.float32(_WHITE_16_BITS)
        return sys.modules["torch"].from_numpy(pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1))

    def _as_record(self, result: Any, layout: str, record_type: np.dtype[Any]) -> Any:
        if not _is_tensor(result):
            return _to_numpy(result, layout)
        array = result.numpy(force=True)
        if self._keeps_type and record_type == np.uint16 and array.dtype == np.float32:
            array = _in_16_bits(array)
        if self._keeps_layout and layout != "CHW" and array.ndim == 3:
            return in_layout(array.transpose(1, 2, 0), layout)
        return array


def _in_16_bits(fractions: Array) -> Array:
    values = np.rint(fractions * _WHITE_16_BITS)
    if not (values.min() >= 0 and values.max() <= _WHITE_16_BITS):
        raise ValueError(
            f"torchvision gets uint16 records as floats from 0 to 1, and this pipeline gave {fractions.min():.3g} to "
            f"{fractions.max():.3g}, which uint16 cannot hold. Give a fill or a value as such a fraction. To keep the "
            "floats, as after bicubic scaling or noise, end the pipeline with v2.ToDtype(torch.float32, scale=True)."
        )
    return values.astype(np.uint16)
