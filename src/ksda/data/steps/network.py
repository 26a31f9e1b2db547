"""A pretrained image network, from the model hub or a folder. Only this file needs torch."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from ksda._utils.arrays import Floats, row_blocks
from ksda._utils.guards import InputError, parsing, require
from ksda._utils.workers import Progress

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

    @classmethod
    def open(cls, asked: object) -> Self:
        folder, name, revision = _find(asked, "")
        loaded = _load(folder)
        with parsing(folder, "an image network"):
            recipe = loaded.own_recipe()
            parts = _parts(_on_pattern(loaded, recipe.side, recipe.colours), recipe.n_leading)
            if not np.allclose(np.hstack(parts), loaded.features([_pattern], recipe), atol=1e-3):
                raise ValueError("its features vary at random. Choose another network")
        sizes, signature = [part.shape[1] for part in parts], _signature(loaded, recipe)
        return cls(str(asked), name, revision, sizes[0], sum(sizes), signature, *recipe)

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
                "fitted with. Name that one in --embedding (set_params(embedding=) in Python)."
            )
        batches = row_blocks(len(images), _BATCH)
        with Progress(verbose) as progress:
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
        f"{revision}"
    )


class _Loaded:
    def __init__(self, folder: Path) -> None:
        self.torch, transformers = require("torch", "photos"), require("transformers", "photos")
        if not (folder / "config.json").is_file():
            raise InputError(
                f"There is no network at {folder}, which would hold config.json and "
                "model.safetensors. Name its folder in --embedding (embedding= in Python)."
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
        pixels = np.moveaxis(pixels, 3, 1).astype(np.float32)
        with self.torch.inference_mode():
            return self.model(self.torch.from_numpy(pixels), output_hidden_states=True)

    def features(self, images: Sequence[Resize], recipe: _Recipe) -> Floats:
        return np.hstack(_parts(self.output(images, recipe.side, recipe.colours), recipe.n_leading))


_load = lru_cache(maxsize=1)(_Loaded)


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
    early, middle, late = (
        _by_place(layers[round((len(layers) - 1) * n / 3)], n_leading) for n in (1, 2, 3)
    )
    if last.ndim > 3:  # a convolutional network
        whole = late.max(axis=1)
    elif n_leading:  # the class token sums up the picture
        whole = last[:, 0].numpy()
    else:
        whole = output.get("pooler_output", last.mean(dim=1)).numpy()
    parts = whole, early.mean(axis=1), middle.mean(axis=1), late.mean(axis=1), early.std(axis=1)
    return [part.astype(np.float64) for part in parts]


def _by_place(layer: Any, n_leading: int) -> Floats:
    """Images × places × features, from a transformer's tokens or a convolution's maps."""
    return np.asarray((layer[:, n_leading:] if layer.ndim == 3 else layer.flatten(2).mT).numpy())


def _pattern(side: int) -> Floats:
    return np.sin(np.arange(side * side * 3).reshape(side, side, 3) / 50) ** 2
