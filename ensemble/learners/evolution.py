"""A seeded generational loop for DEAP's operators, and a genetic search over integers."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from random import Random
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, TypeVar

import numpy as np

from ensemble.core.arrays import Floats
from ensemble.core.errors import FitFailure

Genome = TypeVar("Genome", bound=list[Any])

CROSSOVER, MUTATION, TOURNAMENT = 0.5, 0.2, 3
"""The chance that a couple mates, the chance that a genome mutates, and the entrants for each place."""


def drawing_on(random: Random, operators: ModuleType) -> SimpleNamespace:
    """The functions of one of DEAP's modules, drawing on this generator.

    DEAP's own draw on the global `random`, where any other thread could take a number out of turn.

    >>> from deap.tools import mutation
    >>> flip = drawing_on(Random(0), mutation).mutFlipBit
    >>> flip([0, 0, 0, 0], indpb=0.5)
    ([0, 0, 1, 1],)
    """
    names = vars(operators) | {"random": random}
    for name, value in vars(operators).items():
        if isinstance(value, FunctionType) and value.__module__ == operators.__name__:
            names[name] = FunctionType(value.__code__, names, name, value.__defaults__, value.__closure__)
    return SimpleNamespace(**names)


def evolve(
    population: list[Genome],
    score: Callable[[list[Genome]], Floats],
    mate: Callable[[Genome, Genome], object],
    mutate: Callable[[Genome], object],
    generations: int,
    rng: np.random.Generator,
) -> list[Genome]:
    """Breed for the highest score, and return the last generation with the best genome ever seen first.

    This is DEAP's `eaSimple` with one elite. `mate` and `mutate` work in place, as DEAP's operators do, and
    `score` takes many genomes at once. Only genomes about to change are copied and scored again.
    A score of NaN never wins: if there is no other, this raises `FitFailure`.

    >>> from deap.tools import crossover, mutation
    >>> random = Random(0)
    >>> mate = drawing_on(random, crossover).cxOnePoint
    >>> mutate = partial(drawing_on(random, mutation).mutFlipBit, indpb=0.2)
    >>> zeros = [[0] * 6 for _ in range(30)]
    >>> evolve(zeros, partial(np.sum, axis=1), mate, mutate, 30, np.random.default_rng(0))[0]
    [1, 1, 1, 1, 1, 1]
    """
    size, clone = len(population), type(population[0])
    scores, places = _nan_last(score(population)), np.arange(size)
    for _ in range(generations):
        entrants = rng.integers(size, size=(size, TOURNAMENT))
        winners = entrants[places, scores[entrants].argmax(axis=1)]
        winners[0] = scores.argmax()  # the elite, which is never changed
        population, scores = [population[i] for i in winners.tolist()], scores[winners]

        couples = 1 + 2 * (rng.random((size - 1) // 2) < CROSSOVER).nonzero()[0]
        changing = rng.random(size) < MUTATION
        changing[0] = False
        mutants = changing.nonzero()[0]
        changing[couples] = changing[couples + 1] = True
        children = changing.nonzero()[0].tolist()
        for i in children:
            population[i] = clone(population[i])
        for i in couples.tolist():
            mate(population[i], population[i + 1])
        for i in mutants.tolist():
            mutate(population[i])
        if children:
            scores[changing] = _nan_last(score([population[i] for i in children]))
    if scores.max() == -np.inf:
        raise FitFailure("no candidate in the search had a score")
    return [population[i] for i in np.argsort(-scores, kind="stable")]


def _nan_last(scores: Floats) -> Floats:
    return np.fmax(scores, -np.inf)


def search_integers(
    score: Callable[[tuple[int, ...]], float],
    bounds: Sequence[tuple[int, int]],
    population: int,
    generations: int,
    seed: int,
) -> tuple[int, ...]:
    """The integers with the highest score that a genetic search finds, each within its inclusive bounds.

    Each candidate is scored once. NaN never wins: if there is no other score, this raises `FitFailure`.

    >>> search_integers(lambda n: -abs(n[0] - 7) - abs(n[1] - 30), [(1, 10), (20, 40)], 30, 20, seed=0)
    (7, 30)
    """
    from deap.tools import crossover, mutation

    random = Random(int(seed))
    mate = partial(drawing_on(random, crossover).cxUniform, indpb=0.5)
    step = drawing_on(random, mutation).mutGaussian
    cached_score = cache(score)
    lows, highs = zip(*bounds, strict=True)

    def score_all(genomes: list[list[int]]) -> Floats:
        return np.array([cached_score(tuple(genome)) for genome in genomes], float)

    def mutate(genome: list[int]) -> None:
        # Mostly short steps, which climb a smooth surface, and sometimes a leap across it.
        spread = random.choice((0.05, 0.1, 0.5))
        sigmas = [max(1.0, spread * (high - low)) for low, high in bounds]
        step(genome, mu=0, sigma=sigmas, indpb=max(0.5, 1 / len(genome)))
        genome[:] = np.clip(np.rint(genome), lows, highs).astype(int).tolist()

    genomes = [list(map(random.randint, lows, highs)) for _ in range(population)]
    return tuple(evolve(genomes, score_all, mate, mutate, generations, np.random.default_rng(seed))[0])
