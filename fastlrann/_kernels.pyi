import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike, DTypeLike

ENTRY: np.dtype[np.void]
USERS_AT_ONCE: int
LOSS_CHUNK: int
TABLE_MARGINS: ndarray
NETWORK_UNITS: int
NETWORK_COLUMNS: int
ACTIVATION_CODES: dict[str, int]

def supported_variants() -> list[str]: ...
def padded_width(p: int) -> int: ...
def aligned_zeros(shape: int | tuple[int, ...], dtype: DTypeLike = ...) -> ndarray: ...
def cut_before_clocks(text: ndarray, edges: ndarray) -> ndarray: ...
def number_pairs(users: ndarray, items: ndarray, shape: tuple[int, int]) -> tuple[ndarray, int]: ...
def deciding_events(pair: ndarray, count: int, times: ndarray, earliest: bool) -> ndarray: ...
def group_totals(groups: ndarray, count: int, values: ndarray) -> tuple[ndarray, ndarray]: ...
def peel(starts: ndarray, neighbors: ndarray, spare: ndarray) -> None: ...

class Numbering:
    def add(self, text: ndarray, edges: ndarray, numbers: ndarray) -> None: ...
    def cells(self) -> tuple[ndarray, ndarray]: ...

class Products:
    def __init__(self, items: ndarray, item_bias: ndarray) -> None: ...
    def pack(self, balance: ndarray | None) -> None: ...
    def score(self, factors: ndarray, bias: ndarray, users: ndarray, items: ndarray) -> ndarray: ...
    def rows(self, factors: ndarray, bias: ndarray, users: ndarray) -> ndarray: ...

class Caps:
    def __init__(
        self,
        item_starts: ndarray,
        groups: ndarray,
        group_starts: ndarray,
        members: ndarray,
        most: ndarray,
    ) -> None: ...
    def best(
        self,
        rows: ndarray,
        starts: ndarray,
        hidden: ndarray,
        hidden_rows: ndarray,
        lists: ndarray,
        had_starts: ndarray | None = ...,
        had: ndarray | None = ...,
        most_had: int = ...,
    ) -> None: ...

class Schedule:
    pool: ArrayLike
    edges: ArrayLike
    groups: int
    copy: bool
    def __init__(self, size: int, cuts: ndarray, pool: ndarray, items_stay: bool) -> None: ...
    def fill(
        self,
        starts: ndarray,
        items: ndarray,
        values: ndarray | None,
        slot_of: ndarray,
        first_user: int,
        end_user: int,
    ) -> None: ...
    def begin(self, key: int, lr: float, shuffled: bool, dealt: bool) -> None: ...
    def stop(self) -> None: ...
    def mean_loss(self) -> float: ...

class Sampler:
    users: ndarray
    items: ndarray
    others: ndarray
    values: ndarray
    size: int
    def __init__(
        self,
        schedule: Schedule,
        pairwise: bool,
        negatives: int,
        checked: bool,
        run: int,
        thread: int,
        threads: int,
    ) -> None: ...
    def next_run(self) -> bool: ...
    def candidates(self, users: ndarray, count: int) -> ndarray: ...

class Adam:
    lr: float
    def __init__(self, rows: ndarray, bias: ndarray | None, lr: float, l2: float) -> None: ...
    def refresh(self, rows: ndarray) -> None: ...
    def step(self, rows: ndarray, gradients: ndarray) -> None: ...
    def settle(self) -> None: ...

class HardNegatives:
    def __init__(self, sampler: Sampler, width: int, temperature: float) -> None: ...

class Learner:
    sampler: Sampler
    def __init__(
        self,
        sampler: Sampler,
        users: tuple[object, ...],
        items: list[tuple[object, ...]],
        batch_size: int,
        terms: dict[str, float],
        hard: HardNegatives | None,
        loss_address: int,
        loss_table: ndarray | None,
    ) -> None: ...
    def run(self, budget: int) -> bool: ...

class Ranker:
    def __init__(
        self,
        heaps: ndarray,
        starts: ndarray,
        hidden: ndarray,
        rows: ndarray,
        allowed: ndarray | None = ...,
    ) -> None: ...
    def count(self, starts: ndarray, scores: ndarray, counts: ndarray, deep: bool) -> None: ...
    def scan(
        self,
        products: Products,
        factors: ndarray,
        bias: ndarray,
        users: ndarray,
        extra: ndarray | None,
    ) -> None: ...
    def take(self, scores: ndarray, starts: ndarray) -> None: ...
    def offer(self, entries: ndarray, starts: ndarray, passed_over: ndarray) -> bool: ...
    def finish(self) -> None: ...

class Cooccurrences:
    def __init__(
        self,
        user_starts: ndarray,
        items: ndarray,
        item_starts: ndarray,
        users: ndarray,
        user_weights: ndarray,
        item_scales: ndarray,
        work: ndarray,
    ) -> None: ...
    def nearest(
        self,
        items: ndarray,
        neighbors: ndarray,
        shared: ndarray,
        row: ndarray,
        touched: ndarray,
    ) -> None: ...
    def gather(
        self,
        first: int,
        end: int,
        starts: ndarray,
        places: ndarray,
        neighbors: ndarray,
        triangles: ndarray,
        row: ndarray,
        touched: ndarray,
    ) -> None: ...

class Links:
    def __init__(
        self,
        starts: ndarray,
        targets: ndarray,
        values: ndarray,
        weights: ndarray,
        tilts: ndarray,
        knee: float,
    ) -> None: ...
    def write_terms(
        self,
        starts: ndarray,
        chosen: ndarray,
        strengths: ndarray | None,
        asked_starts: ndarray,
        asked: ndarray,
        scratch: ndarray,
        out: ndarray,
    ) -> None: ...
    def add_scores(
        self,
        users: ndarray,
        starts: ndarray,
        chosen: ndarray,
        strengths: ndarray | None,
        user_tilts: ndarray,
        scratch: ndarray,
        out: ndarray,
    ) -> None: ...

def regress(neighbors: ndarray, triangles: ndarray, shared: ndarray, l2: float) -> None: ...
def sum_rows(
    users: ndarray,
    starts: ndarray,
    chosen: ndarray,
    weights: ndarray | None,
    row_starts: ndarray,
    columns: ndarray,
    values: ndarray,
    bias: ndarray,
) -> ndarray: ...
def solve_rows(
    starts: ndarray,
    entries: ndarray,
    extra: ndarray,
    other: ndarray,
    diagonal: ndarray,
    rows: ndarray,
    steps: int,
) -> float: ...
def later_counts(starts: ndarray, ages: ndarray, most: int) -> ndarray: ...
def transform_rows(rows: ndarray, matrix: ndarray) -> ndarray: ...
def estimate_rows(
    starts: ndarray,
    entries: ndarray,
    other: ndarray,
    whiten: ndarray,
    gram: ndarray,
    lines: ndarray,
) -> ndarray: ...
def compress_keys(keys: ndarray, first_user: int, counts: ndarray) -> ndarray: ...
def count_items(items: ndarray, width: int) -> ndarray: ...
def find_pairs(
    starts: ndarray, entries: ndarray, users: ndarray, items: ndarray, inserting: bool
) -> ndarray: ...
def sorted_keys(keys: ndarray, lowest: int = 0) -> ndarray: ...

class Layers:
    def __init__(self, weights: ndarray, widths: ndarray, kind: int, multiplies: bool) -> None: ...
    def score(self, strips: ndarray, firsts: ndarray, scores: ndarray, start: int) -> None: ...

class Projection:
    def __init__(self, order: tuple[tuple[ndarray, ...], ...], size: int) -> None: ...
    def apply(self, weight: ndarray, pull: ndarray, multipliers: ndarray, x: ndarray) -> None: ...
    def tighten(self, low: ndarray, high: ndarray) -> None: ...

class BoxProjection:
    def __init__(self, order: Projection, low: ndarray, high: ndarray, sums: bool) -> None: ...

class Sweeps:
    def __init__(
        self, gram: ndarray, targets: ndarray, x: ndarray, l2: float, damping: float
    ) -> None: ...
    def free_steps(self, components: ndarray, low: float, high: float) -> None: ...
    def ordered_steps(
        self, components: ndarray, order: Projection, multipliers: ndarray
    ) -> None: ...
    def boxed_steps(
        self, components: ndarray, box: BoxProjection, multipliers: ndarray, pushes: ndarray
    ) -> None: ...
    def share_sweeps(self, sweeps: int) -> None: ...
    def objective(self) -> float: ...

def growing_cycle(upper: ndarray, lower: ndarray, gain: ndarray, size: int) -> ndarray: ...
def normal_equations(
    starts: ndarray,
    columns: ndarray,
    values: ndarray,
    other: ndarray,
    rows: ndarray,
    gram: ndarray,
    targets: ndarray,
    first: int,
) -> None: ...
def with_gaps(column: ndarray, gaps: ndarray) -> ndarray: ...
def kept_pairs(starts: ndarray, items: ndarray, keep: ndarray) -> tuple[ndarray, ndarray]: ...
def fade(
    times: ndarray,
    counts: ndarray,
    wanted: ndarray,
    items: ndarray,
    sums: ndarray,
    now: ndarray,
    half_lives: ndarray,
    totals: ndarray | None,
    faded: ndarray | None,
) -> None: ...

SOFTMAX_BLOCK: int

def distinct_steps(
    starts: ndarray, items: ndarray, decays: ndarray
) -> tuple[ndarray, ndarray, ndarray, ndarray]: ...
def nearby_items(
    starts: ndarray,
    items: ndarray,
    owners: ndarray,
    weights: ndarray,
    place_starts: ndarray,
    places: ndarray,
    ahead: ndarray,
    behind: ndarray,
    scales: ndarray,
    best: ndarray,
) -> None: ...
def normalise_rows(rows: ndarray) -> ndarray: ...
def normalise_slopes(slopes: ndarray, units: ndarray, scales: ndarray) -> None: ...
def decayed_sums(
    rows: ndarray, starts: ndarray, wanted: ndarray, decays: ndarray, scales: ndarray, out: ndarray
) -> None: ...
def spread_sums(
    rows: ndarray,
    starts: ndarray,
    wanted: ndarray,
    decays: ndarray,
    scales: ndarray,
    slopes: ndarray,
) -> None: ...
def add_gated(states: ndarray, sums: ndarray, gates: ndarray) -> None: ...
def gated_slopes(
    by_state: ndarray, sums: ndarray, gates: ndarray, by_sums: ndarray, by_gates: ndarray
) -> None: ...
def softmax_slopes(
    scores: ndarray,
    offsets: ndarray,
    negatives: ndarray,
    own: ndarray,
    targets: ndarray,
    weight: float,
    totals: ndarray,
) -> float: ...
def move_leading(
    lists: ndarray, moves: ndarray, warm: ndarray, history_starts: ndarray
) -> None: ...
