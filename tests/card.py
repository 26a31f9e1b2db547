"""A pretend graphics card, so that `device="cuda"` can be tested on the processor.

torch does the real arithmetic, but a tensor that was sent to the card is marked, and the rules of
a real card are enforced on it. It cannot meet a NumPy array or an unmarked tensor, nor be read by
NumPy, and it takes up memory, which can run out.
"""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import torch
from torch.overrides import TorchFunctionMode


class PretendCards(TorchFunctionMode):
    """Sees every call into torch. `free` is the memory that other programs leave on the cards."""

    def __init__(self, free):
        super().__init__()
        self.free, self.peak, self.used = free, 0, set()
        self._places, self._sizes = weakref.WeakKeyDictionary(), weakref.WeakKeyDictionary()
        self._lock = threading.Lock()

    def __torch_function__(self, function, types, arguments=(), options=None):
        options, name = dict(options or {}), function.__name__
        given = list(_leaves([arguments, list(options.values())]))
        places = {self._place(each) for each in given if isinstance(each, torch.Tensor)}
        card = max(places - {"cpu"}, default=None)
        if name == "__get__" and function.__self__.__name__ == "device":
            return torch.device(card or "cpu")
        if name == "_has_compatible_shallow_copy_type":  # a network asks this as it moves
            return False
        if name in ("to", "cpu"):
            return self._moved(function, arguments, options)
        if card and name in ("numpy", "__array__"):
            raise TypeError(f"NumPy cannot read a tensor on {card}.")
        if card and (len(places) > 1 or any(isinstance(each, np.ndarray) for each in given)):
            raise TypeError(f"{name} mixes a tensor on {card} with an array that is elsewhere.")
        if options.get("device") is not None:
            card, options["device"] = str(options["device"]), "cpu"
        return self._marked(function(*arguments, **options), card or "cpu")

    def _place(self, tensor):
        """Views share their storage, so it is the storage that is marked."""
        return self._places.get(tensor.untyped_storage(), "cpu")

    def _moved(self, function, arguments, options):
        tensor, *rest = arguments
        if function.__name__ == "cpu":
            place, dtype = "cpu", None
        else:
            device, dtype, *_ = torch._C._nn._parse_to(*rest, **options)
            place = str(device or self._place(tensor))
        return self._marked(tensor.to(dtype=dtype, copy=place != self._place(tensor)), place)

    def _marked(self, result, place):
        if place == "cpu":
            return result
        with self._lock:
            for tensor in (each for each in _leaves(result) if isinstance(each, torch.Tensor)):
                storage = tensor.untyped_storage()
                self._places[storage], self._sizes[storage] = place, storage.nbytes()
                self.used.add(place)
            held = sum(self._sizes.values())
            self.peak = max(self.peak, held)
        if held > self.free:
            raise torch.cuda.OutOfMemoryError("CUDA out of memory.")
        return result


def _leaves(thing):
    if isinstance(thing, list | tuple):
        for item in thing:
            yield from _leaves(item)
    else:
        yield thing


@contextmanager
def pretend_cards(memory=10**10, free=np.inf):
    """Within this, torch finds two cards, each of so many bytes."""
    cards = PretendCards(free)

    def watched(function, *arguments):
        with cards:
            return function(*arguments)

    class Pool(ThreadPoolExecutor):
        """A mode holds only in the thread that has entered it."""

        def submit(self, function, *arguments):
            return super().submit(watched, function, *arguments)

    found = {
        "is_available": lambda: True,
        "device_count": lambda: 2,
        "get_device_properties": lambda _: SimpleNamespace(total_memory=memory),
    }
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(torch.cuda, **found))
        stack.enter_context(patch("ksda._utils.workers.ThreadPoolExecutor", Pool))
        yield stack.enter_context(cards)
