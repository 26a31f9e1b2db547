"""Finding σ and α for one kernel on one view, leaving alone whatever the user fixed."""

from dataclasses import dataclass, replace

import numpy as np

from ksda.criteria.block_sums import BlockSummer
from ksda.criteria.homoscedasticity import homoscedasticity
from ksda.kernels.distances import typical_distance
from ksda.kernels.functions import Kernel
from ksda.settings import Settings
from ksda.solvers.members import Member
from ksda.subclasses import Ordering
from ksda.tuning.bandwidth import search_bandwidth
from ksda.tuning.judge import Judge
from ksda.tuning.plan import Record
from ksda.tuning.ridge import SMALLEST_ALPHA, search_ridge, starting_alpha
from ksda.views import View

_CRITERION_ROWS = 200
_MOST_WIDTH_STEPS = 4


@dataclass(frozen=True)
class CandidateTuner:
    judge: Judge
    settings: Settings

    def start(self, view: View, kernel: Kernel) -> Member:
        if kernel.is_radial:
            kernel = kernel.with_sigma(self.settings.sigma or self._natural_sigma(view, kernel))
        return Member(view, kernel, self.settings.alpha or starting_alpha(self.judge, view, kernel))

    def at_homoscedastic_width(
        self, member: Member, random: np.random.Generator, record: Record
    ) -> Member:
        kernel, workers = member.kernel, self.judge.workers
        sample = self.judge.data.sample(_CRITERION_ROWS, random)
        ordering = Ordering.whole_classes(sample.class_sizes)
        pairwise = sample.pairwise(member.view, kernel, workers)
        summer = BlockSummer(pairwise, ordering, [ordering.cut(1)], workers)
        found = search_bandwidth(summer, homoscedasticity, kernel, tolerance=0.1)
        record.add_bandwidth(found, member.view, summer.partitions)
        # Where classes barely differ the criterion can peak at a width that sees only noise.
        ratio = round(min(max(found.kernel.sigma / kernel.sigma, 0.5), 2.0), 2)
        return replace(member, kernel=kernel.with_sigma(kernel.sigma * ratio))

    def moved(self, member: Member, view: View) -> Member:
        """The same candidate on another view, as wide relative to the distances there."""
        kernel = member.kernel
        if kernel.is_radial and self.settings.sigma is None:
            ratio = self._natural_sigma(view, kernel) / self._natural_sigma(member.view, kernel)
            kernel = kernel.with_sigma(kernel.sigma * ratio)
        return replace(member, view=view, kernel=kernel)

    def tune(self, member: Member) -> Member:
        alpha_is_free = self.settings.alpha is None
        if alpha_is_free:
            member = search_ridge(self.judge, member)
        if self.settings.sigma is not None or not member.kernel.is_radial:
            return member
        # A rough kernel's width does much the same as its ridge, so one search is enough.
        if alpha_is_free and member.kernel.family != "rbf":
            return member
        resized = self._search_width(member)
        if alpha_is_free and resized is not member:
            return search_ridge(self.judge, resized, step=3.0)
        return resized

    def _search_width(self, start: Member) -> Member:
        member = self.judge.best([start, self._stepped(start, 2), self._stepped(start, 0.5)])
        if member is start:
            return start
        factor = 2 if member.kernel.sigma > start.kernel.sigma else 0.5
        for _ in range(_MOST_WIDTH_STEPS - 1):
            here, further = self.judge([member, self._stepped(member, factor)])
            if further > here * 0.995:
                break
            member = self._stepped(member, factor)
        return member

    def _stepped(self, member: Member, factor: float) -> Member:
        """A step along the valley of good settings: a wider kernel needs a smaller ridge."""
        alpha = self.settings.alpha or max(member.alpha / factor**2, SMALLEST_ALPHA)
        kernel = member.kernel.with_sigma(member.kernel.sigma * factor)
        return replace(member, kernel=kernel, alpha=alpha)

    def _natural_sigma(self, view: View, kernel: Kernel) -> float:
        pairwise = self.judge.data.pairwise(view, kernel, self.judge.workers)
        return kernel.sigma_at(typical_distance(pairwise))
