"""Images of any size as rows: their pixels at one small size, and a network's features of them.

The step comes first. The second half is the pretrained network, from the model hub or a folder,
which needs torch.
"""

import copy
import json
import math
import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from ksda._utils import validation
from ksda._utils.arrays import Floats, Shape, is_dask, new_matrix, row_blocks
from ksda._utils.guards import InputError, parsing, require
from ksda._utils.workers import Progress
from ksda.core.devices import Device, open_device
from ksda.core.representations.base import Block
from ksda.data.samples import Photo, Trace, are_samples, kind_of, name_of, usual_picture
from ksda.data.steps import Context, Sampling, Training, Wishes

# Beside a network, the pixels serve only to notice an odd image, so a few will do.
_PIXELS_BESIDE_A_NETWORK = 16 * 16
NO_PIXELS = (
    "A model with an embedding cannot say which pixels matter, since each of the network's "
    "features comes from the whole picture."
)


@dataclass(frozen=True, eq=False)
class Pictures(Sampling):
    """The columns hold the pixels at the size `picture`. Any network's features are added.

    A network takes values from 0 to 1, but a file of real or signed numbers has no such scale. So
    `levels` holds the values that stand for black and white in all such files. Where it is empty,
    each file is scaled as an array is.
    """

    picture: tuple[int, ...]
    network: "Network | None" = None
    flat_shape: tuple[int, ...] = ()  # of the training images, if they came as the rows of a matrix
    levels: tuple[float, ...] = ()

    @classmethod
    def fit(cls, rows: Any, training: Training) -> tuple[Self, Floats] | None:
        """For images of their own sizes, and for any images that the user wants embedded."""
        if training.wishes.embedding is not None:
            step = cls._with_network(rows, training.readings[0], training.wishes)
        elif are_samples(rows) and kind_of(rows) == "image":
            step = cls(usual_picture(list(map(_checked_shape, rows, count()))))
        else:
            return None
        return step, step(rows, training)

    @classmethod
    def _with_network(cls, images: Any, readings: Block, wishes: Wishes) -> Self:
        if is_dask(images):
            raise ValueError("embedding needs the images in this process, and not on Dask.")
        flat_shape = () if are_samples(images) else readings.shape
        if len(flat_shape) > 1 and readings.size == images.shape[1]:
            images = validation.as_numbers(images).reshape(-1, *flat_shape)
        elif flat_shape or isinstance(images[0], Trace) or min(map(np.ndim, images)) < 2:
            raise InputError(
                "embedding needs images: a folder of them, a list of arrays of (height, width, "
                "colours), or an array with one in each row. If X is flat, give sample_shape.",
                embedding=[None],
            )
        network = Network.open(wishes.embedding, wishes.device)
        shapes = list(map(_checked_shape, images, count()))
        picture = usual_picture(shapes, _PIXELS_BESIDE_A_NETWORK)
        return cls(picture, network, flat_shape, _levels_of(images))

    @property
    def block(self) -> Block:
        return Block("auto", 0, self.picture)

    def views(self, start: int) -> list[Block]:
        assert self.network is not None
        sizes = {"whole picture": self.network.n_whole, "all layers": self.network.n_features}
        return [Block("table", start, (size,), name=name) for name, size in sizes.items()]

    @property
    def n_added(self) -> int:
        return self.network.n_features if self.network else 0

    def __call__(self, rows: Any, context: Context) -> Floats:
        samples = rows if are_samples(rows) else self.split(validation.as_numbers(rows))
        return self.rows_of(samples, context)

    def rows_of(self, samples: Any, context: Context) -> Floats:
        """Images × (pixels + the network's features)."""
        size = self.block.size
        rows = new_matrix(len(samples), size + self.n_added)

        def square(place: int, side: int) -> Floats:
            # The small pixels are taken here, so that a large file is decoded only once.
            image = self._in_range(samples[place], place)
            rows[place, :size] = resized_picture(image, self.picture).ravel()
            return resized_picture(image, (side, side, 3))

        if self.network is not None:
            squares = [partial(square, place) for place in range(len(rows))]
            rows[:, size:] = self.network(squares, context.verbose)
            return rows
        for place, image in enumerate(samples):
            if isinstance(image, Photo):  # exactly as the folder's reader does it
                rows[place] = image.pixels(self.picture)
            else:
                rows[place] = resized_picture(self._in_range(image, place), self.picture).ravel()
        return rows

    def _in_range(self, given: Any, place: int) -> np.ndarray:
        """The image as bytes, or from 0 to 1."""
        _checked_shape(given, place)
        image = np.atleast_3d(np.asarray(given))
        if image.dtype == np.uint8:
            return image
        low, high = float(image.min()), float(image.max())
        fault = f"{name_of(given, place)} holds values from {low:g} to {high:g}"
        # An array brings its own scale, unless the training files had an unusual one.
        if not self.levels or (self.levels == (0, 1) and not isinstance(given, Photo)):
            brightest = 65535 if image.dtype == np.uint16 else 1 if high <= 1 else 255
            if not 0 <= low <= high <= brightest:
                raise ValueError(
                    f"{fault}. An image must run from 0 to 1, or from 0 to 255, and have no gaps."
                )
            return image.astype(np.float32) / np.float32(brightest)
        black, white = self.levels
        shares = (image.astype(np.float32) - np.float32(black)) / np.float32(white - black)
        if not -1 <= shares.min() <= shares.max() <= 2:
            raise InputError(
                f"{fault}, but the model's images run from {black:g} to {white:g}, with no gaps. "
                "Save it on their scale."
            )
        return np.asarray(shares.clip(0, 1))

    def split(self, X: Floats) -> Sequence[Any]:
        if X.ndim > 2:
            return list(X)
        shape = self.flat_shape or self.picture
        if X.shape[1] != math.prod(shape):
            raise ValueError(
                f"X has {X.shape[1]:,} columns, but the model needs images of {shape}."
            )
        return list(X.reshape(-1, *shape))

    def credited(self, values: Floats, combine: np.ufunc, rows: Floats | None = None) -> Floats:
        if self.network is not None and combine is np.add:
            raise ValueError(NO_PIXELS)
        return values[: self.block.size]


def resized_picture(image: np.ndarray, picture: Shape) -> Floats:
    """From 0 to 1. The image is height × width × colours, as bytes or from 0 to 1."""
    pillow, (height, width, colours) = require("PIL.Image", "formats"), picture
    planes = (pillow.fromarray(plane).resize((width, height)) for plane in np.moveaxis(image, 2, 0))
    small = np.dstack(list(map(np.asarray, planes))) / (255.0 if image.dtype == np.uint8 else 1.0)
    if small.shape[2] in (2, 4):  # what is transparent shows white
        small = 1 - small[..., -1:] * (1 - small[..., :-1])
    if colours == 1 and small.shape[2] == 3:
        small = small @ [[0.299], [0.587], [0.114]]  # Pillow's weights for grey
    return np.broadcast_to(small, picture)


def _levels_of(images: Collection[Any]) -> tuple[float, float]:
    """0 and 1 if the files keep within those, and otherwise the range that they all span."""
    extremes = [image.extremes() for image in images if isinstance(image, Photo)]
    lowest, highest = float(np.min(extremes, initial=0)), float(np.max(extremes, initial=0))
    return (0.0, 1.0) if lowest == 0 and highest <= 1 else (lowest, highest)


def _checked_shape(image: Any, place: int) -> Shape:
    shape = np.shape(image)
    if len(shape) not in (2, 3) or not all(shape) or shape[2:] > (4,):
        raise ValueError(
            f"{name_of(image, place)} has the shape {shape}, but an image is (height, width, "
            "colours), with up to four colours."
        )
    return shape[0], shape[1], 3 if shape[2:] > (2,) else 1


# --- A pretrained network ---

_SHORT_NAMES = {"dinov2": "facebook/dinov2-small"}
_SETTINGS = "preprocessor_config.json"
# Weights are taken only as safetensors, since the older format can run code when it is loaded.
_FILES = ["config.json", _SETTINGS, "*.safetensors", "*.safetensors.index.json"]
_USUAL_SIDE, _BATCH = 224, 8
_USUAL_COLOURS = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_USUAL_SETTINGS = {"rescale_factor": 1 / 255, "rescale_offset": 0, "do_flip_channel_order": 0}
_SIGNATURE_SIZE = 32
_MOST_LEADING = 16

# Gives one image as side × side × 3, from 0 to 1.
Resize = Callable[[int], Floats]


class _Recipe(NamedTuple):
    """How a network takes a picture, and which of its tokens stand for places in it."""

    side: int
    colours: tuple[float, ...]  # the three means to subtract, and the three spreads to divide by
    n_leading: int  # of the tokens before the patches: any class token, and any registers


@dataclass(frozen=True, eq=False)
class Network:
    """What a model file keeps of a network: enough to find it again, and to know it.

    `asked` is what the user said, and `name` the hub's name or the folder that it stood for.
    The first `n_whole` of its features describe the picture as a whole. `signature` holds some
    features of a fixed pattern, which any other weights would change. `side`, `colours` and
    `n_leading` are its `_Recipe`. If `side` is 0, the first two come from the network's folder.
    The `device` that it runs on is not stored.
    """

    asked: str
    name: str
    revision: str  # the hub's commit, or empty for a folder
    n_whole: int
    n_features: int
    signature: Floats
    side: int = 0
    colours: tuple[float, ...] = ()
    n_leading: int = 1
    device: str = "cpu"

    @classmethod
    def open(cls, asked: object, device: str = "cpu") -> Self:
        folder, name, revision = _find(asked, "")
        loaded = _load(folder)
        with parsing(folder, "an image network"):
            recipe = loaded.own_recipe()
            parts = _parts(_on_pattern(loaded, recipe.side, recipe.colours), recipe.n_leading)
            if not np.allclose(np.hstack(parts), loaded.features([_pattern], recipe), atol=1e-3):
                raise ValueError("its features vary at random. Choose another network")
        sizes, signature = [part.shape[1] for part in parts], _signature(loaded, recipe)
        return cls(str(asked), name, revision, sizes[0], sum(sizes), signature, *recipe, device)

    def found_at(self, asked: object) -> Self:
        """The same network, in the folder that it was moved to, or downloaded anew."""
        folder, name, revision = _find(asked, self.revision)
        _load(folder)  # raises if there is no network
        return replace(self, asked=str(asked), name=name, revision=revision)

    def __call__(self, images: Sequence[Resize], verbose: bool) -> Floats:
        """Images × features. Nothing is downloaded, as the name may be from a stranger's file."""
        is_on_hub = bool(self.revision)
        loaded = _load(_from_hub(self.name, self.revision) if is_on_hub else Path(self.name))
        with parsing(Path(self.name), "an image network"):
            stored = _Recipe(self.side, tuple(self.colours), self.n_leading)
            recipe = stored if self.side else loaded.plain_recipe()
            signature = _signature(loaded, recipe)
        if not np.allclose(signature, self.signature, 1e-2, 1e-2 * self.signature.std()):
            raise InputError(
                f"The network at {self.name} has other weights than the one that the model was "
                "fitted with. Name that one in --embedding (set_params(embedding=) in Python).",
                embedding=[],
            )
        batches, device = row_blocks(len(images), _BATCH), open_device(self.device)
        with device.explaining_failure(), Progress(verbose) as progress:
            loaded = _copy_on(loaded, device) if device.is_card else loaded
            tracked = progress.track(batches, len(batches), "Embedding")
            return np.vstack([loaded.features(images[rows], recipe) for rows in tracked])


def _find(asked: object, revision: str) -> tuple[Path, str, str]:
    """The folder, name and revision of a network that the user has named. It may be downloaded."""
    if not isinstance(asked, str | os.PathLike) or not str(asked):
        raise ValueError(
            f"embedding must be None, 'dinov2', a hub's model name or a folder; got {asked!r}."
        )
    path = Path(asked).expanduser()
    if (path / "config.json").is_file() or path.is_absolute() or str(asked).startswith("."):
        return path.resolve(), str(path.resolve()), ""
    name = _SHORT_NAMES.get(str(asked), str(asked))
    folder = _from_hub(name, revision, may_download=True)
    return folder, name, folder.name


def _from_hub(name: str, revision: str, *, may_download: bool = False) -> Path:
    """The folder in the hub's cache, which is named for the commit. The cache is asked first."""
    hub, reason = require("huggingface_hub", "photos"), ""
    for is_offline in (True, False)[: 1 + may_download]:
        try:
            options = {"allow_patterns": _FILES, "local_files_only": is_offline}
            folder = Path(hub.snapshot_download(name, revision=revision or None, **options))
            # Another program may have cached only the weights. A fitted model needs no more.
            if any(folder.glob("*.safetensors")) and (revision or (folder / _SETTINGS).exists()):
                return folder
            reason = f"it lacks {_SETTINGS}, or weights in the safetensors format"
        except Exception as error:  # the hub's errors have no common base
            reason = str(error).strip().splitlines()[0][:150].rstrip(".")
    if may_download:
        raise InputError(
            f"The network {name!r} is no folder here, and could not be downloaded: {reason}. Check "
            "the name and the connection, or give a folder that holds the network's files."
        )
    raise InputError(
        f"The model needs the network {name!r} at revision {revision}, which is not on this "
        f"machine. Add --embedding {name} to download it, or run: hf download {name} --revision "
        f"{revision}",
        embedding=[name],
    )


class _Loaded:
    device = "cpu"

    def __init__(self, folder: Path) -> None:
        self.torch, transformers = require("torch", "photos"), require("transformers", "photos")
        if not (folder / "config.json").is_file():
            raise InputError(
                f"There is no network at {folder}, which would hold config.json and "
                "model.safetensors. Name its folder in --embedding (embedding= in Python).",
                embedding=[],
            )
        with parsing(folder, "an image network"):
            transformers.logging.disable_progress_bar()
            options = {"use_safetensors": True, "trust_remote_code": False}
            model = transformers.AutoModel.from_pretrained(folder, **options)
            self.model = getattr(model, "vision_model", model).float().eval()  # CLIP has two
            if "pixel_values" not in self.model.main_input_name:
                raise ValueError("it does not take images")
            self.model.config.mask_ratio = 0.0  # a masked autoencoder would hide patches at random
            file = folder / _SETTINGS
            self.settings: dict[str, Any] = json.loads(file.read_bytes()) if file.exists() else {}

    def plain_recipe(self) -> _Recipe:
        """From the folder's size and colours alone, for a model that stores no recipe."""
        settings = _USUAL_COLOURS | self.settings
        size: Any = settings.get("crop_size") or settings.get("size") or _USUAL_SIDE
        side = min(filter(None, size.values())) if isinstance(size, dict) else size
        colours = [np.broadcast_to(settings[name], 3) for name in _USUAL_COLOURS]
        return _Recipe(int(side), tuple(np.concatenate(colours).tolist()), 1)

    def own_recipe(self) -> _Recipe:
        """What this network needs. One that needs more than a recipe can say is refused."""
        if not self.settings:
            raise ValueError(f"it has no {_SETTINGS}. Save its image processor there too")
        for name, usual in _USUAL_SETTINGS.items():
            if not np.isclose(self.settings.get(name, usual) or 0, usual):
                raise ValueError(f"its setting {name} is not supported. Choose another network")
        recipe = self.plain_recipe()
        if self.settings.get("do_normalize") is False:
            recipe = recipe._replace(colours=(0, 0, 0, 1, 1, 1))
        layers = _on_pattern(self, recipe.side, recipe.colours).hidden_states
        if layers[0].ndim != 3 or layers[0].shape[1] != layers[-1].shape[1]:
            return recipe._replace(n_leading=0)  # it pools from layer to layer, as Swin does
        n_leading = layers[0].shape[1] - (recipe.side // self.model.config.patch_size) ** 2
        if not 0 <= n_leading <= _MOST_LEADING:
            raise ValueError("its tokens do not match its patches. Choose another network")
        return recipe._replace(n_leading=n_leading)

    def output(self, images: Sequence[Resize], side: int, colours: tuple[float, ...]) -> Any:
        pixels = (np.array([image(side) for image in images]) - colours[:3]) / colours[3:]
        tensor = self.torch.from_numpy(np.moveaxis(pixels, 3, 1).astype(np.float32))
        with self.torch.inference_mode():
            return self.model(tensor.to(self.device), output_hidden_states=True)

    def features(self, images: Sequence[Resize], recipe: _Recipe) -> Floats:
        return np.hstack(_parts(self.output(images, recipe.side, recipe.colours), recipe.n_leading))


_load = lru_cache(maxsize=1)(_Loaded)


@lru_cache(maxsize=1)
def _copy_on(loaded: _Loaded, card: Device) -> _Loaded:
    """The original stays on the processor, so that a signature is the same on every machine."""
    twin = copy.copy(loaded)
    twin.model, twin.device = copy.deepcopy(loaded.model).to(card.name), card.name
    return twin


@lru_cache(maxsize=1)
def _on_pattern(loaded: _Loaded, side: int, colours: tuple[float, ...]) -> Any:
    return loaded.output([_pattern], side, colours)


def _signature(loaded: _Loaded, recipe: _Recipe) -> Floats:
    output = _on_pattern(loaded, recipe.side, recipe.colours)
    features = np.hstack(_parts(output, recipe.n_leading))[0]
    return np.asarray(features[np.linspace(0, len(features) - 1, _SIGNATURE_SIZE).astype(int)])


def _parts(output: Any, n_leading: int) -> list[Floats]:
    """Images × features: for the whole picture, and then for several layers.

    The last layer knows objects. But cells and materials differ in colour and texture, which are
    plainer in earlier layers, so those are summed up over the picture too.
    """
    layers, last = output.hidden_states, output.last_hidden_state
    thirds = [layers[round((len(layers) - 1) * n / 3)] for n in (1, 2, 3)]
    early, middle, late = (_by_place(layer, n_leading) for layer in thirds)
    if last.ndim > 3:  # a convolutional network
        whole = late.max(axis=1)
    elif n_leading:  # the class token sums up the picture
        whole = last[:, 0].cpu().numpy()
    else:
        whole = output.get("pooler_output", last.mean(dim=1)).cpu().numpy()
    parts = whole, early.mean(axis=1), middle.mean(axis=1), late.mean(axis=1), early.std(axis=1)
    return [part.astype(np.float64) for part in parts]


def _by_place(layer: Any, n_leading: int) -> Floats:
    """Images × places × features, from a transformer's tokens or a convolution's maps."""
    by_place = layer[:, n_leading:] if layer.ndim == 3 else layer.flatten(2).mT
    return np.asarray(by_place.cpu().numpy())


def _pattern(side: int) -> Floats:
    return np.sin(np.arange(side * side * 3).reshape(side, side, 3) / 50) ** 2
