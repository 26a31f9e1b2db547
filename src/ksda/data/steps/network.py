"""A pretrained image network, from the model hub or a folder. Only this file needs torch."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from ksda._utils.arrays import Floats, row_blocks
from ksda._utils.validation import InputError
from ksda._utils.workers import Progress
from ksda.data.guards import parsing, require

_SHORT_NAMES = {"dinov2": "facebook/dinov2-small"}
# Weights are taken only as safetensors, since the older format can run code when it is loaded.
_FILES = ["config.json", "preprocessor_config.json", "*.safetensors", "*.safetensors.index.json"]
_USUAL_SIDE, _BATCH = 224, 8
_USUAL_COLOURS = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_SIGNATURE_SIZE = 32

# Gives one image as side × side × 3, from 0 to 1.
Resize = Callable[[int], Floats]


@dataclass(frozen=True, eq=False)
class Network:
    """What a model file keeps of a network: enough to find it again, and to know it.

    `asked` is what the user said, and `name` the hub's name or the folder that it stood for.
    The first `n_whole` of its features describe the picture as a whole. `signature` holds some
    features of a fixed pattern, which any other weights would change.
    """

    asked: str
    name: str
    revision: str  # the hub's commit, or empty for a folder
    n_whole: int
    n_features: int
    signature: Floats

    @classmethod
    def open(cls, asked: object, revision: str = "") -> Self:
        """The user has named it, so it is downloaded if need be."""
        if not isinstance(asked, str | os.PathLike) or not str(asked):
            raise ValueError(
                f"embedding must be None, 'dinov2', a hub's model name or a folder; got {asked!r}."
            )
        path = Path(asked).expanduser()
        if (path / "config.json").is_file() or path.is_absolute() or str(asked).startswith("."):
            folder, name, revision = path.resolve(), str(path.resolve()), ""
        else:
            name = _SHORT_NAMES.get(str(asked), str(asked))
            revision = (folder := _from_hub(name, revision, may_download=True)).name
        loaded = _load(folder)
        return cls(str(asked), name, revision, loaded.sizes[0], sum(loaded.sizes), loaded.signature)

    def found_at(self, asked: object) -> Self:
        """The same network, in the folder that it was moved to, or downloaded anew."""
        found = self.open(asked, self.revision)
        return replace(self, asked=found.asked, name=found.name, revision=found.revision)

    def __call__(self, images: Sequence[Resize], verbose: bool) -> Floats:
        """Images × features. Nothing is downloaded, as the name may be from a stranger's file."""
        is_on_hub = bool(self.revision)
        loaded = _load(_from_hub(self.name, self.revision) if is_on_hub else Path(self.name))
        if not np.allclose(loaded.signature, self.signature, 1e-2, 1e-2 * self.signature.std()):
            raise InputError(
                f"The network at {self.name} has other weights than the one that the model was "
                "fitted with. Name that one in --embedding (set_params(embedding=) in Python)."
            )
        batches = row_blocks(len(images), _BATCH)
        with Progress(verbose) as progress:
            tracked = progress.track(batches, len(batches), "Embedding")
            return np.vstack([np.hstack(loaded.parts(images[rows])) for rows in tracked])


def _from_hub(name: str, revision: str, *, may_download: bool = False) -> Path:
    """The folder in the hub's cache, which is named for the commit. The cache is asked first."""
    hub, reason = require("huggingface_hub", "photos"), ""
    for is_offline in (True, False)[: 1 + may_download]:
        try:
            options = {"allow_patterns": _FILES, "local_files_only": is_offline}
            folder = Path(hub.snapshot_download(name, revision=revision or None, **options))
            if any(folder.glob("*.safetensors")):
                return folder
            reason = "it has no weights in the safetensors format"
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
            file = folder / "preprocessor_config.json"
            self.colours = _USUAL_COLOURS | (json.loads(file.read_bytes()) if file.exists() else {})
            size: Any = self.colours.get("crop_size") or self.colours.get("size") or _USUAL_SIDE
            self.side = int(min(size.values()) if isinstance(size, dict) else size)
            parts = self.parts([_pattern])
        self.sizes, features = [part.shape[1] for part in parts], np.hstack(parts)[0]
        self.signature = features[np.linspace(0, len(features) - 1, _SIGNATURE_SIZE).astype(int)]

    def parts(self, images: Sequence[Resize]) -> list[Floats]:
        """Images × features: for the whole picture, and then for several layers.

        The last layer knows objects. But cells and materials differ in colour and texture, which
        are plainer in earlier layers, so those are summed up over the picture too.
        """
        pixels = np.array([image(self.side) for image in images]) - self.colours["image_mean"]
        pixels = np.moveaxis(pixels / self.colours["image_std"], 3, 1).astype(np.float32)
        with self.torch.inference_mode():
            output = self.model(self.torch.from_numpy(pixels), output_hidden_states=True)
        layers = output.hidden_states
        early, middle, late = (
            _by_place(layers[round((len(layers) - 1) * n / 3)]) for n in (1, 2, 3)
        )
        is_transformer = output.last_hidden_state.ndim == 3  # its first token sums up the picture
        whole = output.last_hidden_state[:, 0].numpy() if is_transformer else late.max(axis=1)
        parts = whole, early.mean(axis=1), middle.mean(axis=1), late.mean(axis=1), early.std(axis=1)
        return [part.astype(np.float64) for part in parts]


_load = lru_cache(maxsize=1)(_Loaded)


def _by_place(layer: Any) -> Floats:
    """Images × places × features, from a transformer's tokens or a convolution's maps."""
    return np.asarray((layer[:, 1:] if layer.ndim == 3 else layer.flatten(2).mT).numpy())


def _pattern(side: int) -> Floats:
    return np.sin(np.arange(side * side * 3).reshape(side, side, 3) / 50) ** 2
