"""One member's regression on the subclass indicators, solved by Nyström from blocks of rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ksda.arrays import Floats, row_blocks
from ksda.compute.workers import Workers
from ksda.model.landmarks import LandmarkRows
from ksda.model.sizing import Nystrom
from ksda.rows.annotation import Annotated
from ksda.rows.blocks import Blocks
from ksda.solvers.direct import solve_directly
from ksda.solvers.iterative import solve_iteratively
from ksda.solvers.members import Expansion, Member, not_positive_definite
from ksda.solvers.nystrom import KernelBlock, Landmarks, NystromFit, Sums


@dataclass(frozen=True, eq=False)
class BlockRegression:
    expansion: Expansion
    landmarks: Landmarks
    fit: NystromFit
    sums: Sums
    blocks: Blocks[KernelBlock]

    @classmethod
    def solve(
        cls,
        rows: Blocks[Annotated],
        chosen: LandmarkRows,
        member: Member,
        layout: Nystrom,
        n_subclasses: int,
        keep: bool,
        workers: Workers,
    ) -> Self:
        """`keep` holds on to any kernel blocks that the solver stored, for `held_out`."""
        dtype = np.float32 if layout.single else np.float64
        landmarks = Landmarks.of(chosen.X, member.view, member.kernel, dtype, chosen.shares)
        lazy = rows.map(landmarks)
        blocks = lazy.kept("Kernel blocks") if layout.keep_blocks else lazy
        solver = solve_iteratively if layout.iterative else solve_directly
        try:
            fit, sums = solver(blocks, landmarks, member.alpha, n_subclasses, workers)
        except np.linalg.LinAlgError:
            raise not_positive_definite(member) from None
        coefficients = fit.coefficients[0].T
        intercept = fit.intercepts[0] - landmarks.offset @ coefficients
        centres = member.view(chosen.X)
        expansion = Expansion(member.view, member.kernel, centres, coefficients, intercept)
        return cls(expansion, landmarks, fit, sums, blocks if keep else lazy)

    def with_common_mean(self) -> Self:
        """Give every fold's model the mean of all targets, as `held_out_scores` does."""
        means = self.sums.target_means
        return replace(
            self, fit=replace(self.fit, intercepts=self.fit.intercepts + means[0] - means)
        )

    def scores(self, rows: Annotated, workers: Workers) -> tuple[Floats, Floats]:
        """The fitted and the held-out scores of some local rows."""

        def score(part: slice) -> tuple[Floats, Floats]:
            block = Annotated(rows.X[part], rows.subclasses[part], rows.folds[part])
            return self.fit.scores(self.landmarks(block))

        fitted, held_out = zip(*workers.map(score, row_blocks(len(rows.X), 256)), strict=True)
        return np.vstack(fitted), np.vstack(held_out)

    def held_out(self, loadings: Floats, only_fold: int | None = None) -> Any:
        """Every row's held-out projection, lazily if the rows are Dask's; 0 outside `only_fold`."""
        project = partial(_held_out, self.fit.times(loadings), only_fold)
        return self.blocks.map(project).stack(loadings, "Held-out projections")


def _held_out(fit: NystromFit, only_fold: int | None, block: KernelBlock) -> Floats:
    scores = fit.scores(block)[1]
    return scores if only_fold is None else scores * (block.folds == only_fold)[:, None]
